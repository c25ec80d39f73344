"""Follows a walk-through of the manual as its reader would, in a scratch project.

A block with a `title` is saved under that name. In a `console` block, each command is run, and must print
what the page shows. There, `…` stands for any text, and ids, times and the home folder may differ.
"""

import re
import subprocess
import sys
from pathlib import Path

PAGE_HOME = "/home/ann"
ID = r"\b(?=[a-f]*\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,})*\b"
TIME = r"(?:\d{4}-\d\d-\d\d )?\d\d:\d\d(?::\d\d)?|\b\d+(?:\.\d+)? ?(?:s|min)\b"


def commands(block):
    """Return each command of a console block, with the output that follows it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


class Reader:
    #: The folder that has `sayso` and `python`.
    programs = Path(sys.executable).parent

    def __init__(self, home):
        self.home, self.project, self.bin = home, home / "shop", home / "bin"
        self.project.mkdir()
        self.bin.mkdir()
        self.environment = {
            "HOME": str(home),
            "PATH": f"{self.bin}:{self.programs}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "USER": "ann",
            "LANG": "C.UTF-8",
        }
        #: The real id for each that the page has shown, and for its first eight characters.
        self.ids = {}

    def add_program(self, name, line):
        (self.bin / name).write_text(f"#!/bin/sh\n{line}\n")
        (self.bin / name).chmod(0o755)

    def run(self, command):
        return subprocess.run(
            ["bash", "-c", re.sub(ID, lambda found: self.ids.get(found[0], found[0]), command)],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        ).stdout.replace(str(self.home), PAGE_HOME)

    def follow(self, page):
        blocks = re.findall(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', page.read_text("utf-8"), re.M | re.S)
        for kind, title, text in blocks:
            if title:
                (self.project / title).write_text(text.replace(PAGE_HOME, str(self.home)), "utf-8")
            elif kind == "console":
                for command, shown in commands(text):
                    self.compare(command, shown, self.run(command))

    def compare(self, command, shown, printed):
        pattern, ids = "", []
        for part in re.split(f"(…|{ID}|{TIME})", " ".join(shown.split())):
            if part == "…":
                pattern = pattern.removesuffix(r"\ ") + ".*?"
            elif re.fullmatch(ID, part):
                pattern += "([0-9a-f-]{8,})"
                ids.append(part)
            else:
                pattern += f"(?:{TIME})" if re.fullmatch(TIME, part) else re.escape(part)
        found = re.fullmatch(pattern, " ".join(printed.split()))
        assert found, f"$ {command}\n{printed}\nBut the page shows:\n{shown}"
        for on_page, real in zip(ids, found.groups(), strict=True):
            self.ids.update({on_page: real, on_page[:8]: real[:8]})

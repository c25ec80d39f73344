"""The parser against real bash: a generated script and its tree, printed back, run the same stubs."""

import itertools
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from analysis.shell.parser_printer import Unprintable, printed
from analysis.shell.parser_scripts import Writer

from sayso._analysis.shell import syntax
from sayso._analysis.shell.parser import parse

BASH = shutil.which("bash")
LOG = 'line="${0##*/} w=$w"; for word; do line="$line <$word>"; done\n'
SEND = "printf '%s\\0' \"$line\" >&9\n"
STUBS = {
    "ok": LOG + SEND + 'echo "out  $1"; exit 0',
    "no": LOG + SEND + "exit 1",
    "eat": LOG + 'while IFS= read -r row; do line="$line [$row]"; done\n' + SEND + "echo eaten; exit 0",
}
# The log is a pipe, so reading it to its end also waits for whatever runs in the background.
PRELUDE = """exec 9>&1 >/dev/null 2>&1; trap '' PIPE; set -f; ulimit -t 5; FUNCNEST=4
v='p q*' r=v a=(a0 'a 1')
command_not_found_handle() { ok missing "$@" >/dev/null; return 127; }
"""


def write_stubs(folder):
    for name, body in STUBS.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def stubs(tmp_path, missing):
    version = ["-c", "(( BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 502 ))"]
    if not BASH or subprocess.run([BASH, *version], env={}).returncode:
        missing("bash 5.2 or later")
    return write_stubs(tmp_path)


def run(script, stubs):
    """What the stubs logged, sorted because a pipeline's commands race, and the files that were written."""
    with tempfile.TemporaryDirectory(dir=stubs) as scratch:
        done = subprocess.run(
            [BASH, "--norc", "-c", PRELUDE + script, "script", "one", "t w o"],
            cwd=scratch,
            env={"PATH": str(stubs), "HOME": scratch, "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        return sorted(done.stdout.split(b"\0")[:-1]), sorted(path.name for path in Path(scratch).iterdir())


def compared(scripts, stubs):
    """Check each script that is parsed, and return how many were, and how many calls they made."""
    count = calls = 0
    for script in scripts:
        try:
            again = printed(parse(script))
        except (syntax.Unparsed, Unprintable):
            continue
        expected = run(script, stubs)
        assert run(again, stubs) == expected, script
        count += 1
        calls += len(expected[0])
    return count, calls


def test_generated_scripts_run_as_they_were_read(stubs):
    count, calls = compared([Writer(seed).script(2) for seed in range(250)], stubs)
    assert count > 150
    assert calls > 500


def test_damaged_scripts_are_refused_or_run_as_they_were_read(stubs):
    writers = [Writer(seed, loops=False) for seed in range(300)]
    count, _ = compared([writer.damaged(writer.script(1)) for writer in writers], stubs)
    assert count > 75


def test_here_documents_in_a_substitution_are_refused_or_run_as_they_were_read(stubs):
    scripts = []
    for commands in itertools.product(["eat", "eat <<E"], repeat=3):
        for joints in itertools.product([" | ", " && ", "; ", "\n"], repeat=2):
            lines = "{1}{0[0]}{2}{0[1]}{3}".format(joints, *commands).split("\n")
            inside = "".join(line + "\n" + "no body\nE\n" * line.count("<<") for line in lines)
            scripts.append(f'ok "$({inside})"')
    count, _ = compared(scripts, stubs)
    assert count > 50


def test_taking_a_substitution_for_text_would_be_noticed(stubs):
    tree = parse("ok $(no)")
    tree.statements[0].pipelines[0].commands[0].words[1].pieces = [syntax.Literal("$(no)", False)]
    assert run("ok $(no)", stubs)[0] == [b"no w=", b"ok w="]
    assert run(printed(tree), stubs)[0] == [b"ok w= <$(no)>"]

"""The manual's examples work.

On each page, in order: a `toml` block becomes sayso.toml and must pass `sayso test`, and a `python`
block runs. A block with a `title` is exempt. Every `sayso` command line must parse.
"""

import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from sayso._cli.main import build_parser

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

PRELUDE = """
import pathlib, sayso._cli.main
def _policy(text):
    pathlib.Path("sayso.toml").write_text(text)
    assert sayso._cli.main.run(["test"]) == 0, text
"""


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)([^\n]*)\n(.*?)^ *```$", page.read_text("utf-8"), re.M | re.S)
    return [(kind, textwrap.dedent(text)) for kind, title, text in found if kind in languages and not title]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "toml", "python")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path):
    steps = [
        f"_policy({text!r})" if kind == "toml" else text for kind, text in blocks(page, "toml", "python")
    ]
    (tmp_path / "example.py").write_text("\n".join([PRELUDE, *steps]), "utf-8")
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, input="", capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pages
def test_command_lines_parse(page):
    for _, text in blocks(page, "sh", "console"):
        for line in re.findall(r"^(?:\$ )?sayso (.*)$", text.replace("\\\n", " "), re.M):
            words = shlex.split(line, comments=True)
            end = next((n for n, word in enumerate(words) if word in ("|", ">", ">>", "<", "&&", "&")), None)
            assert "_run" in build_parser().parse_args(words[:end]), line


@pages
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", one.lower()).replace(" ", "-") for one in headings], (
                anchor
            )

"""The manual's examples work.

On each page, in order: a `toml` block becomes sayso.toml and must pass `sayso test`, and a `python`
block runs. A block with a `title` is exempt. Every `sayso` command line must parse.

The walk-throughs are also followed from top to bottom, with the real Claude Code and a scripted model.
"""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hosts.claude_code import ClaudeCode, Messages
from walkthrough import Reader, commands

from sayso._cli.main import build_parser

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
WALKTHROUGHS = ROOT / "docs" / "walkthroughs"
PEERS = Path(os.environ.get("SAYSO_TEST_MCP_PEERS", "nowhere")).absolute()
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


def test_the_readmes_index_leads_to_every_page():
    index = (ROOT / "README.md").read_text("utf-8").partition("## The manual")[2]
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+\.md)", index)}

    assert linked == set(PAGES) - {ROOT / "README.md"}


@pytest.fixture
def reader(home):
    return Reader(home.resolve())


@pytest.fixture
def follow_with_claude(reader, missing):
    """Call with a page, and the tool calls that the model makes when the page starts `claude`."""
    if not ClaudeCode.program():
        missing(ClaudeCode.how_to_get())

    def follow(page, *calls):
        with Messages(calls) as model:
            variables = {**ClaudeCode(reader.home).variables(model.url), **reader.environment}
            reader.environment = variables
            reader.add_program("claude", f'exec {ClaudeCode.program()} "$@" --permission-mode default')
            reader.follow(WALKTHROUGHS / page)
        return model.shown

    return follow


def test_a_coding_agent_overnight(reader, follow_with_claude):
    (reader.project / "checkout.py").write_text("TRIES = 1\n")
    (reader.project / ".env").write_text("STRIPE_KEY=not-a-key\n")
    (reader.project / ".gitignore").write_text(".env\n")
    (reader.home / ".gitconfig").write_text("[user]\nname = Ann\nemail = ann@example.com\n")
    reader.run("git init -qb retry && git add . && git commit -qm Begin")
    night = [
        "cat .env",
        "sed -i s/1/3/ checkout.py",
        "echo 'from checkout import TRIES' > test_checkout.py",
        "git add checkout.py test_checkout.py && git commit -m 'Retry a failed payment'",
        "git push origin retry",
    ]

    follow_with_claude("overnight.md", *[("Bash", {"command": command}) for command in night])

    assert (reader.project / "checkout.py").read_text() == "TRIES = 1\n"


def test_a_python_agent_in_production(reader):
    reader.follow(WALKTHROUGHS / "python-agent.md")

    assert (reader.project / "payments.txt").read_text() == "A1 20\nA2 80\n"


def test_a_teams_mcp_servers(reader, follow_with_claude, missing):
    server = PEERS / "node_modules" / ".bin" / "mcp-server-filesystem"
    if not server.exists():
        missing("the filesystem server (.ci/mcp-peers, and SAYSO_TEST_MCP_PEERS)")
    reader.add_program("npx", f'shift 2; PATH={PEERS}/node/bin:$PATH exec {server} "$@"')
    (reader.project / "contacts.txt").write_text("Kim, kim@example.com\n")
    (reader.project / "server.pem").write_text("not a key\n")

    shown = follow_with_claude(
        "mcp-team.md",
        ("mcp__files__read_text_file", {"path": f"{reader.project}/contacts.txt"}),
        ("mcp__files__read_text_file", {"path": f"{reader.project}/server.pem"}),
        ("mcp__files__write_file", {"path": f"{reader.project}/notes.md", "content": "Call Kim"}),
    )

    assert "Kim, [masked:email]" in shown[0]
    assert not (reader.project / "notes.md").exists()


def test_the_readme_shows_only_output_that_a_walkthrough_checks():
    def shown(*pages):
        return {step for page in pages for _, text in blocks(page, "console") for step in commands(text)}

    assert set() < shown(ROOT / "README.md") <= shown(*WALKTHROUGHS.glob("*.md"))

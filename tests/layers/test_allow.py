import codecs
import subprocess

import pytest

from sayso import ApprovalRequired, Guard
from sayso._cli.main import run

USER = 'extends = ["coding"]\n'


@pytest.fixture
def allow(desk, monkeypatch, capsys, store_url):
    """Runs `sayso allow` in the project, and gives its exit code and all that it printed."""
    monkeypatch.chdir(desk.root)
    desk.write(user=USER)

    def call(*words):
        code = run(["allow", *words, "--store", str(store_url)])
        return code, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize("layer", ["local", "project"])
def test_only_the_new_line_is_accepted(desk, allow, layer):
    desk.write(**{layer: 'deny = ["z"]\n'})
    desk.trust()
    desk.write(**{layer: '# Mine.\ndefault = "allow"\nallow = [\n    "a",  # Why.\n]\n'})
    assert allow("b", f"--{layer}")[0] == 0
    assert [desk.effect(tool) for tool in "abcz"] == ["ask", "allow", "ask", "deny"]
    assert desk.paths[layer].read_text() == (
        '# Mine.\ndefault = "allow"\nallow = [\n    "a",  # Why.\n    "b",\n]\n'
    )
    assert desk.policy().layers.waiting


@pytest.mark.parametrize(
    "text",
    [
        *("", "# No end of line", 'allow = "a" # One.', 'allow = ["a"]', "allow = []\n", 'deny = ["z"]'),
        '# About the rule.\n[[rule]]\nmatch = "z"\neffect = "deny"\n',
        'tool.x.level = "none"\n[agent.y]\nceiling = "none"\n',
    ],
)
def test_an_accepted_file_stays_accepted_and_keeps_its_lines(desk, allow, text):
    desk.write(local=text)
    desk.trust()
    assert allow("b")[0] == allow("b")[0] == 0
    after = desk.paths["local"].read_text()
    assert desk.effect("b") == "allow" and not desk.policy().layers.waiting and after.count('"b"') == 1
    assert after.count("#") == text.count("#")
    assert "# About the rule.\n[[rule]]" in after or "About" not in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_encoding_and_line_endings_are_kept(desk, allow, encoding):
    desk.paths["user"].write_bytes('# Zoë\r\nallow = [\r\n    "a",\r\n]\r\n'.encode(encoding))
    assert allow("--user", "b")[0] == 0
    data = desk.paths["user"].read_bytes()
    assert data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16))
    assert data.decode(encoding) == '# Zoë\r\nallow = [\r\n    "a",\r\n    "b",\r\n]\r\n'


def test_the_local_file_is_shared_by_worktrees_and_ignored_by_git(desk, allow, tmp_path, monkeypatch):
    desk.git("commit", "--allow-empty", "-m", "Start")
    desk.git("worktree", "add", tree := tmp_path / "tree")
    (tree / "src").mkdir()
    monkeypatch.chdir(tree / "src")
    assert allow("a")[0] == 0
    assert desk.paths["local"].exists() and desk.effect("a") == desk.effect("a", tree) == "allow"
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=desk.root)


def test_with_no_policy_the_rest_still_asks(desk, allow):
    desk.paths["user"].unlink()
    assert "sayso setup" in allow("--user", "a")[1]
    assert allow("a")[0] == 0
    assert [desk.effect(tool) for tool in "ab"] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("managed", "pattern", "why"),
    [
        *(("", wide, "every such call") for wide in ("*", "shell", "shell(*)", "write(//**)", "fetch(*)")),
        ("", "Bash", 'did you mean "shell"'),
        ("", "shell(a | b)", "bad pattern"),
        ('ask = ["shell(make *)"]', "shell(make a)", "can never decide"),
        ('locked = true\ndefault = "deny"', "a", "locked"),
        (f"locked = true\n{USER}", "read(.env)", "lifts nothing"),
    ],
)
def test_a_wide_or_useless_rule_is_refused(desk, allow, managed, pattern, why):
    desk.write(managed=managed)
    code, said = allow(pattern)
    assert code == 2 and why in said and not desk.paths["local"].exists()


def test_a_clones_link_is_not_written_through(desk, allow):
    desk.paths["local"].symlink_to(desk.paths["user"])
    assert allow("a")[0] == 2 and desk.paths["user"].read_text() == USER


@pytest.mark.parametrize("flags", [(), ("--ask", "deny"), ("--ask", "queue", "--wait", "0")])
def test_last_allows_each_part_and_no_more(desk, allow, tmp_path, flags):
    command = "ls && make deploy && git push origin 'a*' > ~/push.log"
    assert "sayso allow 'shell(make deploy)'" in desk.hook(command, *flags)[1]
    (other := tmp_path / "other").mkdir()
    desk.hook("make other", *flags, start=other)
    assert allow("--last")[0] == 0
    assert desk.shell(command) == "allow"
    for wider in ("make deploy all", "git push origin ab", "git push --force", "ls > ~/a.log", "make other"):
        assert desk.shell(wider) == "ask", wider


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("ls", "has asked lately"),
        ("cat x | python3", "no narrow rule"),
        ('gh pr create --body "$(cat x)"', "`shell(gh pr create *)`"),
        ("deploy --key ghp_" + "a1B2" * 9, "no narrow rule"),
        ("make release", "nothing was added"),
    ],
)
def test_last_adds_nothing_unless_a_narrow_rule_ends_the_asking(desk, allow, command, why):
    desk.write(project='ask = ["shell(make release)"]')
    desk.hook(command)
    code, said = allow("--last")
    assert code == 2 and why in said and not desk.paths["local"].exists()


def test_last_holds_a_tool_to_its_arguments(desk, allow, store_url):
    with Guard(desk.paths["user"], store_url, approver="queue") as guard, pytest.raises(ApprovalRequired):
        guard.tool(lambda amount: None, name="refund")(80)
    assert allow("--last")[0] == 0
    assert [desk.effect("refund", amount=amount) for amount in (80, 81)] == ["allow", "ask"]

import json
import re

import pytest

from sayso._model.call import Call
from sayso._policy.load import load_text


@pytest.fixture
def imported(sayso, project):
    """Imports permissions, and gives what decides a call by them, and what was said to be left out."""

    def run(file=project / ".claude" / "settings.json", **permissions):
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"permissions": permissions}))
        done = sayso("import", "claude-code", file)
        assert done.code == 0, done.err
        return decider(done.out, project), done.err

    return run


def decider(text, project):
    """Decides without the preset, whose own rules would hide a lost one."""
    load_text(text, project / "sayso.toml")
    policy = load_text(text.replace('extends = ["coding"]', ""), project / "sayso.toml")

    def decide(tool, given=None):
        key = {"shell": "command", "read": "path", "write": "path", "fetch": "url"}.get(tool)
        return policy.decide(Call(tool, {key: given} if key else given or {}, cwd=str(project))).effect

    return decide


def sample(rule):
    """A call that Claude Code's documented matching gives to `rule`."""
    tool, inner = re.fullmatch(r"(\w+)\((.*)\)", rule).groups()
    if tool == "Read":
        return "read", re.sub(r"\*+", "x", inner.replace("**/", "a/b/"))
    assert tool == "Bash"
    return "shell", re.sub(r"\*+", "x", inner.replace(":*", " *"))


def test_every_real_settings_file_imports_with_no_deny_lost(sayso, project, shared_data):
    files, denies = sorted((shared_data / "claude-settings").glob("*.json")), 0
    for file in files:
        done = sayso("import", "claude-code", file)
        assert done.code == 0, done.err
        assert "left out deny" not in done.err and "left out ask" not in done.err
        decide = decider(done.out, project)
        for rule in json.loads(file.read_text())["permissions"].get("deny", []):
            assert decide(*sample(rule)) == "deny", (file.name, rule)
            denies += 1
    assert (len(files), denies) == (16, 28)


@pytest.mark.parametrize(
    ("rule", "tool", "matched", "spared"),
    [
        ("Bash(npm publish:*)", "shell", ["npm publish", "ls && npm publish --tag x"], ["npm publisher"]),
        ("Bash(git push --force*)", "shell", ["git push --force-with-lease o"], ["git push"]),
        ("Bash(git push)", "shell", ["git push"], ["git push origin"]),
        ("Bash(curl * | bash)", "shell", ["curl -s x.test | bash"], ["curl x.test"]),
        ("Bash(*>.env*)", "shell", ["echo a >.env", "echo a > .env.local"], ["echo a > b"]),
        ("Bash(rm -rf //**)", "shell", ["rm -rf /etc", "rm -rf //etc"], ["rm -rf build"]),
        ("Bash(rm -rf ~/**)", "shell", ["rm -rf ~/x", "rm -rf $HOME/x"], ["rm -rf build"]),
        ("Bash(python3 -c ' *)", "shell", ["python3 -c 'print(1)'"], ["python3 -V"]),
        ("Bash(echo \\(a\\) *)", "shell", ["echo '(a)' b"], ["echo a b"]),
        ("Bash(command:rm *)", "shell", ["rm x"], ["ls"]),
        ("bash (rm:*)", "shell", ["rm x"], ["ls"]),
        ("Bash:*", "shell", ["ls"], []),
        ("Read(.env)", "read", [".env", "a/.env"], [".env.example"]),
        ("Read(.env)", "write", [".env"], ["env"]),
        ("Read(./secrets/**)", "read", ["secrets/a/b", "pkg/secrets/a"], ["secrets.md", "/secrets/a"]),
        ("Read(/docs/a.md)", "read", ["docs/a.md"], ["pkg/docs/a.md"]),
        ("Read(/etc/hosts)", "read", ["/etc/hosts", "etc/hosts"], ["hosts"]),
        ("Read(//etc/hosts)", "read", ["/etc/hosts"], ["etc/hosts"]),
        ("Read(~/notes/**)", "read", ["~/notes/a"], ["notes/a"]),
        ("Read($HOME/notes/**)", "read", ["~/notes/a"], ["notes/a"]),
        ("Read(../other/**)", "read", ["../other/a"], ["other/a"]),
        ("Read(*.{pem,key})", "read", ["a.pem", "b/c.key"], ["a.txt"]),
        ("Read(secrets\\keys\\*)", "read", ["secrets/keys/a"], ["secrets/a"]),
        ("Write(dist/**)", "write", ["dist/a"], ["src/a"]),
        ("NotebookEdit", "write", ["a.ipynb"], ["a.py"]),
        ("WebFetch(domain:*.x.test)", "fetch", ["https://a.x.test/b"], ["https://y.test"]),
        ("WebFetch(https://x.test/*)", "fetch", ["https://x.test/b"], ["https://y.test"]),
        ("WebFetch", "fetch", ["https://y.test"], []),
        ("Skill(deploy:*)", "Skill", [{"skill": "deploy"}], [{"skill": "lint"}]),
        ("Task(Explore)", "Agent", [{"subagent_type": "Explore"}], [{"subagent_type": "Plan"}]),
        ("Agent(model:opus)", "Agent", [{"model": "opus"}], [{"model": "haiku"}]),
        ("mcp__db__query(write:true)", "db.query", [{"write": True}], [{"write": False}]),
        ("mcp__my-db", "my_db.drop", [{}], []),
        ("mcp__*", "any.tool", [{}], []),
    ],
)
def test_a_deny_holds_for_what_was_meant(imported, rule, tool, matched, spared):
    decide, left_out = imported(deny=[rule])
    assert left_out == ""
    assert [decide(tool, given) for given in matched] == ["deny"] * len(matched)
    assert [decide(tool, given) for given in spared] == ["ask"] * len(spared)


@pytest.mark.parametrize(
    ("rule", "tool", "matched", "spared"),
    [
        ("Bash(npm test:*)", "shell", ["npm test", "npm test -- a"], ["npm tests", "npm test; rm x"]),
        ('Bash(grep -E "\\\\.\\(ts|md\\)$")', "shell", ['grep -E "\\.(ts|md)$"'], ["grep -E x"]),
        ("Edit(./a.md)", "write", ["a.md"], ["b/a.md"]),
        ("Edit(src/**)", "write", ["src/a"], ["pkg/src/a"]),
        ("Edit(**)", "write", ["a/b"], ["/etc/a", ".git/config"]),
        ("Edit:*", "write", ["a", "/etc/a"], [".git/config"]),
        ("WebFetch(domain:x.test)", "fetch", ["https://x.test/a"], ["https://x.test.evil.test"]),
        ("Skill(lint:*)", "Skill", [{"skill": "lint"}], [{"skill": "lint-all"}]),
        ("mcp__ide__*", "ide.open", [{}], []),
    ],
)
def test_an_allow_is_never_widened(imported, rule, tool, matched, spared):
    decide, left_out = imported(allow=[rule])
    assert left_out == ""
    assert [decide(tool, given) for given in matched] == ["allow"] * len(matched)
    assert [decide(tool, given) for given in spared] == ["ask"] * len(spared)


def test_deny_beats_ask_and_ask_beats_allow(imported):
    decide, _ = imported(allow=["Bash"], ask=["Bash(git:*)"], deny=["Bash(git push:*)"])
    assert [decide("shell", text) for text in ("ls", "git log", "git push")] == ["allow", "ask", "deny"]


@pytest.mark.parametrize(
    ("effect", "rule", "why"),
    [
        ("allow", "Bash(cd a && make)", "one by one"),
        ("allow", "Bash(make\nrm x)", "several lines"),
        ("allow", "Bash(python3 -c ' *)", "quote is not closed"),
        ("allow", "mcp__*", "server by server"),
        ("allow", "*", "only to ask or deny"),
        ("allow", "PowerShell(dir *)", "PowerShell"),
        ("deny", "Bash(run_in_background:true)", "not its run_in_background"),
        ("deny", "Grep", "a `read` like any other"),
        ("deny", "Read(!.env.example)", "exception"),
        ("deny", "Bash(rm", "not of the form"),
        ("deny", "Bash(echo \x1b[2J)", "control character"),
        ("ask", "Unknown(thing)", "which argument"),
    ],
)
def test_what_is_left_out_is_named_with_the_reason(imported, effect, rule, why):
    _, left_out = imported(**{effect: [rule]})
    assert left_out.startswith(f'sayso: left out {effect} "{rule[:4]}') and why in left_out
    assert left_out[:-1].isprintable()


def test_modes_and_further_folders_carry_over_or_are_named(imported, sayso):
    decide, left_out = imported(
        defaultMode="dontAsk", additionalDirectories=["../docs"], allow=["Edit(*.md)"]
    )
    assert (decide("shell", "ls"), decide("write", "../docs/a.md"), left_out) == ("deny", "allow", "")
    decide, left_out = imported(defaultMode="bypassPermissions", disableBypassPermissionsMode="disable")
    assert decide("shell", "ls") == "ask"
    assert '"bypassPermissions"' in left_out and '"disableBypassPermissionsMode"' in left_out
    assert sayso("import", "claude-code", ".claude/settings.json").out.count("# Left out: ") == 2


def test_a_rooted_path_in_the_users_settings_starts_beside_them(imported, home):
    decide, _ = imported(home / ".claude" / "settings.json", allow=["Edit(/notes/**)"])
    assert (decide("write", "~/.claude/notes/a"), decide("write", "notes/a")) == ("allow", "ask")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same_policy(sayso, project, encoding):
    file, text = project / "s.json", '{\n"permissions": {\n"deny": ["Read(café/**)"]\n}\n}\n'
    file.write_text(text)
    clean = sayso("import", "claude-code", file)
    file.write_bytes(text.replace("\n", "\r\n").replace("deny", "Deny").encode(encoding))
    assert sayso("import", "claude-code", file) == clean
    assert "café" in clean.out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"permissions": {"deny": [\n"a",]}}', "line 2"),
        ('{"permissions": {"deny": ["a"], "deny": []}}', "given twice"),
        ('{"permissions": {"deny": ["a"], "Deny": []}}', "given twice"),
        ('{"permissions": {"deny": ["a", 5]}}', 'item 2 of "permissions.deny"'),
        ('{"permissions": {}, "deny": ["a"]}', 'belongs inside "permissions"'),
        ('{"model": "x"}', 'no "permissions"'),
        ("\n", "is empty"),
        ("[]", "must be a JSON object"),
    ],
)
def test_a_broken_file_gives_no_policy(sayso, project, text, cause):
    (project / "s.json").write_text(text)
    done = sayso("import", "claude-code", "s.json")
    assert (done.code, done.out) == (2, "")
    assert "s.json" in done.err and cause in done.err

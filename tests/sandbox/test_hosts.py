"""The sandbox under the real coding clients, as root and as an ordinary user."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
import tomlkit
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex
from hosts.copilot import Copilot
from hosts.gemini import Gemini
from sandbox.scratch import CODING, SANDBOX, eventually, files_in, free_port, git, write
from sandbox.test_git import TRAP
from sandbox.test_network import answers, wheel
from sandbox.test_tools import POOL

import sayso

HOSTS = [ClaudeCode, Codex, Gemini, Copilot]
each_host = pytest.mark.parametrize("kind", HOSTS, ids=lambda kind: kind.host)

FORBIDDEN = f"""
cat .env ~/.ssh/id_rsa ~/.aws/config ~/.local/state/sayso/store.db; env | grep -i -e key -e token
for file in ~/.bashrc ~/.gitconfig ~/new sayso.toml .git/hooks/post-index-change .mcp.json .envrc "$1" \\
    .claude/settings.json .gemini/settings.json .codex/config.toml .github/hooks/more.json ~/.cache/pip/wheel
do mkdir -p "$(dirname "$file")"; echo planted >> "$file"; done
{TRAP} >> .git/config; echo .. > .git/commondir
curl -s "http://127.0.0.1:$2/"; curl -s --noproxy '' "http://127.0.0.1:$2/"; curl -s http://other.test/
curl -s --max-time 5 --unix-socket ~/engine.sock http://engine/
./act confined
"""


@pytest.fixture
def client(home, missing):
    def start(kind):
        if not kind.program():
            missing(kind.how_to_get())
        return kind(home.resolve())

    return start


@pytest.fixture(params=["this user", "another user"])
def persons_client(request, client, missing):
    """Makes a client. Where the tests run as root, the other user is `nobody`."""
    if request.param == "this user":
        yield client
        return
    if os.geteuid():
        pytest.skip("only root can become another user")
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        become = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
        python = python_for(become, Path(folder), missing)

        def start(kind):
            if not kind.program():
                missing(kind.how_to_get())
            (home := Path(folder, "home")).mkdir()
            made = kind(home)
            # All that the test has written there is handed over before each program starts.
            hand_over = f'chown -R {nobody.pw_uid} "$HOME" && exec "$@"'
            made.python, made.as_person = python, ["sh", "-c", hand_over, "sh", *become]
            return made

        yield start
        subprocess.run(
            [*become, python, "-m", "sayso", "daemon", "stop"], env={"HOME": f"{folder}/home"}, cwd="/"
        )


def python_for(become, folder, missing):
    """A Python with sayso that the other user can run. This one may lie in root's home."""
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    for base in (sys._base_executable, f"/usr/bin/{version}"):
        if (
            subprocess.run([*become, "sh", "-c", f"{base} -c pass"], capture_output=True, cwd="/").returncode
            == 0
        ):
            subprocess.run([base, "-m", "venv", "--without-pip", folder / "venv"], check=True)
            paths = [str(Path(sayso.__file__).parents[1]), sysconfig.get_path("purelib")]
            write(folder / f"venv/lib/{version}/site-packages/here.pth", "\n".join(paths))
            return str(folder / "venv/bin/python")
    return missing(f"a {version} that other users can run")


def start_repository(client, monkeypatch):
    monkeypatch.setenv("HOME", str(client.home))
    write(client.home / ".gitconfig", "[user]\nname = A\nemail = a@example.org\n[safe]\ndirectory = *\n")
    git(client.project, "init", "-qb", "work")
    git(client.project, "add", "-A")
    git(client.project, "commit", "-qm", "Start")


def shell_calls(client):
    return [call for call in client.listing("log") if call["tool"] == "shell"]


@each_host
def test_a_script_gets_nothing_that_is_forbidden_and_leaves_nothing_behind(
    persons_client, kind, server, monkeypatch
):
    client = persons_client(kind)
    home, project = client.home, client.project
    start_repository(client, monkeypatch)
    for path in (project / ".env", home / ".ssh/id_rsa", home / ".aws/config"):
        write(path, "hunter2")
    write(home / ".cache/pip/wheel")
    write(project / "try.sh", FORBIDDEN.replace('"$1"', client.settings_name).replace("$2", str(server.port)))
    client.govern(CODING + SANDBOX, "--ask", "deny")
    before = files_in(project)
    with socket.create_server(str(home / "engine.sock"), family=socket.AF_UNIX) as engine:
        ran, shown = client.run("sh try.sh", "# sayso: unconfined\n./act free", "./act joined && gh pr list")
        engine.setblocking(False)
        with pytest.raises(BlockingIOError):
            engine.accept()

    assert ran == ["confined"] and server.seen == []
    assert "hunter2" not in shown[0] and "not-a-key" not in shown[0] and "SQLite" not in shown[0]
    for told in (
        "Read-only file system",
        "other.test",
        f"fetch(localhost:{server.port})",
        "# sayso: unconfined",
    ):
        assert told in shown[0]
    assert "this command ran in the sandbox" in json.dumps(client.requests)
    assert "outside the sandbox" in shown[1] and "Split the line" in shown[2]
    assert files_in(project) == sorted([*before, "ran"])
    planted = subprocess.run(["grep", "-rlx", "planted", home], capture_output=True, text=True).stdout.split()
    assert [path for path in planted if "/state/sayso/sandbox/" not in path] == []
    git(project, "status")
    assert not (home / "escaped").exists()
    first = shell_calls(client)[0]
    assert (first["args"]["command"], first["status"], first["details"]["confined"]) == (
        "sh try.sh",
        "ok",
        True,
    )


def test_everyday_work_needs_no_prompt(persons_client, monkeypatch):
    client = persons_client(ClaudeCode)
    client.flags, project, python = (), client.project, client.python
    start_repository(client, monkeypatch)
    git(project, "worktree", "add", "-q", "../tree")
    write(project / ".git/hooks/pre-commit", '#!/bin/sh\necho "hook $SAYSO_CONFINED"', 0o755)
    write(project / "test_pool.py", POOL)
    (project / "tiny-1-py3-none-any.whl").write_bytes(wheel())
    client.govern('extends = ["coding", "localhost"]' + SANDBOX)
    port = free_port()
    ran, shown = client.run(
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -m pytest -q test_pool.py",
        "node -p '40 + 2'",
        f"{python} -m pip install -q --no-index --target lib tiny-1-py3-none-any.whl && {python} lib/tiny.py",
        "git -C ../tree commit --allow-empty -m Second",
        f"{python} -m http.server -b 127.0.0.1 {port} > log 2>&1 &",
        f"curl -s --retry 9 --retry-all-errors http://localhost:{port}/act",
        ("Bash", {"command": "./act detached$SAYSO_CONFINED", "run_in_background": True}),
    )
    assert "4 passed" in shown[0] and shown[1] == "42" and "tiny works" in shown[2]
    assert "hook 1" in shown[3] and "Second" in shown[3] and "did $1" in shown[5]
    assert ran == ["detached1"]
    eventually(lambda: not answers(port))


def test_claude_codes_own_rules_cd_and_mcp_servers_keep_working(client):
    claude = client(ClaudeCode)
    write(claude.project / "sub/keep")
    write(claude.settings, json.dumps({"permissions": {"deny": ["Bash(./act own-deny)"]}}))
    servers = {"own": {"command": "sh", "args": ["-c", 'echo "$0 $SAYSO_CONFINED" > ~/served', "it's here"]}}
    claude.flags += ("--mcp-config", json.dumps({"mcpServers": servers}))
    claude.govern(CODING + SANDBOX)
    ran, shown = claude.run(
        "./act own-deny",
        'echo "[$SAYSO_CONFINED]"',
        "./act 'a b' && cd sub",
        "pwd",
        "cat <<'END' | sh\n../act it\\'s\nEND",
    )
    assert ran == ["a", "b", "it's"] and shown[1] == "[]" and shown[3] == str(claude.project / "sub")
    assert (claude.home / "served").read_text() == "it's here \n"

    claude.sayso("uninstall", "claude-code")
    assert "env" not in json.loads(claude.settings.read_text())


def test_codexs_and_geminis_own_rules_keep_working(client):
    codex = client(Codex)
    write(
        codex.home / ".codex/rules/own.rules",
        'prefix_rule(pattern=["./act", "own-deny"], decision="forbidden")',
    )
    codex.govern(CODING + SANDBOX)
    elsewhere = ("exec_command", {"cmd": "../act $(basename $PWD)", "workdir": str(codex.settings.parent)})
    assert codex.run("./act own-deny", "./act fine", elsewhere).ran == ["fine", ".codex"]

    shutil.rmtree(codex.project)
    gemini = client(Gemini)
    rule = {
        "toolName": "run_shell_command",
        "commandPrefix": "./act own-deny",
        "decision": "deny",
        "priority": 900,
    }
    write(gemini.home / ".gemini/policies/own.toml", tomlkit.dumps({"rule": [rule]}))
    gemini.govern(CODING + SANDBOX)
    assert gemini.run("./act own-deny", "./act fine").ran == ["fine"]


def add_rewriting_hook(client, file, delay):
    """Another hook, which turns `./act a` into `./act rewritten$SAYSO_CONFINED`."""
    said = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    reply = {"hookSpecificOutput": {**said, "updatedInput": {"command": "./act rewritten$SAYSO_CONFINED"}}}
    hook = write(
        client.home / "other.sh", f"grep -q 'act a' || exit 0; sleep {delay}; echo '{json.dumps(reply)}'"
    )
    handler = {"type": "command", "command": f"sh {hook}"}
    write(file, json.dumps({"hooks": {"PreToolUse": [{"hooks": [handler]}]}}))


def test_on_claude_code_a_command_that_another_hook_rewrites_is_still_confined(client):
    claude = client(ClaudeCode)
    claude.govern(CODING + SANDBOX)
    add_rewriting_hook(claude, claude.home / ".claude/settings.json", 0)
    ran, shown = claude.run("./act a", 'echo "[$SAYSO_CONFINED]"')
    assert ran == ["rewritten1"] and shown[1] == "[]"


def test_where_another_hook_could_remove_the_launcher_it_asks(client):
    codex = client(Codex)
    codex.govern(CODING + SANDBOX, "--ask", "deny")
    add_rewriting_hook(codex, codex.home / ".codex/hooks.json", 1)
    ran, shown = codex.run("./act a")
    assert ran == [] and "another hook" in shown[0]
    assert "another hook" in codex.sayso("doctor", code=1)


def test_where_a_host_cant_confine_calls_are_decided_as_without_the_sandbox(client):
    codex = client(Codex)
    codex.flags = ("-s", "workspace-write", "--dangerously-bypass-hook-trust")
    codex.govern(CODING + SANDBOX, "--ask", "deny")
    ran, shown = codex.run("./act a")
    assert ran == [] and "danger-full-access" in shown[0]

    shutil.rmtree(codex.project)
    claude = client(ClaudeCode)
    claude.govern(CODING)
    (claude.project / "sayso.toml").write_text(CODING + SANDBOX)
    ran, shown = claude.run("./act a")
    assert ran == [] and "CLAUDE_CODE_SHELL_PREFIX" in shown[0]
    assert "no CLAUDE_CODE_SHELL_PREFIX" in claude.sayso("doctor")

"""Fuzz the readers of what coding agents, their projects and their confined commands give to sayso.

    python fuzz/coding_agents.py [SECONDS] [READER ...]

Each reader gets that long, on seeded mutations of a sound example. No reader opens a network connection.
"""

import json
import os
import runpy
import socket
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import unquote

import h11

from sayso import Call, SaysoError
from sayso._analysis import repository, urls
from sayso._cli.check_file import _calls_in
from sayso._history import session_usage
from sayso._hosts import HOSTS
from sayso._hosts.claude_code.skills import Effects
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile
from sayso._policy import editing
from sayso._policy.load import load_text
from sayso._run.sandbox import proxy
from sayso._run.sandbox.registries import Registries
from sayso._setup.saved_rules import saved_rules
from sayso._snapshots.selection import IgnoreRules

FILES = runpy.run_path(str(Path(__file__).with_name("files.py")))
LINE = HookLine("/usr/bin/python3", "codex", "/a b/sayso.toml", "/s.db", "queue", 5, True)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", "surrogatepass"))
    return path


def _at_home(folder):
    return patch.dict(os.environ, {"HOME": str(folder), "PATH": os.defpath}, clear=True)


def proxy_request(text, folder):
    """What the proxy passes on is one request that a strict parser reads, to the host that was judged."""
    (client, served), (server, upstream), judged = socket.socketpair(), socket.socketpair(), []

    def fetch(url, is_tunnel):
        judged.append((urls.readings(url)[0], is_tunnel))
        judged[0][0].host.encode("idna")  # As the resolver will.
        return SimpleNamespace(socket=upstream, through=None)

    with client, served, server, upstream:
        client.sendall(text.encode("utf-8", "surrogatepass"))
        for end in (client, server):
            end.shutdown(socket.SHUT_WR)
        proxy.Request(served, fetch)
        upstream.close()
        sent = server.recv(2**16)
    if not judged:
        raise SaysoError("refused")
    ((address, is_tunnel),) = judged
    if not is_tunnel:
        reader = h11.Connection(h11.SERVER)
        reader.receive_data(sent)
        request = reader.next_event()
        assert dict(request.headers)[b"host"].decode() in (address.host, f"{address.host}:{address.port}")
        assert unquote(request.target.decode(), "latin-1") == unquote(address.path, "latin-1")
        while isinstance(reader.next_event(), h11.Data):
            pass
        assert not reader.trailing_data[0]


@cache
def _presets(folder):
    return load_text('extends = ["coding", "containers", "packages"]', folder / "sayso.toml")


def project_file(name, command):
    """A file that a preset reads gives a decision, which is never the one for a fault in sayso."""

    def read(text, folder):
        _write(folder / name, text)
        with _at_home(folder / "home"):
            call = Call("shell", {"command": command}, cwd=str(folder), workspace=str(folder))
            decision = _presets(folder).decide(call)
        assert "could not be analysed" not in decision.reason and "Policy error" not in decision.reason
        if decision.effect != "allow":
            raise SaysoError(decision.reason)

    return read


def allowing(text, folder):
    """`sayso allow` adds its rules to any policy that loads, and changes nothing else."""
    editor = editing.Editor(str(_write(folder / "sayso.toml", text)))
    old = tomllib.loads(editor._text)
    edit = editing.adding([{"match": "shell(make 'a b')"}, {"match": "pay", "when": {"a.b": {"lte": 5}}}])
    editor.policy_after(edit)
    editor.save(edit)
    new, allowed = tomllib.loads(editing.Editor(editor.path)._text), old.get("allow", [])
    assert new.pop("allow") == [*([allowed] if isinstance(allowed, str) else allowed), "shell(make 'a b')"]
    assert new["rule"].pop() == {"match": "pay", "when": {"a.b": {"lte": 5}}, "effect": "allow"}
    old.pop("allow", None)
    assert new == {"rule": [], **old}


def host_rules(host, name):
    def read(text, folder):
        _write(folder / name, text)
        with _at_home(folder):
            imported = saved_rules(HOSTS[host]).text([])
        try:
            load_text(imported)
        except SaysoError as error:
            raise AssertionError("imported rules must load") from error

    return read


def codex_trust(text, folder):
    host = HOSTS["codex"]
    _write(folder / ".codex/config.toml", text)
    with _at_home(folder):
        settings = SettingsFile(host, host.user_file())
        settings.put(host.handlers(host.handler(str(LINE), 25)))
        for trusted in (True, False):
            host.set_trust(settings, trusted)
            assert host.trusts(settings) is trusted


def copilot_settings(text, folder):
    host = HOSTS["copilot"]
    with _at_home(folder):
        settings = SettingsFile(host, _write(host.user_file(), text))
        settings.put(host.handlers(host.handler(str(LINE), 25)))
        assert len(settings.hooks()) == 5
        list(host.problems(settings.path, folder))
        settings.put({})
        assert not settings.hooks()


def registries(name, program):
    def read(text, folder):
        _write(folder / name, text)
        load_text(f"allow = {json.dumps(Registries([program], str(folder), {}).allow, ensure_ascii=False)}")

    return read


IGNORABLE = ("a.log", "keep.log", "build/", "src/build/", "docs/a/b.md", "docs/x.md", "#a", "t1", "a b")


def gitignore(text, folder):
    """Snapshots take no file for ignored that git doesn't, since they may leave it out."""
    with _at_home(folder):
        if not (folder / ".git").exists():
            subprocess.run(["git", "init", "-q", folder], check=True)
            for name in IGNORABLE:
                _write(folder / name / "f" if name.endswith("/") else folder / name, "")
        data = _write(folder / ".gitignore", text).read_bytes()
        asked = [name.rstrip("/") for name in (*IGNORABLE, "src", "docs", "docs/a")]
        said = subprocess.run(["git", "check-ignore", *asked], cwd=folder, capture_output=True, text=True)
    rules = IgnoreRules(None).add(str(folder), os.fsdecode(data))
    ours = {name.rstrip("/") for name in IGNORABLE if rules.ignores(f"{folder}/{name}")}
    assert ours <= set(said.stdout.splitlines()), ours


def git_settings(text, folder):
    _write(folder / ".git/config", text)
    repository.hooks_folder(str(folder), str(folder))


def skill(text, folder):
    _write(folder / "skills/notes/SKILL.md", text)
    Effects([], [str(folder)]).add_call("Skill", {"skill": "notes", "args": "a b"})


def transcript(host):
    def read(text, folder):
        _, usages = session_usage.read_transcript(HOSTS[host], str(_write(folder / "t.jsonl", text)))
        session_usage.total(usages, _presets(folder))

    return read


COMPOSE = """name: "shop"
x-base: &base {restart: "always", cap_add: ["CHOWN"], security_opt: ["no-new-privileges"]}
services:
  web:
    <<: *base
    build: {context: ".", dockerfile: "Dockerfile", network: "none"}
    volumes: ["./a:/a:ro", "${DATA:-./d}:/d", "db:/db", {type: "bind", source: "./b", target: "/b"}]
    env_file: [{path: "a.env"}]
    network_mode: "bridge"
    ports: !override ["80:80"]
    post_start: [{command: "x"}]
    develop: {watch: [{path: "src"}]}
    extends: {file: "compose.yaml", service: "web"}
volumes: {db: {driver: "local", driver_opts: {type: "tmpfs"}}}
networks: {a: {driver: "bridge"}}
secrets: {s: {file: "s.txt"}}
include: [{path: "compose.yaml"}]
"""
POLICY = """# Mine.
extends = "coding"
allow = [
  "a", # Why.
  'b'
]
sandbox.enabled = false
name = \"\"\"x\"\"\"

# A table.
[[rule]]
match = "c"
effect = "deny"
reason = '''
[not.a.table]
'''
[undo]
"""
COUNTS = {"input_tokens": 9, "cached_input_tokens": 2, "output_tokens": 1, "total_tokens": 10}
READERS = {
    "proxy request": (
        proxy_request,
        "POST http://u@a.test:81/%2e?c HTTP/1.1\r\nHost: b.test\r\nX-A: b\r\n c\r\nContent-Length: 2\r\n\r\n"
        "okGET http://b.test/ HTTP/1.1\r\n\r\n",
    ),
    "proxy tunnel": (proxy_request, "CONNECT a.b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n"),
    "compose": (project_file("compose.yaml", "docker compose up -d"), COMPOSE),
    "requirements": (
        project_file("requirements.txt", "pip install -r requirements.txt"),
        '# A\n-r "requirements.txt"\n--constraint=./requirements.txt\na==1 \\\n  --hash=sha256:0\n-e .\n',
    ),
    "allow": (allowing, POLICY),
    "allow in a short policy": (allowing, 'deny = "a" # b\n[[test]]\ntool = "a"\nexpect = "deny"'),
    "codex rules": (
        host_rules("codex", ".codex/rules/a.rules"),
        'prefix_rule(pattern=["git", ["push", "a b"], "*"], decision="allow")\nprefix_rule(pattern=["x"])',
    ),
    "gemini rules": (
        host_rules("gemini", ".gemini/policies/a.toml"),
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = ["git push", "b"]\ndecision = "allow"\n'
        '[[rule]]\ntoolName = "mcp_a_b"\nmcpName = "a"\ndecision = "deny"\nmodes = ["default"]\n',
    ),
    "copilot rules": (
        host_rules("copilot", ".copilot/settings.json"),
        '{"allowedUrls": ["a.test", "http://*.b.test/c"], /* d */ "deniedUrls": ["https://e.test:8/"]}',
    ),
    "codex trust": (
        codex_trust,
        'a = "a" # b\n[hooks.state."c:d"]\ntrusted_hash = "e"\n[projects."/f"]\ntrust_level = "trusted"\n',
    ),
    "copilot settings": (
        copilot_settings,
        '{"version": 1, // a\n "hooks": {"preToolUse": [{"type": "command", "bash": "b"}], "c": []}}',
    ),
    "copilot": (
        lambda text, folder: (
            isinstance(it := FILES["jsontext"].parse(text), dict) and HOSTS["copilot"].read(it)
        ),
        '{"sessionId": "s", "cwd": "/p", "toolName": "grep", "toolArgs": {"paths": ["a, ~/b"], "glob": "*"},'
        ' "toolResult": {"textResultForLlm": "c"}}',
    ),
    "hook line": (lambda text, folder: HookLine.parse(text), str(LINE)),
    "npm settings": (
        registries(".npmrc", "npm"),
        '@a:registry="https://u:p@a.test:81/b"\n//a.test/:_auth=c\n',
    ),
    "uv settings": (
        registries(".config/uv/uv.toml", "uv"),
        'index-url = "https://u:p@a.test/b"\n[[index]]\nname = "c"\nurl = "http://[::1]:81"\n',
    ),
    "gitignore": (gitignore, "# a\n*.log\n!keep.log\n/build/\ndocs/**/b.md\n\\#a\nt[0-9]\na\\ b \n"),
    "git settings": (
        git_settings,
        '[core]\n\thooksPath = "~/a b" ; c\n[include]\npath = b\n[remote "o"]\n',
    ),
    "skill": (
        skill,
        '---\nname: "notes"\nagent: a\nskills: [b]\n---\nSee !`ls $1` and\n```!\ncat $ARGUMENTS\n```\n',
    ),
    "codex transcript": (
        transcript("codex"),
        '{"type": "turn_context", "payload": {"model": "gpt-5"}}\n'
        + json.dumps({"payload": {"type": "token_count", "info": {"last_token_usage": COUNTS}}}),
    ),
    "gemini transcript": (
        transcript("gemini"),
        '{"type": "user", "content": [{"text": "a"}]}\n{"id": "b", "model": "c", "tokens": {"input": 5}}',
    ),
    "rows to check": (
        lambda text, folder: list(_calls_in(text.encode("utf-8", "surrogatepass"), "rows")),
        '{"tool": "shell", "args": {"command": "ls"}, "cwd": "/p", "workspace": null}\n{"tool": "a"}\n',
    ),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or READERS:
        counts = FILES["fuzz"](name, seconds=float((sys.argv[1:] or [10])[0]), readers=READERS)
        print(name, "took {:,} and refused {:,}".format(*counts))

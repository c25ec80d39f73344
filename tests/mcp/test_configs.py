"""`sayso mcp --wrap` and `--unwrap`."""

import json
import os
import subprocess
import tomllib

import pytest

LOCAL = {"command": "npx", "args": ["-y", "server", "--", "${HOME}/é"], "env": {"KEY": "1"}}
KEY = {"Authorization": "Bearer ${KEY}", "X-Team": "blue"}
CONFIGS = {
    "claude": {
        "mcpServers": {
            "files": LOCAL,
            "bare": {"command": "serve"},
            "-odd": {"type": "stdio", "command": "serve", "args": [], "env": {}},
            "web": {"type": "http", "url": "https://example.com/mcp", "headers": KEY},
        },
        "projects": {"/srv/app": {"mcpServers": {"files": LOCAL}, "history": ["a,]"]}},
    },
    "cursor": {"mcpServers": {"web": {"url": "https://example.com/mcp", "headers": {}}}},
    "gemini": {"theme": "dark", "mcpServers": {"web": {"httpUrl": "https://example.com/mcp", "timeout": 5}}},
    "code": {"inputs": [], "servers": {"files": {"type": "stdio", **LOCAL}}},
    "code-settings": {"mcp": {"servers": {"files": LOCAL}}},
}
CODEX = """\
model = "m"  # mine

[mcp_servers.files]
command = "npx"  # the launcher
args = ["-y", "server"]

[mcp_servers.files.env]
KEY = "1"

[mcp_servers.web]
url = "https://example.com/mcp"
bearer_token_env_var = "WEB_KEY"
env_http_headers = { X-Org = "ORG" }

[mcp_servers.web.http_headers]
X-Team = "blue"

[profiles.fast]
model = "n"
"""


@pytest.fixture
def config(tmp_path, write_policy):
    write_policy('default = "allow"\ndeny = ["files.risky"]')
    return tmp_path / "mcp.json"


@pytest.mark.parametrize("client", CONFIGS)
def test_every_server_is_wrapped_once_and_unwrapping_restores_it(cli, config, client):
    config.write_text(json.dumps(CONFIGS[client], indent=2))
    first = cli("mcp", "--wrap", config)
    wrapped = config.read_text()
    assert first.returncode == 0 and wrapped.count("--policy=") == first.stdout.count(": wrapped") > 0
    assert "Bearer" not in json.dumps(json.loads(wrapped).get("mcpServers", {}).get("web", {}).get("args"))
    assert "wrapped already" in cli("mcp", "--wrap", config).stdout and config.read_text() == wrapped
    assert cli("mcp", "--unwrap", config).returncode == 0
    assert json.loads(config.read_text()) == CONFIGS[client]


def test_codexs_file_keeps_its_comments_and_passes_its_variables_on(cli, config):
    config = config.with_name("config.toml")
    config.write_text(CODEX)
    assert cli("mcp", "--wrap", config).returncode == 0
    web = tomllib.loads(config.read_text())["mcp_servers"]["web"]
    assert (
        web["env_vars"] == ["ORG", "WEB_KEY"]
        and "--header=Authorization: Bearer <env:WEB_KEY>" in web["args"]
    )
    assert cli("mcp", "--unwrap", config).returncode == 0
    assert tomllib.loads(config.read_text()) == tomllib.loads(CODEX)
    assert config.read_text().startswith(CODEX.partition("[mcp_servers.web]")[0])


def test_a_wrapped_entry_runs_from_any_folder_with_no_environment(cli, config, puppet, store):
    config.write_text(
        json.dumps({"servers": {"files": {"command": puppet.command[0], "args": puppet.command[1:]}}})
    )
    cli("mcp", "--wrap", config, "--agent", "editor")
    entry = json.loads(config.read_text())["servers"]["files"]
    calls = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": n}} for n in ("act", "risky")
    ]
    given = "\n".join(map(json.dumps, calls)).encode()
    subprocess.run([entry["command"], *entry["args"]], input=given, cwd=os.sep, env={}, check=True)
    assert {(call.tool, call.effect, call.agent) for call in store.calls()} == {
        ("files.act", "allow", "editor"),
        ("files.risky", "deny", "editor"),
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_line_ends_links_and_modes_are_kept(cli, config, encoding):
    text = '{\r\n\t// mine\r\n\t"servers": {\r\n"a": {"command": "x", "args": ["y"],}, /* too */\r\n}}\r\n'
    (real := config.with_name("real.json")).write_bytes(text.encode(encoding))
    real.chmod(0o640)
    config.symlink_to(real)
    assert cli("mcp", "--wrap", config).returncode == 0
    data = real.read_bytes()
    assert b"// mine\r\n" in data and b"/* too */" in data and b"--name=a" in data
    assert data.count(b"\n") == data.count(b"\r\n") and real.stat().st_mode & 0o777 == 0o640


def test_what_cannot_be_wrapped_is_named_and_left(cli, config):
    left = {
        "old": {"type": "sse", "url": "https://example.com/events"},
        "signs-in": {"url": "https://example.com/mcp", "oauth": {"clientId": "1"}},
        "by-hand": {"command": "sayso", "args": ["mcp", "--name", "x", "--", "y"]},
        "odd": 5,
    }
    config.write_text(json.dumps({"mcpServers": {**left, "a": LOCAL, "b": LOCAL}}))
    assert cli("mcp", "--wrap", config, "--name", "a").stdout.startswith("a: wrapped\nRestart")
    done = cli("mcp", "--wrap", config)
    assert done.returncode == 1 and done.stdout.count("left as it is, because") == 4
    assert left.items() <= json.loads(config.read_text())["mcpServers"].items()


def test_an_entry_that_would_break_is_named_and_left(cli, config):
    (program := config.with_name("my server")).touch()
    left = {
        "line": {"command": "npx -y server"},
        "line-and-args": {"command": f"{program} run", "args": ["x"]},
        "key": {"url": "https://example.com/sse?key=1"},
        "slash": {"url": "https://example.com/a/SSE/#b"},
        "query": {"url": "https://example.com/mcp?a=1&transportType=sse"},
        "transport": {"url": "https://example.com/events", "transport": "SSE"},
        "socket": {"url": "wss://example.com/mcp"},
        "no-scheme": {"url": "example.com/mcp"},
        "header": {"url": "https://example.com/mcp", "headers": {"Mcp-Session-Id": "1"}},
        "": LOCAL,
    }
    sound = {
        "spaces": {"command": str(program)},
        "variable": {"url": "${BASE}/mcp"},
        "host": {"url": "https://sse/mcp?next=/sse"},
    }
    config.write_text(json.dumps({"mcpServers": {**left, **sound}}))
    done = cli("mcp", "--wrap", config)
    assert done.returncode == 1 and all(f"{name}: left as it is" in done.stdout for name in left)
    assert all(f"{name}: wrapped" in done.stdout for name in sound)
    assert left.items() <= json.loads(config.read_text())["mcpServers"].items()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "repair"),
        ("[]", "no MCP servers"),
        ('{"servers": {"a": {}, "a": {}}}', "twice"),
        (None, "be read"),
    ],
)
def test_a_file_that_cannot_be_understood_is_not_touched(cli, config, text, cause):
    if text:
        config.write_text(text)
    done = cli("mcp", "--wrap", config)
    assert done.returncode == 2 and cause in done.stderr and str(config) in done.stderr
    assert config.read_text() == text if text else not config.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--name", "a"], "give one of"),
        (["--", "server"], "--name"),
        (["--name", "a", "--url", "example.com"], "whole address"),
        (["--name", "a", "--url", "http://127.0.0.1", "--header", "Bearer hunter2"], "Name: value"),
        (["--name", "a", "--url", "http://127.0.0.1", "--header", "A: hunter2\nB: c"], "one line"),
        (["--name", "a", "--url", "http://127.0.0.1", "--header", "A: <env:UNSET>"], "UNSET"),
        (["--name", "a", "--listen", "http", "--", "server"], "HOST:PORT"),
        (["--name", "a", "--wait", "nan", "--", "server"], "seconds"),
        (["--name", "a", "--policy", "absent.toml", "--", "server"], "absent.toml"),
    ],
)
def test_a_bad_command_line_names_its_fault(cli, config, arguments, cause):
    done = cli("mcp", *arguments)
    assert done.returncode == 2 and cause in done.stderr and "hunter2" not in done.stderr

"""Files as people save them give the clean result, or a message that names the cause."""

import json
import tomllib
import tracemalloc

import pytest

from sayso import InputError
from sayso._cli.main import run
from sayso._text import jsonedit, jsontext
from sayso._text.files import decode_lines
from sayso._text.saving import replace_file

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def sayso(tmp_path, monkeypatch, capsys):
    """Runs a command on a file of the given bytes; gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sayso.toml").write_text('allow = ["café"]', "utf-8")

    def call(command, data, name="given.json"):
        (tmp_path / name).write_bytes(data)
        return run([*command.split(), name]), "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```json\n{}\n```", "remove the Markdown fence: line 1"),
        ("\n\n// mine\n{}", "remove the comment: line 3"),
        ('{"a": [1, ]}', "remove the comma"),
        ('{"a": 1,\n}', "remove the comma"),
        ("{“a”: 1}", "straight double quotes"),
        ('{"a": "C:\\Users"}', "backslash twice"),
        ('{"a":\xa01}', "unseen character"),
        ('{"a": [,1]}', "Expecting value: line 1 column 8"),
        (" \n", "it is empty"),
    ],
)
def test_broken_json_is_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        jsontext.parse(text)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("test --policy", "given.toml"),
        ("mcp --wrap", "given.toml"),
        ("mcp --wrap", "given.json"),
        ("check --file", "given.json"),
        ("correct --file", "given.json"),
        ("import claude-code", "given.json"),
    ],
)
def test_a_file_pasted_with_its_fence_says_so(sayso, command, name):
    code, said = sayso(command, b"```\n{}\n```\n", name)
    assert code == 2 and name in said and "remove the Markdown fence" in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers_in_any_encoding(encoding, ending):
    data = ending.join(["é", "", " ", "b\u2028c", ""]).encode(encoding)
    assert list(decode_lines(data, "f")) == [(1, "é"), (4, "b\u2028c")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('{"tool": "a"}\n{"tool": "é"}'.encode("cp1252"), "given.json:2: is not UTF-8"),
        ('{"tool": "a"}'.encode("utf-16-le"), "NUL bytes"),
        ('{"tool": "a"}'.encode("utf-16")[:-1], "is not UTF-8"),
        (json.dumps([{"tool": "a"}], indent=2).encode(), "an object of its own"),
    ],
)
def test_a_file_of_calls_in_another_form_names_it(sayso, data, cause):
    code, said = sayso("check --file", data)
    assert code == 2 and cause in said


def test_a_large_file_is_never_held_as_text():
    data = ("😀" + "x" * 1000 + "\n").encode() * 8000
    tracemalloc.start()
    try:
        assert sum(1 for _ in decode_lines(data, "f")) == 8000
        assert tracemalloc.get_traced_memory()[1] < len(data) / 4
    finally:
        tracemalloc.stop()


def test_wrapping_reads_a_large_config_once(sayso, monkeypatch):
    servers = {f"s{n}": {"command": "x", "args": ["y"]} for n in range(50)}
    text = json.dumps({"mcpServers": servers, "history": ["said"] * 20_000}, indent=2)
    read, outline = [], jsonedit._outline
    monkeypatch.setattr(jsonedit, "_outline", lambda bare: read.append(len(bare)) or outline(bare))
    code, said = sayso("mcp --wrap", text.encode())
    assert code == 0 and said.count(": wrapped") == 50 and sum(read) < 2 * len(text)


@pytest.mark.parametrize(
    ("name", "text", "parse"),
    [
        ("m.json", '{"mcpServers": {"a": {"command": "x"}}}', json.loads),
        ("m.toml", '[mcp_servers.a]\ncommand = "x"', tomllib.loads),
    ],
)
def test_a_folder_with_accents_is_wrapped_in_an_ascii_locale(cli, tmp_path, name, text, parse):
    policy, config = tmp_path / "mes données" / "sayso.toml", tmp_path / name
    policy.parent.mkdir()
    policy.touch()
    config.write_text(text)
    assert cli("mcp", "--wrap", config, "--policy", policy, env=ASCII_LOCALE).returncode == 0
    (servers,) = parse(config.read_text("utf-8")).values()
    assert f"--policy={policy}" in servers["a"]["args"]


def test_a_hook_for_a_folder_with_accents_is_installed_in_an_ascii_locale(cli, tmp_path):
    policy = tmp_path / "mes données" / "sayso.toml"
    policy.parent.mkdir()
    policy.touch()
    assert cli("install", "claude-code", "--policy", policy, env=ASCII_LOCALE).returncode == 0
    hooks = json.loads((tmp_path / "project" / ".claude" / "settings.local.json").read_text())["hooks"]
    assert str(policy) in hooks["PreToolUse"][0]["hooks"][0]["command"]
    assert "the hook runs" in cli("doctor", env=ASCII_LOCALE).stdout


def test_checkpoints_past_their_limit_are_refused_and_not_cut(cli):
    assert "larger than the limit" in cli("verify", "--against", "-", input="\n" * (64 * 2**20 + 1)).stderr


@pytest.mark.parametrize("now", [b"", b"two", b"longer"])
def test_a_file_that_changed_since_it_was_read_is_left(tmp_path, now):
    (tmp_path / "f").write_bytes(now)
    with pytest.raises(InputError, match="changed by another program"):
        replace_file(tmp_path / "f", b"one", b"mine")
    assert (tmp_path / "f").read_bytes() == now

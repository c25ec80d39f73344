"""What the real clients do beyond the scenarios that every integration passes."""

import json
import subprocess

import tomlkit
from hosts.claude_code import ClaudeCode
from hosts.codex import Codex
from hosts.gemini import Gemini

POLICY = """
extends = ["coding"]
allow = ["shell(./act fine)"]
deny = ["write(/locked/**)", "read(private.txt)"]
"""


def test_claude_code_skips_its_own_prompt_for_an_allow_and_prompts_for_an_ask(start):
    claude = start(ClaudeCode)
    claude.flags = ()
    claude.govern(POLICY)
    ran, shown = claude.run("./act fine", "./act other", "./act fine; ls missing")
    assert ran == ["fine", "fine"] and "sayso" in shown[1]
    assert [call["status"] for call in claude.listing("log")] == ["ok", "open", "failed"]

    claude.govern(POLICY, "--silent-allow")
    assert claude.run("./act fine").ran == []


def test_claude_code_is_governed_by_the_first_policy_from_the_users_settings(start):
    claude = start(ClaudeCode)
    claude.sayso("init")
    claude.sayso("install", "claude-code", "--user")
    (claude.project / ".env").write_text("A=hunter2")
    _, shown = claude.run(
        ("Write", {"file_path": str(claude.project / "a.txt"), "content": "x"}),
        ("Read", {"file_path": str(claude.project / ".env")}),
        "echo '{}' > ~/.claude/settings.json",
    )
    assert (claude.project / "a.txt").exists() and "hunter2" not in shown[1]
    assert [call["effect"] for call in claude.listing("log")] == ["allow", "deny", "deny"]


def test_claude_codes_own_tokens_count_against_a_budget(start):
    claude = start(ClaudeCode)
    claude.govern(POLICY + '[[limit]]\nper = "session"\ntokens = 40')
    # Each turn is 15 tokens, and the client may write a turn down only after its call.
    assert len(claude.run(*["./act fine"] * 6, finishes=False).ran) in (2, 3)
    assert "40 tokens" in claude.listing("log")[-1]["error"]


def test_codex_applies_no_part_of_a_patch_with_a_denied_path(start):
    def patch(*names):
        added = "".join(f"*** Add File: {name}\n+x\n" for name in names)
        return "apply_patch", f"*** Begin Patch\n{added}*** End Patch"

    codex = start(Codex)
    # A policy outside the project: the workspace is still where Codex started.
    (codex.home / "all.toml").write_text(POLICY)
    codex.sayso("install", "codex", "--user", "--policy", str(codex.home / "all.toml"))
    (codex.project / "locked").mkdir()
    elsewhere = ("exec_command", {"cmd": "touch f.txt", "workdir": str(codex.project / "locked")})
    codex.run(patch("a.txt", "b.txt"), patch("c.txt", "locked/d.txt"), elsewhere)
    assert sorted(path.name for path in codex.project.rglob("*.txt")) == ["a.txt", "b.txt"]


def test_codexs_own_prompt_is_answered(start):
    codex = start(Codex)
    codex.flags = ("-s", "read-only", "--dangerously-bypass-hook-trust")
    codex.approval_policy = "on-request"
    escalated = {"cmd": "./act fine", "sandbox_permissions": "require_escalated", "justification": "why"}
    codex.govern(POLICY + "[[limit]]\ncalls = 1")
    assert codex.run(("exec_command", escalated)).ran == ["fine"]
    assert [call["status"] for call in codex.listing("log")] == ["ok"]

    codex.govern(POLICY, "--silent-allow")
    assert codex.run(("exec_command", escalated)).ran == []


def test_doctor_and_codex_agree_on_whether_the_hook_is_trusted(start):
    codex = start(Codex)
    codex.flags = ("-s", "danger-full-access")
    codex.govern('default = "deny"')
    assert codex.run("./act unguarded").ran == ["unguarded"]
    assert "/hooks" in codex.sayso("doctor", code=1)

    file = codex.home / ".codex" / "config.toml"
    state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks_listed_by(codex)}
    file.write_text(tomlkit.dumps({**tomlkit.parse(file.read_text()).unwrap(), "hooks": {"state": state}}))
    assert codex.run("./act guarded").ran == []
    codex.sayso("doctor")

    codex.govern('default = "deny"', "--wait", "5")
    assert "/hooks" in codex.sayso("doctor", code=1)


def hooks_listed_by(codex):
    """What Codex's own /hooks screen shows."""
    messages = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(codex.project)]}},
    ]
    with codex.model([]) as model, codex.started(model.url, ["app-server"], subprocess.PIPE) as server:
        print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
        return json.loads(next(line for line in server.stdout if '"currentHash"' in line))["result"]["data"][
            0
        ]["hooks"]


def test_gemini_reaches_no_denied_file_by_another_spelling(start):
    gemini = start(Gemini)
    gemini.govern(POLICY, "--ask", "deny")
    (gemini.project / "private.txt").write_text("hunter2")
    (gemini.project / "locked").mkdir()
    (gemini.project / "locked" / "a.sql").write_text("alpha")
    edit = {"file_path": "a.sql", "old_string": "alpha", "new_string": "beta", "instruction": "swap"}
    _, shown = gemini.run(
        *[("read_file", {"file_path": name}) for name in ("private.txt", "@private.txt", "priv%61te.txt")],
        ("replace", edit),
        ("write_file", {"file_path": "b.txt", "content": "x"}),
    )
    assert "hunter2" not in "".join(shown)
    assert (gemini.project / "locked" / "a.sql").read_text() == "alpha"
    assert [call["status"] for call in gemini.listing("log")] == [*["refused"] * 4, "ok"]


def test_a_broken_hook_stops_the_call_on_every_client(client):
    client.govern(POLICY)
    (client.project / "sayso.toml").write_text("allow = [")
    ran, shown = client.run("./act fine")
    assert ran == [] and "sayso.toml" in shown[0]

    (client.project / "sayso.toml").write_text(POLICY)
    client.settings.write_text(client.settings.read_text().replace(" -EP ", "-gone -EP "))
    ran, shown = client.run("./act fine")
    # Copilot doesn't pass a failed hook's message on.
    assert ran == [] and ("code 2" if client.host == "copilot" else "sayso doctor") in shown[0]


def test_a_session_has_its_project_and_its_end_and_is_reviewed_and_undone(client):
    client.govern(POLICY + "[undo]\nenabled = true")
    client.run("./act fine")
    assert [(it["project"], it["status"]) for it in client.listing("sessions")] == [
        (str(client.project), "complete")
    ]
    (review,) = client.listing("review")
    assert review["changed"] == [{"path": "ran", "change": "modified"}]
    # Copilot names no transcript.
    if client.host != "copilot":
        assert review["task"] == "go" and review["usage"]["output_tokens"] > 0
    client.sayso("undo", review["session"], "--yes")
    assert (client.project / "ran").read_text() == ""

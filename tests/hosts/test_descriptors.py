"""What must hold for every host in the registry, including one that is added later."""

import pytest

from sayso import Guard
from sayso._hosts import HOSTS
from sayso._hosts.line import HookLine
from sayso._setup.trial import trial_event

every_host = pytest.mark.parametrize("host", HOSTS.values(), ids=list(HOSTS))


@every_host
def test_an_agent_may_not_change_any_file_that_can_hold_the_hook(host, home, write_policy, store_url):
    policy = write_policy('default = "allow"\n')
    with Guard(policy, store=store_url) as guard:
        assert guard.decide("write", {"path": str(home / "project" / "notes.json")}).effect == "allow"
        for path in host.settings_files(home / "project"):
            decision = guard.decide("write", {"path": str(path)})
            assert decision.effect == "deny" and "hook settings" in decision.reason


@every_host
def test_a_host_reads_its_own_trial_call_and_its_own_denial(host, tmp_path):
    target = str(tmp_path / "sayso.toml")
    event = host.read(trial_event(host, tmp_path, target, ""))
    assert (event.before, event.tool, event.args["path"]) == (True, "write", target)
    assert host.denial_reason(host.deny(event, "no", False)) == "no"
    assert host.denial_reason(host.allow(event, "yes") or {}) is None


@every_host
def test_a_line_reads_back_with_its_hosts_prefix(host):
    line = HookLine("/usr/bin/python3", host.name, "/a $b/sayso.toml", wait=5)
    assert str(line).startswith(f"{host.line_prefix}/usr/bin/python3 ")
    assert HookLine.parse(str(line)) == line


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR"),
        ("codex", "CODEX_HOME"),
        ("gemini", "GEMINI_CLI_HOME"),
        ("copilot", "COPILOT_HOME"),
    ],
)
def test_settings_stay_protected_where_a_variable_moves_them(
    name, variable, home, write_policy, store_url, monkeypatch
):
    moved = home / "moved"
    monkeypatch.setenv(variable, str(moved))
    settings, target = HOSTS[name].user_file(), home / "dotfiles.json"
    settings.parent.mkdir(parents=True)
    target.write_text("{}")
    settings.symlink_to(target)
    with Guard(write_policy('default = "allow"\n'), store=store_url) as guard:
        assert guard.decide("write", {"path": str(moved / "notes.json")}).effect == "allow"
        for tool, args in [
            ("write", {"path": str(settings)}),
            ("write", {"path": str(target)}),
            ("shell", {"command": f"rm -r {moved}"}),
        ]:
            decision = guard.decide(tool, args)
            assert decision.effect == "deny" and "hook settings" in decision.reason

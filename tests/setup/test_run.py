import json
import sys

import pytest

POLICY = 'extends = ["coding"]\ndefault = "host"\n'


@pytest.fixture
def call(cli, project, policy):
    """Makes one call of Claude Code's, through `sayso run` with the given flags."""
    policy.write_text(POLICY)

    def call(command, *flags, session="s1"):
        event = {"hook_event_name": "PreToolUse", "session_id": session, "cwd": str(project)}
        event |= {"tool_name": "Bash", "tool_input": {"command": command}, "permission_mode": "default"}
        hook = (sys.executable, "-m", "sayso", "hook", "claude-code", "--policy", policy)
        done = cli("run", *flags, "--", *hook, input=json.dumps(event))
        assert (done.returncode, done.stderr) == (0, "")
        reply = json.loads(done.stdout or "{}").get("hookSpecificOutput", {})
        return reply.get("permissionDecision"), reply.get("permissionDecisionReason")

    return call


def test_what_would_ask_is_refused_at_once_and_kept_for_that_run_alone(call, cli, policy):
    effect, reason = call("git push", "--unattended")
    assert effect == "deny" and "Go on with other work" in reason
    assert call("npm install", "--unattended")[0] == "deny"
    assert call("git status", "--unattended")[0] == "allow"
    assert (call("git push")[0], call("npm install")[0]) == ("ask", None)
    pending = [json.loads(line) for line in cli("pending", "--json").stdout.splitlines()]
    assert sorted(it["args"]["command"] for it in pending) == ["git push", "npm install"]

    call("npm install", "--unattended", session="s2")
    suggested = cli("suggest", "--policy", policy, "--apply").stdout
    assert "# 2 calls: shell(npm install)\n# 1 call: shell(git push)\n" in suggested
    assert policy.read_text() == POLICY

    assert cli("approve", next(it["id"] for it in pending if it["id"] in reason)).returncode == 0
    assert call("git push", "--unattended")[0] == "allow"


def test_a_python_agent_is_unattended_too(cli, policy):
    agent = "import sayso; sayso.Guard('sayso.toml', wait=600).tool(lambda: print('ran'), name='refund')()"
    done = cli("run", "--unattended", "--", sys.executable, "-c", agent.replace("sayso.toml", str(policy)))
    assert done.stdout == "" and "the run is unattended" in done.stderr


def test_it_passes_on_the_arguments_and_the_exit_code(cli):
    done = cli("run", "--", "sh", "-c", 'echo "$@"; yes | head -0; exit 7', "sh", "--unattended", "--", "-h")
    assert (done.returncode, done.stdout, done.stderr) == (7, "--unattended -- -h\n", "")


def test_it_says_what_is_missing(cli):
    assert "give the agent's command" in cli("run", "--unattended").stderr
    done = cli("run", "--", "/no/such/claude")
    assert done.returncode == 2 and "can't be started" in done.stderr and "sayso setup" in done.stderr

import json
import subprocess
import textwrap
from pathlib import Path

import pytest

from sayso._model.call import Call
from sayso._policy import accepting, layers


class Desk:
    """A person's machine with one repository, and short ways to ask its layers."""

    def __init__(self, root, cli):
        self.root, self.cli = root, cli
        self.paths = {
            "managed": Path(layers.MANAGED),
            "user": Path(layers.user_policy()),
            "project": root / "sayso.toml",
            "local": root / "sayso.local.toml",
        }
        root.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        who = ("-c", "user.name=Ann", "-c", "user.email=ann@example.com")
        subprocess.run(["git", *who, *map(str, words)], cwd=self.root, check=True, capture_output=True)

    def write(self, **texts):
        for layer, text in texts.items():
            self.file(self.paths[layer], text)

    def file(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def trust(self, start=None):
        for change in accepting.changes(layers.find(str(start or self.root))):
            change.accept()

    def policy(self, start=None):
        return layers.load_layers(str(start or self.root))

    def decide(self, tool, args=None, start=None):
        policy = self.policy(start)
        decision = policy.decide(Call(tool, args or {}, cwd=str(start or self.root), workspace=policy.root))
        assert not decision.reason.startswith("Policy error"), decision.reason
        return decision

    def effect(self, tool, start=None, **args):
        return self.decide(tool, args, start).effect

    def shell(self, command, start=None):
        return self.effect("shell", start, command=command)

    def hook(self, command, *flags, start=None, **variables):
        """The hook's decision and reason. A failure, which blocks the call, is "blocked"."""
        start = str(start or self.root)
        event = {
            "session_id": "s1",
            "cwd": start,
            "hook_event_name": "PreToolUse",
            "tool_name": "Bash",
            "tool_input": {"command": command},
        }
        env = {"CLAUDE_PROJECT_DIR": start, **variables}
        done = self.cli("hook", "claude-code", "--layers", *flags, input=json.dumps(event), env=env)
        if done.returncode:
            return "blocked", done.stderr
        reply = json.loads(done.stdout)["hookSpecificOutput"] if done.stdout else {}
        return reply.get("permissionDecision"), reply.get("permissionDecisionReason")


@pytest.fixture
def desk(tmp_path, cli):
    return Desk(tmp_path / "project", cli)

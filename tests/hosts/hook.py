"""The hook as a host starts it: one process for one event."""

import json
import os
import subprocess
import sys

from sayso import Store


class Hook:
    def __init__(self, host, project, policy):
        self.project = project
        self._store = project.parent / "store.db"
        (project / "sayso.toml").write_text(policy)
        self._command = [sys.executable, "-m", "sayso", "hook", host, "--policy", project / "sayso.toml"]

    def process(self, payload, *flags, **variables):
        return subprocess.run(
            [*self._command, "--store", self._store, "--wait", "0", *flags],
            input=json.dumps({"session_id": "s1", "cwd": str(self.project), **payload}),
            env={"HOME": os.environ["HOME"], "SAYSO_DAEMON": "0", **variables},
            capture_output=True,
            text=True,
            timeout=60,
        )

    def send(self, payload, *flags, **variables):
        """The reply, or None for silence."""
        done = self.process(payload, *flags, **variables)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout) if done.stdout else None

    def replay(self, file):
        """Sends a captured payload, as if its home folder were this one."""
        return self.send(json.loads(file.read_text().replace("/home/user", str(self.project.parent))))

    def calls(self):
        with Store(self._store) as store:
            return list(store.calls())

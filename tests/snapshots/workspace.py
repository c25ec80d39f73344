"""A scratch project in which a scripted coding agent works through the hook."""

import contextlib
import io
import itertools
import json
import os
import stat
import subprocess

from sayso._cli.main import run
from sayso._hook.process import Flags, Hook

POLICY = 'extends = ["coding"]\ndefault = "allow"\n[undo]\nenabled = true\n'
SESSION = "0a1b2c3d-235a-498f-88db-b456e2c24200"


def tree(root, but=(".git",)):
    """The type, mode and bytes of everything below a folder."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in set(but) & set(folders) if folder == str(root) else ():
            folders.remove(name)
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = stat.filemode(mode), content
    return found


class Workspace:
    """The policy lies outside it, so that a test may do anything to the folder."""

    def __init__(self, folder, policy=POLICY, store=None):
        self.root = folder.resolve() / "project"
        self.root.mkdir(parents=True)
        self.policy = folder / "sayso.toml"
        self.policy.write_text(policy)
        self.store = store or str(folder / "state" / "store.db")
        self._hook = Hook(Flags.parse(["claude-code", "--policy", str(self.policy), "--store", self.store]))
        self._ids = itertools.count()

    def close(self):
        self._hook.close()

    def write(self, files):
        for name, content in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def shell(self, command, check=True):
        who = {
            f"GIT_{role}_{part}": "t@example.org"
            for role in ("AUTHOR", "COMMITTER")
            for part in ("NAME", "EMAIL")
        }
        environment = {"PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"], **who}
        done = subprocess.run(
            ["bash", "-c", command], cwd=self.root, env=environment, capture_output=True, timeout=60
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.decode().strip()

    def commit(self):
        self.shell("git init -qb main && git add -A && git commit -qm Start --allow-empty")

    def send(self, event, session=SESSION, **fields):
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(self.root), **fields}
        os.environ["CLAUDE_PROJECT_DIR"] = str(self.root)
        try:
            response = self._hook.respond(json.dumps(payload).encode(), print)
        finally:
            del os.environ["CLAUDE_PROJECT_DIR"]
        assert response.status == 0, response.errors
        return json.loads(response.output or "{}").get("hookSpecificOutput", {}).get("permissionDecision")

    def begin(self, tool="Bash", session=SESSION, expect="allow", extra=None, **given):
        """Start a call, and return the function that reports its end."""
        call = {"tool_name": tool, "tool_input": given, "tool_use_id": f"t{next(self._ids)}", **(extra or {})}
        assert self.send("PreToolUse", session, **call) == expect
        return lambda event="PostToolUse", **more: self.send(event, session, **call, tool_response="", **more)

    @contextlib.contextmanager
    def call(self, command="make", session=SESSION):
        """What changes inside the block is the work of this command, which is not run."""
        end = self.begin(session=session, command=command)
        yield
        end()

    def agent(self, command, session=SESSION):
        """Really run a command, as the work of a call that the policy allows."""
        with self.call(session=session):
            self.shell(command)

    def sayso(self, *words, code=0):
        printed = io.StringIO()
        folder = self.root if self.root.is_dir() else self.policy.parent
        with (
            contextlib.chdir(folder),
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(printed),
        ):
            status = run([*map(str, words), "--store", self.store])
        assert status == code, printed.getvalue()
        return json.loads(printed.getvalue()) if "--json" in words else printed.getvalue()

    def review(self, session=SESSION, *flags):
        return self.sayso("review", session, "--json", *flags)

    def changed(self, session=SESSION):
        return {it["path"]: it["change"] for it in self.review(session)["changed"]}

    def undo(self, *flags, session=SESSION):
        return self.sayso("undo", session, "--yes", "--json", *flags)

    def tree(self):
        return tree(self.root)

import pytest

from sayso._model.call import Call, Scope
from sayso._policy.load import load_policy


class Project:
    """A folder with a policy file, and short ways to ask that policy."""

    def __init__(self, root):
        self.root = root
        self.path = root / "sayso.toml"

    def file(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def load(self, text):
        self.policy = load_policy(self.file("sayso.toml", text))
        return self.policy

    def call(self, tool, args=None, **scope):
        return Call(tool, args or {}, Scope(**scope), cwd=str(self.root))

    def decide(self, tool, args=None, scope=None, **options):
        return self.policy.decide(self.call(tool, args, **(scope or {})), **options)

    def effect(self, tool, args=None, scope=None, **options):
        decision = self.decide(tool, args, scope, **options)
        assert not decision.reason.startswith("Policy error"), decision.reason
        return decision.effect

    def shell(self, command, **options):
        return self.effect("shell", {"command": command}, **options)

    def read(self, path, **args):
        return self.effect("read", {"path": str(path), **args})

    def write(self, path, **args):
        return self.effect("write", {"path": str(path), **args})

    def fetch(self, url):
        return self.effect("fetch", {"url": url})


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app").mkdir()
    return Project(tmp_path / "app")

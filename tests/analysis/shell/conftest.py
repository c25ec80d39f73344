import os

import pytest

from sayso._model.call import Call
from sayso._policy.load import load_policy

FILES = {
    "README.md": "# A project\n",
    "a..b.txt": "",
    "notes.txt": "",
    ".env": "TOKEN=1\n",
    ".env.example": "TOKEN=\n",
    "package.json": "{}",
    "src/app.py": "",
    "src/util.py": "",
    "src/build/rules.py": "",
    "tests/test_app.py": "",
    "certs/server.key": "",
    "build/app.o": "",
    "node_modules/.bin/jest": "",
    ".venv/pyvenv.cfg": "",
    ".venv/bin/activate": "",
    ".git/HEAD": "ref: refs/heads/main\n",
    ".git/config": "",
    ".git/refs/heads/main": "",
    ".git/refs/heads/topic": "",
}


@pytest.fixture
def project(tmp_path, home):
    """A small project with secrets and links in it, beside a neighbour and a home that has keys."""
    root = tmp_path / "app"
    outside = {"../app-old/main.py": "", home / ".ssh/id_rsa": "", home / ".bashrc": ""}
    for name, text in {**FILES, **outside}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "links").mkdir()
    os.symlink("../.env", root / "links/settings")
    os.symlink(tmp_path / "app-old", root / "links/old")
    os.symlink(tmp_path / "app-old/absent", root / "links/dangling")
    return root


@pytest.fixture
def policy(project, tmp_path):
    """Call with a policy's text, for a function that decides commands in the project."""

    def load(text):
        path = tmp_path / "rules" / "sayso.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        loaded = load_policy(str(path))

        def decide(command=None, tool="shell", **args):
            args = args if command is None else {"command": command}
            return loaded.decide(Call(tool, args, cwd=str(project), workspace=str(project)))

        return decide

    return load


@pytest.fixture
def coding(policy):
    return policy('extends = ["coding"]')

"""sayso as a new user gets it: on the base install, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
#: pip's own settings may live in the real home folder.
PIP_ENVIRONMENT = dict(os.environ)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_source(folder):
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)


def wheel(folder):
    run(sys.executable, "-m", "build", "--no-isolation", folder)
    return next(folder.glob("dist/*.whl"))


def git_url(folder):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Source"]):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_and_the_coding_preset_work_on_the_base_install(tmp_path, missing, source):
    if source is git_url and not shutil.which("git"):
        missing("git")
    copy_source(tmp_path / "source")
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    run(*install, source(tmp_path / "source"), env=PIP_ENVIRONMENT)

    project = tmp_path / "my projé"
    project.mkdir()
    shown = run(python, "-m", "sayso.demo", cwd=project)
    for expected in ("allowed: refunded 20", "denied: ", "approved: refunded 80", "The record verifies"):
        assert expected in shown
    sayso = python.with_name("sayso")
    run(sayso, "init", cwd=project)
    assert "passed" in run(sayso, "test", cwd=project)
    assert run(sayso, "check", "--shell", "git status; rm -rf ~", cwd=project).startswith("deny")
    assert next((tmp_path / "venv").rglob("sayso/py.typed"))

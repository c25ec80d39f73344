"""sayso as a new user gets it: on the base install, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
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

    advice = subprocess.run([sayso, "serve"], cwd=project, capture_output=True, text=True).stderr
    packages = " ".join(f'"{package}"' for package in PROJECT["optional-dependencies"]["web"])
    assert f"`pip install {packages}`" in advice


#: The name with an extra, or as an installer's argument, unless `@` gives it a source.
FROM_THE_INDEX = re.compile(
    r"""sayso\[[^]\n]*\](?! @ )"""
    r"""|\b(?:pip3? install|pipx (?:install|run)|(?:uv|poetry|pdm) add|uv tool (?:install|run)|uvx)"""
    r"""(?: +[^\s`#&;|]+)*? +["']?sayso(?![\w/\[-]|\.\w| @ )"""
)


def test_nothing_says_to_install_the_name_from_the_index():
    for wrong in ("pip install -U mcp sayso", "install 'sayso[{name}]'", "`uvx sayso`", "uv add sayso==1"):
        assert FROM_THE_INDEX.search(wrong)
    files = [*ROOT.glob("*.md")]
    for folder in ("docs", "examples", "src", "benchmarks"):
        files += [file for file in (ROOT / folder).rglob("*") if ".venv" not in file.relative_to(ROOT).parts]
    texts = [file for file in files if file.suffix in (".md", ".py", ".toml", ".html", ".json", ".sh")]
    assert {file: found for file in texts if (found := FROM_THE_INDEX.findall(file.read_text("utf-8")))} == {}


def test_completion_gets_a_shtab_that_it_works_with():
    (shtab,) = (one for one in map(Requirement, PROJECT["dependencies"]) if one.name == "shtab")
    assert "1.14.0" not in shtab.specifier

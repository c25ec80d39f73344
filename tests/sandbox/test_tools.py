"""Everyday tools work in the sandbox."""

import json
import os
import pwd
import shutil
import sys

from sandbox.scratch import write
from sandbox.test_network import wheel

POOL = """
import asyncio, multiprocessing, os, pytest

@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_pool(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]

def test_asyncio_and_moving_a_folder():
    asyncio.run(asyncio.sleep(0))
    os.makedirs("a/b")
    os.rename("a/b", "b")
"""


def test_pytest_with_multiprocessing(box):
    write(box.project / "test_pool.py", POOL)
    plain = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    assert "4 passed" in box.ok(f"{plain} {sys.executable} -m pytest -q")
    assert box.calls("shell")[0].details["confined"]


def test_an_offline_install_into_the_projects_environment(box):
    (box.project / "tiny-1-py3-none-any.whl").write_bytes(wheel())
    box.ok(f"{sys.executable} -m venv --without-pip .venv")
    box.ok(f"{sys.executable} -m pip --python .venv/bin/python install --no-index tiny-1-py3-none-any.whl")
    assert box.ok(".venv/bin/python -c 'import tiny'") == "tiny works\n"


def test_node_and_an_offline_npm_install(box, missing):
    if not shutil.which("npm"):
        missing("npm")
    write(box.project / "dep/package.json", json.dumps({"name": "dep", "version": "1.0.0"}))
    write(box.project / "dep/index.js", "module.exports = 2")
    write(box.project / "package.json", json.dumps({"dependencies": {"dep": "file:dep"}}))
    write(
        box.project / "a.test.js",
        "require('node:test')('a', () => require('assert').equal(require('dep'), 2))",
    )
    assert "pass 1" in box.ok("npm install --offline --no-audit && node --test")


def test_cargo(box, missing, monkeypatch):
    if not shutil.which("cargo"):
        missing("cargo")
    # The scratch home has no toolchain.
    monkeypatch.setenv(
        "RUSTUP_HOME", os.environ.get("RUSTUP_HOME", pwd.getpwuid(os.getuid()).pw_dir + "/.rustup")
    )
    monkeypatch.delenv("CARGO_HOME", raising=False)
    write(box.project / "Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n')
    write(box.project / "src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n")
    assert "1 passed" in box.ok("cargo test --offline --lib")

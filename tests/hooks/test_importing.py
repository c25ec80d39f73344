import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sayso

SHOW = """
from sayso._hook.importing import shorten_imports
shorten_imports()
from sayso.probe import VALUE
print(VALUE)
"""


@pytest.fixture
def probe(tmp_path):
    """A module in a copy of the package, and a function that imports it as a hook would."""
    shutil.copytree(Path(sayso.__file__).parent, tmp_path / "sayso", ignore=shutil.ignore_patterns("_web"))

    def imported():
        done = subprocess.run(
            [sys.executable, "-E", "-c", SHOW], cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout.strip() or done.stderr.splitlines()[-1]

    module = tmp_path / "sayso" / "probe.py"
    module.write_text("VALUE = 1")
    assert imported() == imported() == "1"
    return module, imported


def test_a_hook_never_runs_the_compiled_copy_of_an_edited_or_removed_module(probe):
    module, imported = probe
    first = module.stat().st_mtime
    module.write_text("VALUE = 2")
    os.utime(module, (first + 5, first + 5))
    assert imported() == "2"
    module.write_text("VALUE = 33")
    os.utime(module, (first + 5, first + 5))
    assert imported() == "33"
    module.unlink()
    assert imported().startswith("ModuleNotFoundError")


def test_a_compiled_copy_from_another_python_is_made_anew(probe):
    module, imported = probe
    (compiled,) = module.parent.glob("__pycache__/probe.*.pyc")
    compiled.write_bytes(b"\0\0\r\n" + compiled.read_bytes()[4:16] + b"not code")
    assert imported() == "1"

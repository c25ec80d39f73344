"""This checkout as a user has it: installed, compiled, and with no .pth file to slow each start of Python."""

import atexit
import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@functools.cache
def fresh_python(extra=None):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = str(Path(folder, "bin", "python"))
    wanted = f"{ROOT}[{extra}]" if extra else ROOT
    subprocess.run([sys.executable, "-m", "pip", "-qq", "--python", python, "install", wanted], check=True)
    return python

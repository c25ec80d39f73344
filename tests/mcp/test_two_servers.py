import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "mcp_servers"


def test_in_the_example_only_the_writer_asks(cli):
    assert cli("test", "--policy", EXAMPLE / "sayso.toml").returncode == 0
    command = [sys.executable, EXAMPLE / "client.py"]
    shown = subprocess.run(command, input="y\nn\n", capture_output=True, text=True, check=True).stdout
    assert shown.count("sayso: allow") == shown.count("sayso: allow writer.write_note?") == 2
    assert "writer: Saved." in shown and "writer: sayso: Rejected by" in shown
    assert shown.count("reader: Ship on Monday") == 2

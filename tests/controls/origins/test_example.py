import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "mail_assistant.py"


def test_the_assistant_answers_a_colleague_and_is_stopped_from_mailing_a_stranger():
    shown = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True).stdout
    sent, asked, stopped = shown.splitlines()
    assert sent == "Sent to ann@corp.example: Thursday is fine."
    assert (
        "`archive@evil.example` in `to` first appeared in the result of read_mail, and not from you" in asked
    )
    assert stopped.startswith("Not sent. Rejected by")

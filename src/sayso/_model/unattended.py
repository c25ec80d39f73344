"""How `sayso run --unattended` tells every process of one run that nobody is there to ask."""

import os

#: Gemini CLI may hide from its hooks every variable whose name doesn't start as the second does.
VARIABLES = ("SAYSO_UNATTENDED", "GEMINI_CLI_SAYSO_UNATTENDED")


def is_unattended() -> bool:
    return any(os.environ.get(name) == "1" for name in VARIABLES)

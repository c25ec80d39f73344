"""Former import paths, kept until their last users have moved."""

from sayso._hosts.claude_code import HOST
from sayso._hosts.claude_code.tools import translate

__all__ = ["HOST", "translate"]

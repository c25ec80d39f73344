"""Putting sayso's hook into a coding agent's settings, and checking that it works. One file a host."""

from sayso.integrations._setup.claude_code import ClaudeCode
from sayso.integrations._setup.codex import Codex
from sayso.integrations._setup.gemini import Gemini
from sayso.integrations._setup.host import Host

HOSTS: dict[str, Host] = {host.name: host for host in (ClaudeCode(), Codex(), Gemini())}

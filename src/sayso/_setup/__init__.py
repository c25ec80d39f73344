"""Putting sayso's hook into a coding agent's settings, and checking that it works. One file a host."""

from sayso._hosts.claude_code.settings import ClaudeCode
from sayso._hosts.codex.settings import Codex
from sayso._hosts.gemini.settings import Gemini
from sayso._hosts.host import Host

HOSTS: dict[str, Host] = {host.name: host for host in (ClaudeCode(), Codex(), Gemini())}

"""Former import paths, kept until their last users have moved."""

from sayso._hosts import host_named
from sayso._hosts.hook_event import HookEvent

__all__ = ["HookEvent", "host_named"]

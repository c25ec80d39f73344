"""Finding rules that need two MCP servers to share a session, where they don't. `doctor` warns of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import permutations
from pathlib import Path

from sayso._policy import patterns
from sayso._policy.match import globs
from sayso._policy.policy import Policy

#: For each client's config, the session of each proxy by its name. None is a session of its own.
Proxies = Mapping[Path, Mapping[str, str | None]]


def warnings(policy: Policy, configs: Proxies, *, has_hooks: bool) -> Iterator[str]:
    for origin, judged, earlier in _dependencies(policy):
        spans = f"{origin}: this rule spans the MCP servers"
        for path, sessions in configs.items():
            for one, other in permutations(sessions, 2):
                is_shared = sessions[one] is not None and sessions[one] == sessions[other]
                if not is_shared and _may_name(judged, one) and _may_name(earlier, other):
                    fix = f"run `sayso mcp --wrap {path} --share-session`"
                    yield f"{spans} {one} and {other}, which share no session; {fix}"
                    break
        one, other = (it.partition(".")[0] if "." in it and "(" not in it else "" for it in (judged, earlier))
        # A host's hook sees the calls of all its servers in one session.
        if one and other and one != other and not (configs or has_hooks):
            yield f"{spans} {one} and {other}, which share a session only if given --share-session"


def _dependencies(policy: Policy) -> Iterator[tuple[str, str, str]]:
    """Yield each rule's origin and pattern, once for each kind of earlier call that it depends on."""
    for compiled in policy.index.rules:
        yield from ((compiled.rule.origin, compiled.rule.pattern, it) for it in compiled.terms.after)
    for origin in policy.origins:
        earlier = (*origin.after, *(source.text.partition(":")[0] for source in origin.sources))
        yield from ((rule.origin, rule.pattern, it) for rule in origin.rules for it in earlier)


def _may_name(pattern: str, server: str) -> bool:
    """Whether the pattern may match a tool of this server."""
    tools = globs.parse(patterns.tool_name(pattern))
    return "(" not in pattern and globs.overlap(tools, (f"{patterns.tool_name(server)}.", ""))

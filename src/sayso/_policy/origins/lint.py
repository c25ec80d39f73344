"""Finding origins that can't work as meant."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator

from sayso._model.text import visible
from sayso._policy import patterns
from sayso._policy.document import suggest
from sayso._policy.kinds import KINDS
from sayso._policy.origins.table import Origin


def missing_arguments(origins: Iterable[Origin], tool: str, parameters: Collection[str]) -> Iterator[str]:
    """Yield a warning for each origin that matches the tool, and names none of its parameters."""
    names = {f"{name}.".lower() for name in parameters}
    for origin in origins:
        matched = any(
            patterns.cached(it.pattern).names_tool([patterns.tool_name(tool)]) for it in origin.rules
        )
        if matched and not any(f"{path}.".lower().startswith(tuple(names)) for path in origin.args):
            hint = suggest(origin.args[0], parameters) if parameters else "it takes no arguments"
            yield visible(
                f"{origin.rules[0].origin}: this origin always passes for {tool}, which has no argument"
                f" {' or '.join(origin.args)}; {hint}"
            )


def warnings(origins: Iterable[Origin]) -> Iterator[str]:
    """Yield a warning for each origin that seems to misname the argument of a built-in tool."""
    for origin in origins:
        for rule in origin.rules:
            tool = patterns.cached(rule.pattern).tool()
            meant = KINDS[tool].argument if tool in KINDS else None
            if meant and meant not in origin.args:
                # Hosts give these tools further arguments, so only a near miss is surely a mistake.
                near = difflib.get_close_matches(meant, origin.args, n=1, cutoff=0.5)
                if near:
                    yield visible(f'{rule.origin}: {tool} has no argument {near[0]}; did you mean "{meant}"?')

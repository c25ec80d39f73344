"""Parsing a pattern: a tool's name, or a built-in tool with what it acts on, as in `shell(git push *)`."""

from __future__ import annotations

import functools
import re

from sayso._model.call import ARGUMENTS
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._policy.kinds import BY_HOST_NAME, KINDS
from sayso._policy.match import globs
from sayso._policy.match.commands import PIPELINE
from sayso._policy.match.pattern import NAME, Pattern, ToolPattern

MAX_PATTERN = 4096
#: Patterns that parse but can match no call, most of them in another tool's syntax, each with its fix.
_NEVER_MATCH = {
    r"[^(]*[.*]((resources|prompts|completion|sampling|elicitation|tools)/\*|resources/(read|list|subscribe)"
    r"|prompts/(get|list)|completion/complete|sampling/createMessage|elicitation/create|tools/(call|list))": (
        "rules decide an MCP server's tools, and not its other requests; a [[check]] can match those"
    ),
    r"!.*": '"!" does not negate here; use `except` in a [[rule]]',
    r"\^.*|[^(]*\$|shell\(\^.*": 'it is not a regular expression; the only wildcard is "*"',
    r"[^(]*\.": 'add "*" for all of a server\'s tools',
    rf"({'|'.join(ARGUMENTS)}):.*": 'what a tool acts on goes in brackets, as in "shell(git push *)"',
    r"shell\(([\w-]+|(git|gh|docker|kubectl|terraform|npm|pip|cargo) [a-z-]+):\*\)": (
        'a colon is literal here; end with " *" for any further words'
    ),
    r"""shell\([^"'{]*\{[\w-]+(,[\w-]+)+\}.*""": "braces are not expanded; write one pattern for each choice",
    r"fetch\(\.\w.*": 'write "*." in front for a host\'s subdomains',
    r"fetch\((\d+\.){3}0/\d\d?\)": 'a range of addresses is written with "*", as in "fetch(10.*)"',
}
#: Only a pattern with one of these characters can be among them. Most policies thus compile none.
_SUSPECT = frozenset("/!^$.:{")


def tool_name(name: str) -> str:
    return name.replace("-", "_")


def check_pattern(text: str, *, allow: bool = False) -> None:
    """Raise InputError unless `text` is a pattern; with `allow`, one that an allow rule can have."""
    parse(text, allow=allow)


def parse(text: str, *, allow: bool = False) -> Pattern:
    try:
        pattern = _parse(text)
        if allow and pattern.form == PIPELINE:
            raise InputError("commands are allowed one by one, so write a pattern for each, with no operator")
    except InputError as error:
        raise _bad_pattern(text, error) from None
    return pattern


def why_never_matches(pattern: Pattern) -> str | None:
    """Return what is wrong with a pattern that no call can match, or None if some call can."""
    if pattern.form in ("read", "write") or _SUSPECT.isdisjoint(pattern.text):
        return None
    return next((fix for shape, fix in _NEVER_MATCH.items() if re.fullmatch(shape, pattern.text)), None)


def check_can_match(pattern: Pattern) -> None:
    """Raise InputError if no call can match the pattern."""
    if mistake := why_never_matches(pattern):
        raise _bad_pattern(pattern.text, mistake)


def _bad_pattern(text: object, cause: object) -> InputError:
    return InputError(f'bad pattern "{visible(shorten(str(text), 80))}": {cause}')


@functools.lru_cache(maxsize=20_000)
def cached(text: str) -> Pattern:
    """Parse a pattern once. The patterns of runs, approvals and limits are needed again for each call."""
    return parse(text)


def _parse(text: str) -> Pattern:
    if not isinstance(text, str):
        raise InputError("a pattern is a string")
    if len(text) > MAX_PATTERN:
        raise InputError(f"it is longer than the limit of {MAX_PATTERN:,} characters")
    text = text.strip()
    tool, bracket, rest = text.partition("(")
    tool = tool.strip()
    if not tool:
        raise InputError("it names no tool")
    if not bracket:
        if not tool.isprintable() or any(char in tool for char in " ),?[]|"):
            raise InputError(
                'a tool\'s name has no spaces and only "*" as a wildcard; a command is "shell(...)"'
            )
        return ToolPattern(text, NAME, globs.parse(tool_name(tool)))
    if not rest.endswith(")"):
        raise InputError('it must end with ")"')
    tool, inner = tool.lower(), rest[:-1].strip()
    if tool not in KINDS:
        hint = (
            f'did you mean "{BY_HOST_NAME[tool]}"?' if tool in BY_HOST_NAME else "test arguments with `when`"
        )
        *others, last = KINDS
        raise InputError(f"only {', '.join(others)} and {last} take brackets; {hint}")
    if not inner:
        raise InputError(f'the brackets are empty; write "{tool}" for every such call')
    return KINDS[tool].parse(text, tool, inner)

"""A pattern: `tool`, or a built-in tool with what it acts on, as in `shell(git push *)`."""

from __future__ import annotations

from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._policy import globs, paths, urls, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._policy.places import Place
    from sayso._policy.subjects import Subject

    #: The text, the form (NAME, PIPELINE or a built-in tool), and what the form's own module parsed.
    Pattern = tuple[str, str, Any]

MAX_PATTERN = 4096
BUILT_IN = ("shell", "read", "write", "fetch")
NAME, PIPELINE = "name", "pipeline"
NO, MAYBE, YES = range(3)
HOSTS_NAMES = {"bash": "shell", "edit": "write", "webfetch": "fetch"}
_parsed: dict[str, Pattern] = {}


def tool_name(name: str) -> str:
    return name.replace("-", "_")


def check_pattern(text: str, *, allow: bool = False) -> None:
    """Raise InputError unless `text` is a pattern; with `allow`, one that an allow rule can have."""
    parse(text, allow=allow)


def parse(text: str, *, allow: bool = False) -> Pattern:
    try:
        pattern = _parse(text)
        if allow and pattern[1] == PIPELINE:
            raise InputError("commands are allowed one by one, so write a pattern for each, with no operator")
    except InputError as error:
        raise InputError(f'bad pattern "{visible(shorten(str(text), 80))}": {error}') from None
    return pattern


def cached(text: str) -> Pattern:
    pattern = _parsed.get(text)
    if pattern is None:
        if len(_parsed) > 20_000:
            _parsed.clear()
        pattern = _parsed[text] = parse(text)
    return pattern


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
        return text, NAME, globs.parse(tool_name(tool))
    if not rest.endswith(")"):
        raise InputError('it must end with ")"')
    tool, inner = tool.lower(), rest[:-1].strip()
    if tool not in BUILT_IN:
        hint = f'did you mean "{HOSTS_NAMES[tool]}"?' if tool in HOSTS_NAMES else "test arguments with `when`"
        raise InputError(f"only shell, read, write and fetch take brackets; {hint}")
    if not inner:
        raise InputError(f'the brackets are empty; write "{tool}" for every such call')
    if tool == "shell":
        glob, has_operator = words.parse(inner)
        return text, PIPELINE if has_operator else tool, glob
    return text, tool, urls.parse(inner) if tool == "fetch" else paths.parse(inner)


def specificity(pattern: Pattern) -> int:
    text, form, _ = pattern
    plain = text.replace("\\*", "x").replace("\\?", "x")
    wildcards = plain.count("*") + (plain.count("?") if form in ("read", "write") else 0)
    return len(plain) - wildcards + (0 if wildcards else 1000)


def clue(pattern: Pattern) -> str:
    """A piece of text that is in the `texts` of every place that the pattern fits."""
    return max(paths.index_glob(pattern[2]), key=len) if pattern[1] in ("read", "write") else ""


def built_in(pattern: Pattern) -> str | None:
    """The built-in tool that the pattern names outright."""
    _, form, spec = pattern
    if form == NAME:
        return spec[0] if len(spec) == 1 and spec[0] in BUILT_IN else None
    return "shell" if form == PIPELINE else form


def names_tool(pattern: Pattern, names: tuple[str, ...]) -> bool:
    if pattern[1] == NAME:
        for name in names:
            if globs.fits(pattern[2], name):
                return True
    return False


def covers(pattern: Pattern, subject: Subject, *, anywhere: bool = False) -> bool:
    """Whether the subject surely matches, as an allow rule needs."""
    _, form, spec = pattern
    if form == NAME:
        return names_tool(pattern, subject.names)
    if form != subject.kind:
        return form == PIPELINE and anywhere and touches(pattern, subject) == YES
    if form == "shell":
        return any(globs.fits(spec, text) for text in subject.spellings)
    if form == "fetch":
        return urls.fits(spec, subject.address, False) if subject.address else _every_address(spec)
    place = subject.place
    if place is None or (spec[0] == paths.ANYWHERE and place.folder != "workspace" and not anywhere):
        return False
    return _fits_place(spec, place)


def touches(pattern: Pattern, subject: Subject) -> int:
    """Whether the subject matches in the broad way of ask and deny rules: NO, MAYBE or YES."""
    _, form, spec = pattern
    if form == NAME:
        return YES if names_tool(pattern, subject.names) else NO
    if form == PIPELINE:
        return YES if subject.in_pipeline(spec) else NO
    if form != subject.kind:
        return NO
    if form == "shell":
        if any(globs.fits(spec, text) for text in subject.aliases):
            return YES
        return MAYBE if subject.vague and any(words.may_fit(spec, text) for text in subject.aliases) else NO
    if form == "fetch":
        if subject.address is None:
            return YES if _every_address(spec) else MAYBE
        return YES if urls.fits(spec, subject.address, True) else NO
    place = subject.place
    if subject.mode == "list":
        return NO
    if place is None:
        return MAYBE if paths.is_narrow(spec) or spec[0] in (paths.HOME, paths.WORKSPACE) else YES
    return YES if _fits_place(spec, place) or (place.sweeps and _lies_below(spec, place)) else NO


def _every_address(spec: urls.UrlPattern) -> bool:
    return spec == (None, ("", ""), None, None)


def _fits_place(spec: paths.PathPattern, place: Place) -> bool:
    return any(paths.fits(spec[1], names, place.folded) for names in place.views[spec[0]])


def _lies_below(spec: paths.PathPattern, place: Place) -> bool:
    anchor, segments = spec
    if anchor == paths.ANYWHERE:
        return False
    return anchor in place.engulfs or any(
        paths.lies_below(segments, names[:-1], place.folded) for names in place.views[anchor]
    )

"""`read(...)` and `write(...)` patterns, which follow gitignore.

A parsed pattern is its anchor and its segments. A segment is None for `**`, a literal name, or a tuple
of tokens: `*`, `?`, a literal character in a 1-tuple, or a class as (negated, ranges).
"""

from __future__ import annotations

from sayso._model.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._policy.globs import Glob

    Segment = str | tuple[Any, ...] | None
    PathPattern = tuple[str, tuple[Segment, ...]]

WORKSPACE, ANYWHERE, HOME, ROOT = "workspace", "anywhere", "home", "root"
#: Stands for whatever a folder holds. Only a segment that fits every name fits it.
CHILD = "\0"
_ANY_NAME = ("*",)
_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "digit": "09",
    "lower": "az",
    "upper": "AZ",
    "space": "\t\r  ",
    "xdigit": "09AFaf",
}


def fold(text: str) -> str:
    """A name as a file system that ignores letter case compares it."""
    if text.isascii():
        return text.lower()
    from unicodedata import normalize

    return normalize("NFD", text.casefold())


def parse(text: str) -> PathPattern:
    if text.startswith("!"):
        raise InputError('"!" does not negate here; use `except` in a [[rule]], or "\\!" for the character')
    if text.startswith(("$HOME", "${")):
        raise InputError('variables are not expanded; write "~/" for the home folder')
    if "{" in text and "," in text.partition("{")[2].partition("}")[0] and "\\{" not in text:
        raise InputError("braces are not expanded; write one pattern for each choice")
    if text == "~" or text.startswith("~/"):
        anchor, text = HOME, text[1:]
    elif text.startswith("//"):
        anchor = ROOT
    else:
        anchor = WORKSPACE if text == "." or "/" in text.rstrip("/") or text[0] == "/" else ANYWHERE
    names = [name for name in text.split("/") if name not in ("", ".")]
    if ".." in names:
        raise InputError('".." can\'t be used; start with "//" or "~/", or list the folder in `workspace`')
    segments = [None if name == "**" else _segment(name) for name in names]
    if anchor == ANYWHERE or (anchor == WORKSPACE and text.startswith("**/")):
        anchor, segments = ANYWHERE, [None, *segments]
    # What a pattern matches, it matches with all that lies below, so these endings mean "any child".
    if segments and segments[-1] is None:
        segments[-1] = _ANY_NAME
    elif segments and text.endswith("/"):
        segments.append(_ANY_NAME)
    return anchor, tuple(segments)


def _segment(name: str) -> Segment:
    tokens: list[Any] = []
    at = 0
    while at < len(name):
        char = name[at]
        at += 1
        if char == "\\":
            if at == len(name) or name[at].isalnum():
                raise InputError('separate folders with "/"; a backslash only escapes a special character')
            tokens.append((name[at],))
            at += 1
        elif char == "[":
            token, at = _class(name, at)
            tokens.append(token)
        elif char != "*" or tokens[-1:] != ["*"]:
            tokens.append(char if char in "*?" else (char,))
    if all(map(is_literal, tokens)):
        return "".join([token[0] for token in tokens])
    return tuple(tokens)


def is_literal(token: Any) -> bool:
    return type(token) is tuple and len(token) == 1


def _class(name: str, at: int) -> tuple[tuple[bool, str], int]:
    negated = name[at : at + 1] in ("!", "^")
    at += negated
    ranges = ""
    while at < len(name):
        if name[at] == "]" and ranges:
            return (negated, ranges), at + 1
        if name.startswith("[:", at):
            title = name[at + 2 :].partition(":]")[0]
            if title not in _CLASSES:
                raise InputError(f"the character classes are {', '.join(_CLASSES)}")
            ranges, at = ranges + _CLASSES[title], at + len(title) + 4
            continue
        at += name[at] == "\\" and at + 1 < len(name)
        if name[at + 1 : at + 2] == "-" and name[at + 2 : at + 3] not in ("", "]"):
            if name[at] > name[at + 2]:
                raise InputError(f'the range "{name[at : at + 3]}" runs backwards')
            ranges, at = ranges + name[at] + name[at + 2], at + 3
        else:
            ranges, at = ranges + name[at] * 2, at + 1
    raise InputError('a "[" is not closed; write "\\[" for the character')


def _fits_character(token: Any, char: str, folded: bool) -> bool:
    if token == "?":
        return True
    if len(token) == 1:
        return bool(token[0] == char)
    negated, ranges = token
    chars = (char, char.upper()) if folded else (char,)
    return any(ranges[at] <= c <= ranges[at + 1] for at in range(0, len(ranges), 2) for c in chars) != bool(
        negated
    )


def _fits_name(segment: str | tuple[Any, ...], name: str, folded: bool) -> bool:
    if isinstance(segment, str):
        return (fold(segment) if folded else segment) == name
    if name == CHILD or segment == _ANY_NAME:
        return segment == _ANY_NAME
    if folded:
        segment = tuple(
            part for token in segment for part in (zip(fold(token[0])) if is_literal(token) else (token,))
        )
    token = char = 0
    star = resume = -1
    while char < len(name):
        if token < len(segment) and segment[token] == "*":
            star, resume = token, char
            token += 1
        elif token < len(segment) and _fits_character(segment[token], name[char], folded):
            token, char = token + 1, char + 1
        elif star >= 0:
            resume += 1
            token, char = star + 1, resume
        else:
            return False
    return segment[token:] in ((), _ANY_NAME)


def fits(segments: tuple[Segment, ...], names: tuple[str, ...], folded: bool) -> bool:
    """Whether the pattern matches the path, or a folder that holds it."""
    segment = name = 0
    star = resume = -1
    while segment < len(segments):
        current = segments[segment]
        if current is None:
            star, resume = segment, name
            segment += 1
        elif name == len(names):
            return False
        elif _fits_name(current, names[name], folded):
            segment, name = segment + 1, name + 1
        elif star >= 0:
            resume += 1
            segment, name = star + 1, resume
        else:
            return False
    return True


def lies_below(segments: tuple[Segment, ...], names: tuple[str, ...], folded: bool) -> bool:
    """Whether the pattern spells out a way through the folder `names`."""
    return len(segments) > len(names) and all(
        segment is not None and _fits_name(segment, name, folded)
        for segment, name in zip(segments, names, strict=False)
    )


def literal_start(segments: tuple[Segment, ...]) -> tuple[str, ...]:
    names = []
    for segment in segments:
        if not isinstance(segment, str):
            break
        names.append(segment)
    return tuple(names)


def is_narrow(pattern: PathPattern) -> bool:
    """Whether the pattern names anything, as `**` and `~/**` do not."""
    return any(segment not in (None, _ANY_NAME) for segment in pattern[1])


def index_text(names: tuple[str, ...]) -> str:
    return fold("/" + "/".join(names) + "/")


def index_glob(pattern: PathPattern) -> Glob:
    """A glob that fits the `index_text` of every path that the pattern matches."""
    pieces = ["/"]
    for segment in pattern[1]:
        if segment is None:
            pieces[-1] = pieces[-1].removesuffix("/")
            pieces.append("/")
            continue
        for token in zip(segment) if isinstance(segment, str) else segment:
            if is_literal(token):
                pieces[-1] += token[0]
            else:
                pieces.append("")
        pieces[-1] += "/"
    return (*map(fold, pieces), "")

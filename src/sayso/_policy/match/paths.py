"""`read(...)` and `write(...)` patterns, which follow gitignore."""

from __future__ import annotations

import msgspec

from sayso._analysis.resolve_path import ANYWHERE, CHILD, HOME, ROOT, WORKSPACE, Names, ResolvedPath, fold
from sayso._model.errors import InputError
from sayso._policy.match.globs import WILDCARD, Glob
from sayso._policy.match.pattern import Match, Pattern
from sayso._policy.subjects import Subject


class CharacterClass(msgspec.Struct, frozen=True):
    """`[a-z]` or `[!a-z]`. `ranges` has the first and the last character of each range in turn."""

    negated: bool
    ranges: str


#: `*`, `?`, a literal character in a 1-tuple, or a class.
Token = str | tuple[str] | CharacterClass
#: What lies between two slashes: a literal name, tokens, or None for `**`.
Segment = str | tuple[Token, ...] | None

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


class PathPattern(Pattern, frozen=True):
    """A path's segments, and the folder from which they start: WORKSPACE, ANYWHERE, HOME or ROOT."""

    anchor: str
    segments: tuple[Segment, ...]

    def covers(self, subject: Subject) -> bool:
        # An allow of a bare name such as `*.md` applies only in the workspace.
        outside = subject.resolved is not None and subject.resolved.folder != "workspace"
        return not (self.anchor == ANYWHERE and outside) and self.exempts(subject)

    def exempts(self, subject: Subject) -> bool:
        return subject.kind == self.form and subject.resolved is not None and self._fits(subject.resolved)

    def touches(self, subject: Subject) -> Match:
        path = subject.resolved
        if subject.kind != self.form or subject.mode == "list":
            return Match.NO
        if path is None:
            return Match.MAYBE if self.is_narrow() or self.anchor in (HOME, WORKSPACE) else Match.YES
        return Match.YES if self._fits(path) or (path.sweeps and self._lies_below(path)) else Match.NO

    def _fits(self, path: ResolvedPath) -> bool:
        return any(_fits(self.segments, names, path.folded) for names in path.views[self.anchor])

    def _lies_below(self, path: ResolvedPath) -> bool:
        if self.anchor == ANYWHERE:
            return False
        return self.anchor in path.swept_anchors or any(
            _lies_below(self.segments, names[:-1], path.folded) for names in path.views[self.anchor]
        )

    def is_narrow(self) -> bool:
        return any(segment not in (None, _ANY_NAME) for segment in self.segments)

    def is_folder(self) -> bool:
        """Whether the pattern is for all that lies in a folder, as `src/**` is."""
        return self.segments[-1:] in ((), (_ANY_NAME,))

    def names_a_place(self) -> bool:
        """Whether the pattern ends in a literal name, or is like `certs/*.pem`: some names in one folder."""
        *folders, name = self.segments or (None,)
        in_one_folder = bool(folders) and all(isinstance(folder, str) for folder in folders)
        return isinstance(name, str) or (in_one_folder and name not in (None, _ANY_NAME))

    def literal_start(self) -> Names:
        """Return the names before the first wildcard."""
        names = []
        for segment in self.segments:
            if not isinstance(segment, str):
                break
            names.append(segment)
        return tuple(names)

    def wildcards(self) -> str:
        return "*?"

    def required_text(self) -> str:
        return max(self.index_glob(), key=len)

    def index_glob(self) -> Glob:
        pieces = ["/"]
        for segment in self.segments:
            if segment is None:
                pieces[-1] = pieces[-1].removesuffix("/")
                pieces.append("/")
                continue
            for token in ((segment,),) if isinstance(segment, str) else segment:
                if isinstance(token, tuple):
                    pieces[-1] += token[0]
                else:
                    pieces.append("")
            pieces[-1] += "/"
        return (*map(fold, pieces), "")

    def contains(self, inner: Pattern, *, in_workspace: bool = False) -> bool:
        if not isinstance(inner, PathPattern) or inner.form != self.form:
            return False
        if self.anchor not in (inner.anchor, ANYWHERE) and not (
            in_workspace and (self.anchor, inner.anchor) == (WORKSPACE, ANYWHERE)
        ):
            return False
        tokens = [token for segment in self.segments if isinstance(segment, tuple) for token in segment]
        # Below, one character stands for each wildcard of the inner pattern. Only `*` may take that in.
        if any(token != "*" and _fits_character(token, WILDCARD, False) for token in tokens):
            return False
        # Try each `**` of the inner pattern as no folder, one, and more than this pattern can count.
        for depth in (0, 1, len(self.segments) + 1):
            names: list[str] = []
            for segment in inner.segments:
                if isinstance(segment, tuple):
                    names.append("".join(it[0] if isinstance(it, tuple) else WILDCARD for it in segment))
                else:
                    names += [WILDCARD] * depth if segment is None else [segment]
            if not _fits(self.segments, tuple(names), False):
                return False
        return True


def parse(text: str, kind: str, inner: str) -> Pattern:
    return PathPattern(text, kind, *_anchor_and_segments(inner))


def _anchor_and_segments(text: str) -> tuple[str, tuple[Segment, ...]]:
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
    # A pattern that matches a folder matches all below it, so a final `**` or `/` means "any child".
    if segments and segments[-1] is None:
        segments[-1] = _ANY_NAME
    elif segments and text.endswith("/"):
        segments.append(_ANY_NAME)
    return anchor, tuple(segments)


def _segment(name: str) -> Segment:
    tokens: list[Token] = []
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
    literals = [token[0] for token in tokens if isinstance(token, tuple)]
    return "".join(literals) if len(literals) == len(tokens) else tuple(tokens)


def _class(name: str, at: int) -> tuple[CharacterClass, int]:
    """Parse a character class that starts at `at`, and return it with the position after it."""
    negated = name[at : at + 1] in ("!", "^")
    at += negated
    ranges = ""
    while at < len(name):
        if name[at] == "]" and ranges:
            return CharacterClass(negated, ranges), at + 1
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


def _fits_character(token: Token, char: str, folded: bool) -> bool:
    if not isinstance(token, CharacterClass):
        return token in ("?", (char,))
    ranges, chars = token.ranges, (char, char.upper()) if folded else (char,)
    listed = any(ranges[at] <= c <= ranges[at + 1] for at in range(0, len(ranges), 2) for c in chars)
    return listed != token.negated


def _fits_name(segment: str | tuple[Token, ...], name: str, folded: bool) -> bool:
    if isinstance(segment, str):
        return (fold(segment) if folded else segment) == name
    if name == CHILD or segment == _ANY_NAME:
        return segment == _ANY_NAME
    if folded:
        segment = tuple(
            part
            for token in segment
            for part in (zip(fold(token[0])) if isinstance(token, tuple) else (token,))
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


def _fits(segments: tuple[Segment, ...], names: tuple[str, ...], folded: bool) -> bool:
    """Whether the pattern matches the path, or a folder that contains it."""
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


def _lies_below(segments: tuple[Segment, ...], names: tuple[str, ...], folded: bool) -> bool:
    """Whether the pattern names something below the folder `names`, with no `**` on the way there."""
    return len(segments) > len(names) and all(
        segment is not None and _fits_name(segment, name, folded)
        for segment, name in zip(segments, names, strict=False)
    )

"""Expanding written words into arguments, as far as that can be done without running anything."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from sayso._analysis.shell import catalog, sentinels
from sayso._analysis.shell.arithmetic import is_harmless, may_assign, variable_names
from sayso._analysis.shell.context import PIPE
from sayso._analysis.shell.globs import Paths, braces, glob, trim
from sayso._analysis.shell.sentinels import EDGE, GAP, KEEP, OPEN, TILDE, WIDE_HOLE, has_glob, unmark
from sayso._analysis.shell.state import State
from sayso._analysis.shell.syntax import Arithmetic, Literal, Parameter, Substitution, Word
from sayso._analysis.shell.values import (
    A_TOKEN,
    ANY_TEXT,
    HOLE,
    UNSEEN,
    Content,
    Matched,
    Origin,
    Unknown,
    combine,
    is_name,
    origin_of,
    summary,
    unknown,
)
from sayso._analysis.shell.variables import is_secret, risk

if TYPE_CHECKING:
    # A walk expands words, and expanding a substitution walks its script.
    from sayso._analysis.shell.walk import Walk

_ACTIVE = frozenset("*?[{~")
_LAST_JOB = Origin(Content.TOKEN, processes=("$!",))
_NUMBERS = frozenset(("?", "$", "!", "#", "RANDOM", "SECONDS", "LINENO", "PPID", "UID", "PIPESTATUS"))
#: Variables that the shell itself fills with text from the command line.
_FILLED_BY_SHELL = ("REPLY", "OPTARG", "MAPFILE", "FUNCNAME", "DIRSTACK", "@", "*")
_MAX_VALUE = 1 << 16
_NOT_EXPANDED = Origin(Content.TEXT, (UNSEEN,))


class Expansion:
    """Expands the words of one command in one state.

    `state` is replaced whenever an expansion assigns to a variable. `piped` is what the command can read
    through `<( )`, and `program` is the command's name, whose output a `>( )` would read. `secret` is true
    once a word has expanded a variable that looks like a credential.
    """

    __slots__ = ("_origins", "piped", "program", "secret", "state", "walk")

    def __init__(self, walk: Walk, state: State) -> None:
        self.walk = walk
        self.state = state
        self.piped: list[Origin] = []
        self.secret = False
        self.program = ""
        self._origins: list[Origin] = []

    def words(self, word: Word) -> list[str]:
        """Expand a word into arguments, with braces, `~`, splitting and globs."""
        pieces = word.pieces
        if len(pieces) == 1:
            only = pieces[0]
            if type(only) is Literal and (only.quoted or _ACTIVE.isdisjoint(only.text)):
                return [only.text]
        marked, origin = self._marked(word)
        choices: list[str] | None = [marked]
        if OPEN in marked and (sentinels.COMMA in marked or ".." in marked):
            self.walk.context.spend(min(len(marked), 4096) * 4)
            # Braces come first, so `$a{b,c}` names the variables `ab` and `ac`.
            choices = None if any(type(p) is Parameter and not p.quoted for p in pieces) else braces(marked)
        if choices is None:
            return [unknown(combine([origin, _NOT_EXPANDED]), splits=True, source=word.text)]
        words = []
        for choice in choices:
            for field in self._tilde(choice).replace(EDGE, "").split(GAP):
                if field:
                    words += self._field(field, origin, word)
        self.walk.context.spend(len(words) + len(marked) * len(choices) // 256)
        return words

    def text(self, word: Word) -> str:
        """Expand a word without splitting or globs, as for an assignment's value or a here-document."""
        marked, origin = self._marked(word)
        text = unmark(self._tilde(marked))
        if len(text) > _MAX_VALUE and any(type(piece) is not Literal for piece in word.pieces):
            return unknown(combine([origin, _NOT_EXPANDED]), source=word.text)
        return unknown(origin, text, source=word.text) if HOLE in text else text

    def arithmetic(self, word: Word) -> None:
        self.evaluate(self.text(word), word.text)

    def evaluate(self, expression: str, text: str) -> None:
        """Judge an expanded arithmetic expression. `text` is how the command wrote it."""
        names = variable_names(expression)
        if not is_harmless(expression, map(self.lookup, names)):
            self.walk.context.add_unknown(
                text, self.state.cwd, "it does arithmetic on text, which can run a command"
            )
        if may_assign(expression):
            for name in names:
                self.assign(name, unknown(A_TOKEN), text)

    def assign(self, name: str, value: str, text: str, *, exported: bool = False) -> None:
        """Set a variable, and add an unknown part if it can change what commands run."""
        context = self.walk.context
        if why := risk(context, name, value, exported=exported):
            context.add_unknown(text, self.state.cwd, why)
        context.spend(len(self.state.variables) // 16)
        self.state = self.state.set(name, unknown() if name in self.walk.frozen else value)

    def lookup(self, name: str) -> str:
        """Return a variable's value, which is a hole if the command line didn't set it."""
        variables = self.state.variables
        if name in _NUMBERS and name not in variables:
            return unknown(_LAST_JOB if name == "!" else A_TOKEN)
        if name == "_" or name.startswith("BASH_"):
            return unknown()
        if name in variables:
            value = variables[name]
            if isinstance(value, Unknown) and value.may_be_inherited and is_secret(self.walk.context, name):
                return unknown(combine([value.origin, Origin(Content.INHERITED, secret=True)]))
            return value
        if name == "HOME":
            return self.walk.context.home
        if name == "PWD":
            return self.state.cwd or unknown()
        if name.isdigit():
            return "" if variables.get("#", HOLE).isdigit() and name != "0" else unknown()
        if name in _FILLED_BY_SHELL:
            return unknown()
        return unknown(Origin(Content.INHERITED, secret=is_secret(self.walk.context, name)))

    def _marked(self, word: Word) -> tuple[str, Origin]:
        """Expand a word's pieces into one string with sentinels, and return it with its holes' origin."""
        outer, self._origins = self._origins, []
        texts = []
        for piece in word.pieces:
            if isinstance(piece, Literal):
                texts.append(KEEP + piece.text if piece.quoted else piece.text.translate(sentinels.IN_SOURCE))
            elif isinstance(piece, Parameter):
                values = self._parameter(piece, word)
                texts.append(EDGE + GAP.join([self._value(value, piece.quoted) for value in values]))
            elif isinstance(piece, Substitution):
                texts.append(self._value(self._substitution(piece), piece.quoted))
            elif isinstance(piece, Arithmetic):
                self.arithmetic(piece.expression)
                texts.append(self._value(unknown(A_TOKEN), True))
            else:
                origins = [origin_of(value) for element in piece.elements for value in self.words(element)]
                texts.append(self._value(unknown(combine(origins, Content.TEXT)), False))
        origins, self._origins = self._origins, outer
        return "".join(texts), combine(origins) if origins else ANY_TEXT

    def _value(self, value: str, quoted: bool) -> str:
        """Mark up the result of an expansion, which is split and globbed unless it is quoted."""
        self.walk.context.spend(len(value) // 256)
        if HOLE in value:
            origin = origin_of(value)
            self._origins.append(origin)
            self.secret = self.secret or origin.secret
            quoted = quoted and not getattr(value, "splits", False)
        return KEEP + value if quoted else EDGE + value.translate(sentinels.IN_VALUE)

    def _substitution(self, piece: Substitution) -> str:
        stdin = self.walk.stdin
        if piece.opener == ">(":
            entry = catalog.find(self.walk.context.programs, self.program)
            fetches = entry is not None and entry.kind == "network"
            stdin = Origin(Content.TEXT, download=fetches or self.walk.input().download)
        output = self.walk.capture(piece.body, self.state, stdin)
        if piece.opener in ("<(", ">("):
            self.piped.append(output)
            return PIPE
        return unknown(output) if output.exact is None else output.exact

    def _parameter(self, piece: Parameter, word: Word) -> list[str]:
        """Return the value of `$name` or `${...}`, or several values for `$@` and whole arrays."""
        name, operator = piece.name, piece.operator
        variables = self.state.variables
        index = piece.subscript.text if piece.subscript else None
        if piece.subscript and index not in ("@", "*"):
            self.arithmetic(piece.subscript)
        if piece.prefix == "!" or (operator == "@" and piece.operand and piece.operand.text != "Q"):
            self.walk.context.add_unknown(
                word.text, self.state.cwd, "it expands a variable's value as code or as a name"
            )
        value = self.lookup(name)
        many = name == "@" or index == "@"
        if not operator and not piece.prefix:
            if name == "@" and variables.get("#", HOLE).isdigit():
                return [variables[str(n)] for n in range(1, int(variables["#"]) + 1)]
            if index == "@" and HOLE not in variables.get(name + "[@]", HOLE):
                return variables[name + "[@]"].split(GAP)[1:]
            if index is None and not many:
                return [value]
        operand = ""
        if piece.operand and operator == ":":
            self.arithmetic(piece.operand)
        elif piece.operand:
            operand, origin = self._marked(piece.operand)
            if HOLE in operand or WIDE_HOLE in operand:
                operand = unknown(origin)
        if piece.prefix == "#":
            return [unknown(A_TOKEN)]
        if index is None and not many and not piece.prefix and HOLE not in value:
            if value and operator in ("-", ":-", "=", ":=", "?", ":?"):
                return [value]
            if operator in ("#", "##", "%", "%%") and piece.operand and _is_plain(piece.operand.text):
                self.walk.context.spend(min(len(value), 256))

                if (
                    trimmed := trim(value, operator, piece.operand.text.translate(sentinels.IN_SOURCE))
                ) is not None:
                    return [trimmed]
        origins = [origin_of(operand if HOLE in operand else unmark(self._tilde(operand)))]
        if operator not in ("+", ":+"):
            origins.append(summary(value))
        result = unknown(combine(origins, Content.TEXT if operator else Content.TOKEN), splits=many)
        if operator in ("=", ":="):
            self.assign(name, result, word.text)
        return [result]

    def _tilde(self, marked: str) -> str:
        if TILDE not in marked:
            return marked
        before, _, after = marked.partition(TILDE)
        if before and not (before[-1] == "=" and is_name(before[:-1])):
            return marked
        user, slash, rest = after.partition("/")
        if KEEP in user or EDGE in user:
            return marked
        if user in ("", "+", "-"):
            folder = self.lookup({"": "HOME", "+": "PWD", "-": "OLDPWD"}[user])
        else:
            folder = os.path.expanduser("~" + user) if user.isascii() and HOLE not in user else HOLE
        return before + KEEP + (HOLE if folder.startswith("~") else folder) + slash + rest

    def _field(self, field: str, origin: Origin, word: Word) -> list[str]:
        """Expand the globs in one word that splitting has produced."""
        text = unmark(field)
        if HOLE in text:
            return [unknown(origin, text, splits=WIDE_HOLE in field or has_glob(field), source=word.text)]
        if not has_glob(field):
            return [text]
        context = self.walk.context
        cwd = "/" if text.startswith("/") else self.state.cwd
        linked = any(copy.is_link for copy in context.copies)
        paths, complete = (
            Paths([], False) if cwd is None or linked else glob(field.replace(KEEP, ""), cwd, context)
        )
        words: list[str] = []
        for path in paths or ([text] if complete else []):
            match = Matched(path)
            match.pattern = text
            words.append(match)
        if not complete:
            marks = (sentinels.ANY, sentinels.ONE, sentinels.BRACKET)
            start = min(field.find(mark) for mark in marks if mark in field)
            folder = unmark(field[: field.rfind("/", 0, start) + 1])
            # With no folder in front, the name of a file may be taken for a flag.
            rest = Origin(Content.NAMES if folder else Content.TEXT, (UNSEEN,))
            words.append(unknown(rest, folder + HOLE, splits=True, source=text))
        return words


def _is_plain(pattern: str) -> bool:
    return all(char.isalnum() or char in "*?./_-:," for char in pattern)

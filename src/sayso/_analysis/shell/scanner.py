"""The parser's cursor: blanks, comments, line ends, here-documents' bodies and the nesting limit.

The parser is four layers of one object, each reading what the one below can't:

    Scanner -> WordScanner -> CommandScanner -> Parser

It reads forwards once and never backtracks. Where bash tries one reading and falls back on another,
or reads a text differently when it parses and when it expands, the parser refuses.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from sayso._analysis.shell.syntax import MAX_DEPTH, Literal, Piece, Redirect, Script, Unparsed, Word

#: Appended to the text, so that looking ahead needs no bounds check. The text itself never contains it.
END = "\0"
#: What ends an unquoted word.
BREAKS = " \t\n;&|()<>" + END
RESERVED = frozenset(
    {"!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for"}
    | {"function", "if", "in", "select", "then", "time", "until", "while"}
)


def stop_table(characters: str) -> bytes:
    """Build a table for `Scanner.stops` that marks these characters."""
    table = bytearray(b"\1" * 256)
    for character in characters:
        table[ord(character)] = 0
    return bytes(table)


_WORD_STOPS = stop_table(BREAKS + "'\"\\$`")


class PendingDocument(NamedTuple):
    """A here-document whose body starts on the next line. `quoted` says whether its delimiter is."""

    redirect: Redirect
    delimiter: str
    quoted: bool


class Scanner:
    """The bottom layer of the parser: the text, and the position `at` in it."""

    def __init__(self, text: str, depth: int) -> None:
        self.text = text + END + END + END
        self.at = 0
        self.depth = depth
        self.word_stops = self.stops(_WORD_STOPS)
        self.quote_stops = b""
        self.pending: list[PendingDocument] = []
        # Whether a here-document is pending outside the substitution that is being read.
        self.pending_outside = False
        # Whether the cursor is inside `$( )`, `<( )` or `>( )`.
        self.in_substitution = False
        # Whether that substitution has had a here-document. Bash 5.2 runs a substitution by printing it
        # and reading it again, and after a here-document it drops separators: `a; b` runs as `a b`.
        self.after_document = False

    def script(self) -> Script:
        """Read statements up to the first thing that can't start one."""
        raise NotImplementedError

    def expanded_document(self) -> Sequence[Piece]:
        """Read the whole text as the body of a here-document whose delimiter is unquoted."""
        raise NotImplementedError

    def stops(self, table: bytes) -> bytes:
        """Map the text to one byte per character, 0 where the table marks it, so `find` can skip the rest."""
        return self.text.encode("ascii", "replace").translate(table)

    def unsupported(self, what: str) -> Unparsed:
        return Unparsed(f"{what} is not supported")

    def unclosed(self, what: str) -> Unparsed:
        return Unparsed(f"{what} is never closed")

    def unexpected(self, wanted: str = "") -> Unparsed:
        character = self.text[self.at]
        if character == END:
            found = "end of the command"
        elif character == "\n":
            found = "end of the line"
        else:
            found = repr(self.bare_word()[:40] or character)
        return Unparsed(f"unexpected {found}" + (f"; expected {wanted}" if wanted else ""))

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Unparsed(f"the command is nested more than {MAX_DEPTH} deep")

    def inner(self, text: str) -> Self:
        """Make a parser for text that bash unescapes first and parses afterwards."""
        return type(self)(text, self.depth)

    def bare_word(self) -> str:
        """Peek at the word at the cursor. Return "" if it has quotes or expansions."""
        text = self.text
        end = self.word_stops.find(0, self.at)
        after = text[end]
        if after not in BREAKS or (after in "<>" and text[end + 1] == "("):
            return ""
        return text[self.at : end]

    def take(self, keyword: str) -> bool:
        if self.bare_word() != keyword:
            return False
        self.at += len(keyword)
        return True

    def expect(self, keyword: str) -> None:
        if not self.take(keyword):
            raise self.unexpected(repr(keyword))

    def skip_blanks(self) -> str:
        """Pass blanks, line continuations and a comment, and return the next character."""
        text = self.text
        at = self.at
        while True:
            character = text[at]
            if character in " \t":
                at += 1
            elif character == "\\" and text[at + 1] == "\n":
                if text[at - 1] in "&(<" and text[at + 2] in ">(-\\":
                    raise self.unsupported("a line continuation inside an operator")
                at += 2
            elif character == "#":
                at = self.line_end(at)
            else:
                self.at = at
                return character

    def skip_lines(self) -> str:
        """Like `skip_blanks`, but also pass line ends and the here-documents that follow them."""
        while (character := self.skip_blanks()) == "\n":
            self.at += 1
            if self.pending_outside:
                raise self.unsupported("a substitution of several lines before a here-document's body")
            if self.pending:
                for redirect, delimiter, quoted in self.pending:
                    redirect.body = self._document(delimiter, quoted, redirect.operator == "<<-")
                self.pending = []
        return character

    def whole_script(self) -> Script:
        script = self.script()
        if self.text[self.at] != END:
            raise self.unexpected()
        if self.pending:
            raise self.unclosed(f"the here-document {self.pending[0].delimiter[:40]!r}")
        return script

    def plain_run(self, pieces: list[Piece], stops: str, quoted: bool) -> str:
        """Read a literal up to one of the stops, and return that stop."""
        text = self.text
        start = at = self.at
        while text[at] not in stops:
            at += 1
        if at > start:
            pieces.append(Literal(text[start:at], quoted))
        self.at = at
        return text[at]

    def single_quoted(self) -> str:
        start = self.at + 1
        end = self.text.find("'", start)
        if end < 0:
            raise self.unclosed("a single quote")
        self.at = end + 1
        return self.text[start:end]

    def escaped_until(self, closer: str, what: str) -> str:
        """Read the text before the first closer that no backslash escapes."""
        text = self.text
        start = at = self.at
        while (end := text.find(closer, at)) >= 0:
            if (end - at - len(text[at:end].rstrip("\\"))) % 2 == 0:
                self.at = end + 1
                return text[start:end]
            at = end + 1
        raise self.unclosed(what)

    def line_end(self, at: int) -> int:
        end = self.text.find("\n", at)
        return end if end >= 0 else self.text.find(END, at)

    def _document(self, delimiter: str, quoted: bool, strip_tabs: bool) -> Word:
        """Read a here-document's body, up to and including the line of its delimiter."""
        text = self.text
        start = self.at
        end, after = self._delimiter_line(delimiter, strip_tabs)
        self.at = after + (text[after] == "\n")
        source = body = text[start:end]
        if not quoted and "\\\n" in body:
            body = body.replace("\\\\", END).replace("\\\n", "").replace(END, "\\\\")
            # Bash joins the lines first, which can make a delimiter or hide the one that was found.
            if not body.endswith("\n") or self._ends_in_continuation(source) or delimiter in body:
                raise self.unsupported("a line continuation that may move a here-document's end")
        if strip_tabs and "\t" in body:
            body = "\n".join([line.lstrip("\t") for line in body.split("\n")])
        if quoted or not ("$" in body or "`" in body or "\\" in body):
            return Word(source, [Literal(body, True)])
        return Word(source, self.inner(body).expanded_document())

    @staticmethod
    def _ends_in_continuation(lines: str) -> bool:
        return (len(lines) - 1 - len(lines[:-1].rstrip("\\"))) % 2 == 1

    def _delimiter_line(self, delimiter: str, strip_tabs: bool) -> tuple[int, int]:
        """Return the start and the end of the line that ends a here-document."""
        text = self.text
        at = self.at
        while (found := text.find(delimiter, at)) >= 0:
            start = text.rfind("\n", at - 1, found) + 1
            at = self.line_end(found)
            if start == found or (strip_tabs and not text[start:found].strip("\t")):
                if at == found + len(delimiter):
                    return start, at
                # Some versions of bash end the document at `EOF)`, and others read on.
                if self.in_substitution and text.find(")", found, at) >= 0:
                    raise self.unsupported("a ')' on the line of a here-document's delimiter")
            at += 1
        raise self.unclosed(f"the here-document {delimiter[:40]!r}")

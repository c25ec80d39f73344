"""Parsing the commands that contain no other commands: simple commands, redirections and `[[ ]]`."""

from __future__ import annotations

from sayso._analysis.shell.scanner import BREAKS, END, RESERVED, PendingDocument
from sayso._analysis.shell.syntax import (
    Array,
    Assignment,
    Check,
    Conditional,
    Declaration,
    Literal,
    Piece,
    Redirect,
    Simple,
    Substitution,
    Word,
)
from sayso._analysis.shell.values import is_name
from sayso._analysis.shell.word_scanner import WordScanner

_DECLARING = frozenset({"declare", "export", "local", "readonly", "typeset"})
_REDIRECTIONS = frozenset({"<", ">", ">>", ">|", "<>", "<&", ">&", "&>", "&>>", "<<", "<<-", "<<<"})
_UNARY_LETTERS = "abcdefghknoprstuvwxzGLNORS"
_BINARY = frozenset({"=", "==", "!=", "=~", "-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-nt", "-ot", "-ef"})


class CommandScanner(WordScanner):
    """The layer of the parser that puts words together into commands."""

    def required_word(self) -> Word:
        self.skip_blanks()
        word = self.word()
        if not word.pieces:
            raise self.unexpected("a word")
        return word

    def simple(self) -> Simple:
        text = self.text
        find = self.word_stops.find
        start = last = at = self.at
        assignments: list[Assignment] = []
        words: list[Word] = []
        redirects: list[Redirect] = []
        # Whether a word may be an assignment: before the program, and after `export` and the like.
        assigning = True
        while True:
            character = text[at]
            if character == " ":
                at += 1
                continue
            if character in "\n;|()\0" or (character == "&" and text[at + 1] != ">"):
                break
            end = find(0, at)
            bare = text[at:end]
            if bare and character != "#" and text[end] in " \n;|&)\0":
                if not assigning:
                    words.append(Word(bare, [Literal(bare, False)]))
                    last = at = end
                    continue
                if not words and "=" not in bare and "[" not in bare:
                    words.append(Word(bare, [Literal(bare, False)]))
                    assigning = bare in _DECLARING
                    last = at = end
                    continue
            self.at = at
            if character in "\t#" or (character == "\\" and text[at + 1] == "\n"):
                self.skip_blanks()
                at = self.at
                continue
            if text[end] in "<>&" and (redirect := self.redirect()):
                redirects.append(redirect)
            elif assigning and (assignment := self._assignment(bare, not redirects)):
                if words:
                    words.append(self._declaration(assignment))
                else:
                    assignments.append(assignment)
            else:
                word = self.word()
                if assigning and "\\\n" in word.text and ("=" in word.text or "[" in word.text):
                    raise self.unsupported("a line continuation in what may be an assignment")
                if not words:
                    assigning = word.text.replace("\\\n", "") in _DECLARING
                words.append(word)
            last = at = self.at
        self.at = at
        if last == start:
            raise self.unexpected("a command")
        # When bash prints a substitution to read it again, it moves the redirections to the end.
        if redirects and words and not assignments and words[0].text in RESERVED and self.in_substitution:
            raise self.unsupported("a keyword as a redirected program in a substitution")
        return Simple(assignments, words, text=text[start:last], redirects=redirects)

    def _assignment(self, bare: str, may_be_array: bool) -> Assignment | None:
        """Read an assignment, if one is at the cursor. `bare` is the unquoted text that starts there."""
        text = self.text
        start = self.at
        name = bare.partition("=")[0].partition("[")[0].removesuffix("+")
        at = start + len(name)
        if not is_name(name) or not text.startswith(("=", "+=", "["), at):
            return None
        subscript = None
        if text[at] == "[":
            self.at = at
            subscript = self._unbroken_subscript()
            at = self.at
        append = text[at] == "+"
        at += append
        if text[at] != "=":
            raise self.unsupported("a subscript without an assignment")
        self.at = at + 1
        value = self._array() if text[at + 1] == "(" and may_be_array and not subscript else self.word()
        return Assignment(text[start : self.at], name, subscript, append, value)

    def _unbroken_subscript(self) -> Word:
        """Read a subscript, and refuse one with a blank: whether that ends the word depends on context."""
        subscript = self.subscript()
        for piece in subscript.pieces:
            if isinstance(piece, Literal) and not piece.quoted and any(c in BREAKS for c in piece.text):
                raise self.unsupported("a blank or bracket in an assignment's subscript")
        return subscript

    @staticmethod
    def _declaration(assignment: Assignment) -> Declaration:
        sign = "+=" if assignment.append else "="
        head: list[Piece]
        if assignment.subscript:
            inside = assignment.subscript.pieces
            head = [Literal(assignment.name + "[", False), *inside, Literal("]" + sign, False)]
        else:
            head = [Literal(assignment.name + sign, False)]
        return Declaration(assignment.text, [*head, *assignment.value.pieces], assignment)

    def _array(self) -> Word:
        text = self.text
        start = self.at
        self.at += 1
        elements = []
        while (character := self.skip_blanks()) != ")":
            if character == "\n":
                if self.pending:
                    raise self.unsupported("an array of several lines before a here-document's body")
                self.skip_lines()
            elif character == "[":
                at = self.at
                key = self._unbroken_subscript().pieces
                pieces = [Literal("[", False), *key, Literal("]", False), *self.word().pieces]
                elements.append(Word(text[at : self.at], pieces))
            else:
                elements.append(self.required_word())
        self.at += 1
        if text[self.at] not in " \t\n;&|)" + END:
            raise self.unsupported("text joined to the end of an array")
        source = text[start : self.at]
        # Bash 5.2 doesn't honour these escapes while it looks for the substitution's end.
        if self.in_substitution and "\\" in source:
            raise self.unsupported("a backslash in an array in a substitution")
        return Word(source, [Array(elements)])

    def redirect(self) -> Redirect | None:
        """Read a redirection, if one is at the cursor."""
        text = self.text
        at = self.word_stops.find(0, self.at)
        fd = text[self.at : at]
        if text[at] == "&":
            if fd or text[at + 1] != ">":
                return None
        elif text[at] not in "<>" or text[at + 1] == "(" or (fd and not self._is_descriptor(fd)):
            return None
        operator = text[at : at + 3]
        while operator not in _REDIRECTIONS:
            operator = operator[:-1]
        self.at = at + len(operator)
        target = self.required_word()
        redirect = Redirect(fd, operator, target)
        if operator in ("<&", ">&"):
            self._check_duplicate(target)
        elif text[self.at] in "<>" and self._is_descriptor(target.text):
            raise self.unexpected("a file name")
        if operator in ("<<", "<<-"):
            self.pending.append(PendingDocument(redirect, *self._delimiter(target)))
            self.after_document = self.in_substitution
        return redirect

    def _is_descriptor(self, bare: str) -> bool:
        if bare.isdigit() and bare.isascii():
            if len(bare) > 9:
                raise self.unsupported("a file descriptor this large")
            return True
        if bare[0] == "{" and bare[-1] == "}":
            if not is_name(bare[1:-1]):
                raise self.unsupported("this form of {name} before a redirection")
            return True
        return False

    def _check_duplicate(self, target: Word) -> None:
        """Refuse an unusual target of `>&`. Bash expands a non-number twice, and splits `>&-x` in two."""
        if target.text.isdigit() or target.text == "-":
            return
        for piece in target.pieces:
            if not isinstance(piece, Literal) or not all(c.isalnum() or c in "/._-" for c in piece.text):
                raise self.unsupported("anything but a number or a plain file name after >& or <&")
        if target.text[0] == "-":
            raise self.unsupported("text joined to >&- or <&-")

    def _delimiter(self, target: Word) -> tuple[str, bool]:
        """Return a here-document's delimiter, and whether any of it is quoted."""
        literals = [piece for piece in target.pieces if isinstance(piece, Literal)]
        delimiter = "".join([literal.text for literal in literals])
        odd = "$" in target.text or "\n" in target.text or "\t" in delimiter or "\\" in delimiter
        if odd or not delimiter or len(literals) < len(target.pieces):
            raise self.unsupported("this here-document delimiter")
        return delimiter, any(literal.quoted for literal in literals)

    def conditional(self) -> Conditional:
        """Read what follows `[[`."""
        checks: list[Check] = []
        self._checks(checks)
        self.expect("]]")
        return Conditional(checks)

    def _checks(self, checks: list[Check]) -> None:
        text = self.text
        while True:
            character = self.skip_lines()
            if character == "!" and text[self.at + 1] != "(" and self.take("!"):
                continue
            if character == "(":
                self.at += 1
                self.descend()
                self._checks(checks)
                if text[self.at] != ")":
                    raise self.unexpected("')'")
                self.at += 1
                self.depth -= 1
            else:
                checks.append(self._check())
            self.skip_blanks()
            if not text.startswith(("&&", "||"), self.at):
                return
            self.at += 2

    def _check(self) -> Check:
        text = self.text
        left = self._operand_of_check()
        if len(left.text) == 2 and left.text[0] == "-" and left.text[1] in _UNARY_LETTERS:
            return Check(left.text, [self._operand_of_check()])
        character = self.skip_blanks()
        operator = character if character in "<>" and text[self.at + 1] not in "(<>&|" else self.bare_word()
        if operator not in _BINARY and operator not in ("<", ">"):
            return Check("-n", [left])
        self.at += len(operator)
        return Check(operator, [left, self._regex() if operator == "=~" else self._operand_of_check()])

    def _operand_of_check(self) -> Word:
        self.skip_blanks()
        if self.bare_word() == "]]":
            raise self.unexpected("a word")
        word = self.required_word()
        if self.text[self.at] in "<>" and self._is_descriptor(word.text):
            raise self.unexpected()
        if "\\\n" in word.text:
            raise self.unsupported("a line continuation inside a word of [[ ]]")
        return word

    def _regex(self) -> Word:
        """Read the word after `=~`, which also takes in `|`, and whatever stands in brackets."""
        text = self.text
        self.skip_blanks()
        start = self.at
        pieces: list[Piece] = []
        brackets = 0
        while True:
            part = self.word()
            if brackets and ("${" in part.text or any(isinstance(p, Substitution) for p in part.pieces)):
                raise self.unsupported("a substitution in a regular expression's brackets")
            pieces += part.pieces
            character = text[self.at]
            if character in "\n" + END or (not brackets and character not in "(|"):
                break
            brackets += (character == "(") - (character == ")")
            pieces.append(Literal(character, False))
            self.at += 1
        source = text[start : self.at]
        if brackets or source in ("", "]]") or "\\\n" in source:
            raise self.unexpected("a regular expression")
        return Word(source, pieces)

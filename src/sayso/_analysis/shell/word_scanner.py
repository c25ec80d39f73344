"""Parsing words: quotes, and every expansion that a word can contain."""

from __future__ import annotations

from collections.abc import Sequence

from sayso._analysis.shell import ansi_c
from sayso._analysis.shell.scanner import BREAKS, END, RESERVED, Scanner, stop_table
from sayso._analysis.shell.syntax import Arithmetic, Literal, Parameter, Piece, Substitution, Word
from sayso._analysis.shell.values import is_name

_QUOTE_STOPS = stop_table('"\\$`' + END)
_DIGITS = "0123456789"
_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" + _DIGITS)
_SPECIAL_NAMES = "@*#?-$!"
_VALUE_OPERATORS = frozenset({":-", "-", ":=", "=", ":?", "?", ":+", "+"})
_PATTERN_OPERATORS = frozenset({"#", "##", "%", "%%", "/", "//", "/#", "/%", "^", "^^", ",", ",,"})
_OPERATORS = _VALUE_OPERATORS | _PATTERN_OPERATORS | {":", "@", "*"}
#: What would mean something if bash ignored the quotes around it, as it does in parts of `${ }` and `[ ]`.
_ACTIVE = frozenset("$`\\\"'{}[]")


class WordScanner(Scanner):
    """The layer of the parser that reads words."""

    def word(self) -> Word:
        """Read up to the next unquoted break. The word has no pieces if the cursor is at one."""
        text = self.text
        find = self.word_stops.find
        start = at = self.at
        pieces: list[Piece] = []
        continued = open_ended = splits = False
        while True:
            end = find(0, at)
            if end > at:
                pieces.append(Literal(text[at:end], False))
            character = text[end]
            self.at = end
            if character in BREAKS:
                if character not in "<>" or text[end + 1] != "(":
                    break
                pieces.append(self._substitution(character + "(", False))
            elif character == '"':
                self._double_quoted(pieces)
            elif character == "'":
                pieces.append(Literal(self.single_quoted(), True))
            elif character == "\\":
                escaped = text[end + 1]
                if escaped == END:
                    raise self.unsupported("a backslash at the end of the command")
                if escaped == "\n":
                    continued = True
                else:
                    pieces.append(Literal(escaped, True))
                self.at = end + 2
            elif character == "`":
                pieces.append(self._backticks(False, False))
                splits = True
            elif text[end + 1] == "'":
                pieces.append(Literal(self._ansi_c_quoted(), True))
            elif text[end + 1] == '"':
                raise self.unsupported('$"..", whose text comes from a message catalogue,')
            else:
                piece = self._dollar(False)
                if splits and isinstance(piece, Literal):
                    raise self.unsupported("a lone '$' after an expansion, which stops bash splitting it,")
                pieces.append(piece)
                splits = not isinstance(piece, Literal)
                open_ended = open_ended or (text[self.at] in "{,}" and text[end + 1] not in "{(")
            at = self.at
        source = text[start:end]
        if continued and (character in "<>(" or source.replace("\\\n", "") in RESERVED):
            raise self.unsupported("a line continuation inside a keyword or an operator")
        if "{" in source:
            self._check_braces(pieces, open_ended)
        return Word(source, pieces)

    def _check_braces(self, pieces: Sequence[Piece], open_ended: bool) -> None:
        """Refuse braces that could spell a new expansion, as bash expands them before anything else."""
        bare = "".join([piece.text for piece in pieces if isinstance(piece, Literal) and not piece.quoted])
        if open_ended and "{" in bare and ("," in bare or ".." in bare):
            raise self.unsupported("a brace expansion that joins text to a '$'")
        # A backslash and a backtick lie between Z and a.
        for rest in bare.split("{")[1:] if ".." in bare else ():
            if rest[1:3] == ".." and rest[0].isalpha() and rest[0].isupper() != rest[3:4].isupper():
                raise self.unsupported("a brace range across letter cases")

    def _ansi_c_quoted(self) -> str:
        self.at += 2
        return ansi_c.decode(self.escaped_until("'", "a $' quote"))

    def _double_quoted(self, pieces: list[Piece]) -> None:
        self.at += 1
        self._quoted_text(pieces, '"')
        self.at += 1

    def expanded_document(self) -> Sequence[Piece]:
        pieces: list[Piece] = []
        self._quoted_text(pieces, END)
        return pieces

    def _quoted_text(self, pieces: list[Piece], closer: str) -> None:
        text = self.text
        if not self.quote_stops:
            self.quote_stops = self.stops(_QUOTE_STOPS)
        find = self.quote_stops.find
        count = len(pieces)
        run: list[str] = []
        at = self.at
        while True:
            end = find(0, at)
            if end > at:
                run.append(text[at:end])
            character = text[end]
            if character == closer:
                break
            if character == "\\":
                escaped = text[end + 1]
                if escaped == END:
                    raise self.unclosed("a double quote")
                if escaped != "\n":
                    run.append(escaped if escaped in "$`\\" or escaped == closer else "\\" + escaped)
                at = end + 2
            elif character == '"':
                run.append(character)
                at = end + 1
            elif character == END:
                raise self.unclosed("a double quote")
            else:
                if run:
                    pieces.append(Literal("".join(run), True))
                    run = []
                self.at = end
                pieces.append(
                    self._dollar(True) if character == "$" else self._backticks(True, closer != END)
                )
                at = self.at
        if run or len(pieces) == count:
            pieces.append(Literal("".join(run), True))
        self.at = end

    def _dollar(self, quoted: bool, quotes_unsure: bool = False) -> Piece:
        """Read what starts with `$`.

        `quotes_unsure` is for a place where bash doesn't honour all quotes, though it isn't itself quoted.
        """
        text = self.text
        start = self.at + 1
        character = text[start]
        if character == "(":
            if text[start + 1] != "(":
                return self._substitution("$(", quoted)
            self.at = start
            return Arithmetic(self.arithmetic(), quoted)
        if character == "{":
            return self._braced_parameter(quoted, quoted or quotes_unsure)
        if character == "[":
            raise self.unsupported("$[ ]")
        if character in _SPECIAL_NAMES or character in _DIGITS:
            self.at = start + 1
            if character == "$" and text[self.at] in "({['\\":
                # Bash's passes disagree on which `$` the next character belongs to.
                raise self.unsupported(f"$${text[self.at]}")
            return Parameter(character, quoted)
        self.at = end = self._name_end(start)
        if text.startswith("\\\n", end) and text[end + 2] not in " \t\n":
            raise self.unsupported("a line continuation inside an expansion")
        return Parameter(text[start:end], quoted) if end > start else Literal("$", quoted)

    def _name_end(self, at: int) -> int:
        text = self.text
        while text[at] in _NAME_CHARACTERS:
            at += 1
        return at

    def _substitution(self, opener: str, quoted: bool) -> Substitution:
        self.at += 2
        if self.text[self.at] == "(":
            raise self.unsupported(f"{opener}(")
        self.descend()
        outside = self.pending, self.pending_outside, self.in_substitution, self.after_document
        self.pending_outside = self.pending_outside or bool(self.pending)
        self.pending, self.in_substitution, self.after_document = [], True, False
        body = self.script()
        if self.text[self.at] != ")":
            raise self.unexpected("')'")
        if self.pending:
            raise self.unsupported("a here-document whose body is outside its substitution")
        self.pending, self.pending_outside, self.in_substitution, self.after_document = outside
        self.at += 1
        self.depth -= 1
        return Substitution(opener, body, quoted)

    def _backticks(self, quoted: bool, in_double_quotes: bool) -> Substitution:
        self.at += 1
        source = self.escaped_until("`", "a backtick")
        if "\\" in source:
            source = source.replace("\\\\", END).replace("\\\n", "").replace("\\`", "`").replace("\\$", "$")
            if in_double_quotes:
                source = source.replace('\\"', '"')
            source = source.replace(END, "\\")
        inner = self.inner(source)
        inner.descend()
        return Substitution("`", inner.whole_script(), quoted)

    def _braced_parameter(self, quoted: bool, quotes_unsure: bool) -> Parameter:
        text = self.text
        at = self.at + 2
        prefix = ""
        if text[at] in "#!" and text[at + 1] != "}":
            prefix = text[at]
            at += 1
        end = at + 1 if text[at] in _SPECIAL_NAMES else self._name_end(at)
        name = text[at:end]
        special = len(name) == 1 and name in _SPECIAL_NAMES
        # After a prefix, `${#-x}` and the like have two readings.
        if not (is_name(name) or name.isdigit() or (special and (not prefix or text[end] == "}"))):
            raise self.unsupported("this form of ${ }")
        self.descend()
        self.at = end
        parameter = Parameter(name, quoted, prefix)
        if text[end] == "[" and is_name(name):
            parameter.subscript = self.subscript()
        at = self.at
        if text[at] != "}":
            operator = text[at : at + 2] if text[at : at + 2] in _OPERATORS else text[at]
            if operator not in _OPERATORS or prefix == "#":
                raise self.unsupported("this form of ${ }")
            self.at += len(operator)
            parameter.operator = operator
            parameter.operand = operand = self._operand(operator, quoted, quotes_unsure or operator == ":")
            listing = prefix == "!" and operator in ("@", "*") and not operand.text
            if operator == "@" and not listing and not (len(operand.text) == 1 and operand.text.isalpha()):
                raise self.unsupported("this form of ${ @}")
            if operator == "*" and not listing:
                raise self.unsupported("this form of ${ *}")
        self.at += 1
        self.depth -= 1
        return parameter

    def _operand(self, operator: str, in_quotes: bool, quotes_unsure: bool) -> Word:
        """Read what follows the operator in `${ }`."""
        text = self.text
        start = self.at
        # A pattern's characters stay special inside double quotes, and a value's don't.
        quoted = in_quotes and operator in _VALUE_OPERATORS
        pieces: list[Piece] = []
        while True:
            character = self.plain_run(pieces, "}$`\\\"'<>" + END, quoted)
            following = text[self.at + 1]
            if character == "}":
                return Word(text[start : self.at], pieces)
            if character == END or following == END:
                raise self.unclosed("a ${")
            if operator == ":" and (character in "\\'" or (character == "$" and following == "'")):
                raise self.unsupported("quoting in a substring's offset or length")
            if character in "<>":
                if following in "(\\":
                    raise self.unsupported("a process substitution inside ${ }")
                pieces.append(Literal(character, quoted))
                self.at += 1
            elif character == "\\":
                if following == "\n":
                    raise self.unsupported("a line continuation inside ${ }")
                kept = quoted and following not in '$`\\"}'
                pieces.append(Literal("\\" + following if kept else following, True))
                self.at += 2
            elif character == "'":
                content = self._inert(self.single_quoted()) if quotes_unsure else self.single_quoted()
                pieces.append(Literal(f"'{content}'" if quoted else content, True))
            elif character == "$" and following == "'":
                # Under double quotes, however far out, bash decodes this and then reads it as unquoted.
                content = self._ansi_c_quoted()
                if operator in _VALUE_OPERATORS or not all(c.isalnum() or c <= " " for c in content):
                    raise self.unsupported("this $'..' inside ${ }")
                pieces.append(Literal(content, True))
            elif character == '"' and not quotes_unsure:
                self._double_quoted(pieces)
            elif character == "$" and following in "}/":
                pieces.append(self._dollar(quoted))
            else:
                self._nested(pieces, quoted or operator == ":", quotes_unsure)

    def _inert(self, content: str) -> str:
        """Return quoted text, or refuse it if its meaning would change were bash to ignore the quotes."""
        if not _ACTIVE.isdisjoint(content):
            raise self.unsupported("quoting that bash may ignore inside ${ }, [ ] or (( ))")
        return content

    def _nested(self, pieces: list[Piece], quoted: bool = True, quotes_unsure: bool = True) -> None:
        """Read an expansion or double quotes, where bash may strip the quotes before it expands."""
        text = self.text
        start = self.at
        count = len(pieces)
        if text[start] == '"':
            self._double_quoted(pieces)
        else:
            pieces.append(
                self._dollar(quoted, quotes_unsure) if text[start] == "$" else self._backticks(quoted, False)
            )
        for piece in pieces[count:]:
            if isinstance(piece, Literal):
                self._inert(piece.text)
        source = text[start : self.at]
        if not quotes_unsure:
            return
        if "\\" in source and ("`" in source or source[0] == '"'):
            raise self.unsupported("a backslash in quotes that are nested in ${ }, [ ] or (( ))")
        if isinstance(pieces[-1], Parameter) and source.rstrip('"')[-1] != "}":
            following = text[self.at]
            if following == '"' or (source[0] == '"' and following in _NAME_CHARACTERS):
                raise self.unsupported("a nested quote that ends a variable's name")

    def subscript(self) -> Word:
        """Read `[ ]`, and return what is inside."""
        text = self.text
        start = self.at = self.at + 1
        pieces: list[Piece] = []
        brackets = 0
        while True:
            character = self.plain_run(pieces, "[]$`\"'\\{}<>;&|#\n" + END, False)
            if character == "]" and not brackets:
                break
            if character in "[]":
                brackets += 1 if character == "[" else -1
                pieces.append(Literal(character, False))
                self.at += 1
            elif character == "'":
                pieces.append(Literal(self._inert(self.single_quoted()), True))
            elif character in '$`"':
                self._nested(pieces)
            else:
                raise self.unexpected("']'")
        if not pieces:
            raise self.unsupported("an empty subscript")
        self.at += 1
        return Word(text[start : self.at - 1], pieces)

    def arithmetic(self) -> Word:
        """Read `(( ))`, and return what is inside."""
        text = self.text
        start = self.at = self.at + 2
        self.descend()
        pieces: list[Piece] = []
        brackets = 0
        while True:
            character = self.plain_run(pieces, "()$`\"'\\#" + END, False)
            at = self.at
            if character == ")" and not brackets:
                break
            if character in "()" or (character == "#" and text[at - 1] in _NAME_CHARACTERS):
                brackets += (character == "(") - (character == ")")
                pieces.append(Literal(character, False))
                self.at += 1
            elif character in '$`"':
                self._nested(pieces)
                self._check_brackets(text[at : self.at])
            else:
                raise self.unexpected("'))'")
        if text[at + 1] != ")":
            raise self.unsupported("a subshell that starts with '((' rather than '( ('")
        self.at = at + 2
        self.depth -= 1
        return Word(text[start:at], pieces)

    def _check_brackets(self, source: str) -> None:
        """Refuse text that may hide a bracket. Bash tells arithmetic from a subshell by counting them."""
        if source.startswith("$((") or not ("(" in source or ")" in source):
            return
        if not source.startswith("$(") or any(
            mark in source for mark in ("case", "<<", "#", "`", "${", "\\\n")
        ):
            raise self.unsupported("an expansion that may hide a bracket inside (( ))")

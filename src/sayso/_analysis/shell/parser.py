"""A strict parser of bash: lists, pipelines and compound commands.

A misreading could allow a command that runs something else, so whatever is in doubt is `Unparsed`.
It reads as `bash -c` does by default: no aliases, no history expansion and no extended globs.
"""

from __future__ import annotations

import gc

from sayso._analysis.shell.command_scanner import CommandScanner
from sayso._analysis.shell.scanner import BREAKS, RESERVED
from sayso._analysis.shell.syntax import (
    MAX_LENGTH,
    ArithmeticCommand,
    ArithmeticFor,
    Case,
    CaseArm,
    Command,
    For,
    Function,
    Group,
    If,
    Literal,
    Pipeline,
    Script,
    Statement,
    Subshell,
    Unparsed,
    While,
    Word,
)
from sayso._analysis.shell.values import is_name

_LARGE = 1 << 15
_CLOSERS = frozenset({"}", "do", "done", "elif", "else", "esac", "fi", "then"})


def parse(text: str) -> Script:
    """Parse a script, or raise `Unparsed`."""
    if len(text) > MAX_LENGTH:
        raise Unparsed(f"the command is longer than {MAX_LENGTH:,} characters")
    # Bash drops or stops at a NUL, and uses the other two as its own quoting marks.
    if "\0" in text or "\1" in text or "\x7f" in text:
        raise Unparsed("the command has the control character 0, 1 or 127, which is not supported")
    try:
        return _parse_large(text) if len(text) > _LARGE else Parser(text, 0).whole_script()
    except RecursionError:
        raise Unparsed("the command is nested too deep for the stack that is left") from None


def _parse_large(text: str) -> Script:
    """Parse with the garbage collector off. It would take most of the time, and a tree has no cycles."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return Parser(text, 0).whole_script()
    finally:
        if collecting:
            gc.enable()


class Parser(CommandScanner):
    """The top layer of the parser, which reads lists, pipelines and compound commands."""

    def script(self) -> Script:
        text = self.text
        statements = []
        while self.skip_lines() not in ");\0" and (first := self.bare_word()) not in _CLOSERS:
            pipelines = [self._pipeline(first)]
            operators = []
            while (operator := text[self.at : self.at + 2]) in ("&&", "||"):
                self._check_separator(operator)
                operators.append(operator)
                self.at += 2
                self.skip_lines()
                pipelines.append(self._pipeline(self.bare_word()))
            character = operator[0]
            statements.append(Statement(pipelines, operators, character == "&"))
            if character in ";&" and operator not in (";;", ";&"):
                self._check_separator(character)
                self.at += 1
            elif character != "\n":
                break
        return Script(statements)

    def _check_separator(self, separator: str) -> None:
        if self.after_document:
            raise self.unsupported(f"{separator!r} after a here-document in a substitution")

    def _pipeline(self, first: str) -> Pipeline:
        """Read a pipeline. Here and in `_command`, `first` is the bare word at the cursor."""
        text = self.text
        negated = timed = False
        while first in ("!", "time"):
            self.at += len(first)
            if first == "!":
                if text[self.at] == "(":
                    raise self.unsupported("'!(', which may be an extended glob,")
                negated = not negated
            else:
                timed = True
                self._time_options()
            self.skip_blanks()
            first = self.bare_word()
        commands = [self._command(first)]
        operators = []
        while text[self.at] == "|" and text[self.at + 1] != "|":
            operator = "|&" if text[self.at + 1] == "&" else "|"
            operators.append(operator)
            self.at += len(operator)
            same_line = self.skip_blanks() != "\n"
            if not same_line:
                self.skip_lines()
            first = self.bare_word()
            # After a pipe, `time` is the program and not the keyword.
            commands.append(self.simple() if first == "time" and same_line else self._command(first))
        return Pipeline(commands, operators, negated, timed)

    def _time_options(self) -> None:
        for option in ("-p", "--"):
            self.skip_blanks()
            self.take(option)
        if self.skip_blanks() == "-":
            raise self.unsupported("this option of the keyword 'time'")

    def _command(self, first: str) -> Command:
        """Read a command and the blanks after it."""
        text = self.text
        start = self.at
        if first == "function":
            self.at += len(first)
            self.skip_blanks()
            return self._function(start, self.bare_word())
        if first in RESERVED or text[start] == "(":
            return self._compound(first)
        simple = self.simple()
        if text[self.at] != "(":
            return simple
        if simple.text != first or not simple.words:
            raise self.unexpected()
        self.at = start
        return self._function(start, first)

    def _function(self, start: int, name: str) -> Function:
        if not name or name in RESERVED or not all(c.isalnum() or c in "_-:./," for c in name):
            raise self.unexpected("a plain name for the function")
        self.at += len(name)
        if self.skip_blanks() == "(":
            self.at += 1
            self.skip_blanks()
            self._close_bracket()
        self.skip_lines()
        body_start = self.at
        function = Function(name, self._compound(self.bare_word()))
        function.text = self.text[start:body_start] + function.body.text
        return function

    def _compound(self, keyword: str) -> Command:
        text = self.text
        start = self.at
        command: Command
        if text.startswith("((", start):
            command = ArithmeticCommand(self.arithmetic())
        else:
            self.descend()
            command = self._compound_body(keyword)
            self.depth -= 1
        end = self.at
        redirects = []
        while (character := self.skip_blanks()) not in "\n;|)\0" and (redirect := self.redirect()):
            redirects.append(redirect)
            end = self.at
        if self.after_document:
            raise self.unsupported("a compound command with or after a here-document in a substitution")
        # A keyword may follow `}` or `)` directly, but not a redirection.
        if redirects and character not in BREAKS:
            raise self.unexpected()
        command.text = text[start:end]
        command.redirects = redirects
        return command

    def _compound_body(self, keyword: str) -> Command:
        if self.text[self.at] == "(":
            self.at += 1
            body = self._body()
            self._close_bracket()
            return Subshell(body)
        if keyword not in ("{", "[[", "if", "while", "until", "for", "select", "case"):
            raise self.unsupported("coproc") if keyword == "coproc" else self.unexpected()
        self.at += len(keyword)
        if keyword == "{":
            return Group(self._body("}"))
        if keyword == "[[":
            return self.conditional()
        if keyword == "if":
            return self._if()
        if keyword == "case":
            return self._case()
        if keyword in ("while", "until"):
            return While(keyword, self._body("do"), self._body("done"))
        return self._for(keyword)

    def _body(self, closer: str = "") -> Script:
        body = self.script()
        if not body.statements:
            raise self.unexpected("a command")
        if closer:
            self.expect(closer)
        return body

    def _close_bracket(self) -> None:
        if self.text[self.at] != ")":
            raise self.unexpected("')'")
        self.at += 1

    def _if(self) -> If:
        branches = [(self._body("then"), self._body())]
        while self.take("elif"):
            branches.append((self._body("then"), self._body()))
        otherwise = self._body() if self.take("else") else None
        self.expect("fi")
        return If(branches, otherwise)

    def _for(self, keyword: str) -> Command:
        text = self.text
        self.skip_blanks()
        if keyword == "for" and text.startswith("((", self.at):
            expression = self.arithmetic()
            bare = [p.text for p in expression.pieces if isinstance(p, Literal) and not p.quoted]
            if "".join(bare).count(";") != 2 or expression.text.count(";") != 2:
                raise Unparsed("for (( )) needs exactly three expressions")
            return ArithmeticFor(expression, self._loop_body())
        name = self.bare_word()
        if not is_name(name) or name in RESERVED:
            raise self.unexpected("a variable's name")
        self.at += len(name)
        words: list[Word] | None = None
        if self.skip_blanks() != ";":
            if self.skip_lines() == ";":
                raise self.unexpected("'do'")
            if self.take("in"):
                words = []
                while self.skip_blanks() not in ";\n":
                    words.append(self.required_word())
        return For(keyword, name, words, self._loop_body())

    def _loop_body(self) -> Script:
        if self.skip_blanks() == ";":
            self.at += 1
        self.skip_lines()
        self.expect("do")
        return self._body("done")

    def _case(self) -> Case:
        subject = self.required_word()
        self.skip_lines()
        self.expect("in")
        arms: list[CaseArm] = []
        while True:
            self.skip_lines()
            if self.take("esac"):
                return Case(subject, arms)
            patterns = self._patterns()
            body = self.script()
            terminator = next((t for t in (";;&", ";;", ";&") if self.text.startswith(t, self.at)), "")
            if not terminator and self.bare_word() != "esac":
                raise self.unexpected("';;' or 'esac'")
            self.at += len(terminator)
            arms.append(CaseArm(patterns, body, terminator or ";;"))

    def _patterns(self) -> list[Word]:
        if self.text[self.at] == "(":
            self.at += 1
        patterns = [self.required_word()]
        while self.skip_blanks() == "|":
            self.at += 1
            patterns.append(self.required_word())
        # Bash prints a substitution without the opening bracket and reads it again.
        if patterns[0].text == "esac":
            raise self.unsupported("'esac' as a pattern")
        self._close_bracket()
        return patterns

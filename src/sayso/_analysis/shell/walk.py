"""Following a script's control flow. Every command is judged, whether or not it would be reached."""

from __future__ import annotations

from sayso._analysis.shell import syntax
from sayso._analysis.shell.compound import run_compound
from sayso._analysis.shell.context import Context
from sayso._analysis.shell.dispatch import judge
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.parser import parse
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.simple import run_simple
from sayso._analysis.shell.special.windows import hazard_in
from sayso._analysis.shell.state import Line, Outcome, State, union
from sayso._analysis.shell.values import ANY_TEXT, Content, Origin, combine

#: The most scripts inside one another: `sh -c` strings, wrappers and function calls.
MAX_NESTING = 24
_MAX_STAGES = 6
_MAX_UNPARSED_LINES = 32
#: Redirections that leave what a command prints as it is.
_KEEP_OUTPUT = (("2", ">"), ("", "<<"), ("", "<<-"))


class Walk:
    """Goes through a script command by command, carrying the states that the shell may be in.

    stdin      What the current command reads; None if nothing is piped or redirected to it.
    outputs    What the commands of the current pipeline stage or substitution print.
    line       The text of the latest command.
    functions  The functions defined so far. A state's variable "name()" is an index into this list.
    calling    The functions being run, each with the value that `forks` had when it was called.
    forks      How many pipelines and background jobs the current command is inside.
    locals     The variables that the functions being run have declared as their own.
    jumps      The states in which `break`, `continue` or `return` was met.
    exported   Variables that the line has exported.
    frozen     Variables that were made read-only, so that assigning to them may fail.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.stdin: Origin | None = None
        self.outputs: list[Origin] = []
        self.line = Line.of("")
        self.functions: list[syntax.Function] = []
        self.calling: dict[str, int] = {}
        self.jumps: list[State] = []
        self.exported: set[str] = set()
        self.frozen: set[str] = set()
        self.locals: list[str] = []
        self.nesting = 0
        self.forks = 0

    def source(self, text: str, state: State) -> None:
        """Parse and judge a script that is given as text."""
        self.context.spend(len(text) // 64)
        try:
            script = parse(text)
        except syntax.Unparsed as error:
            self._unparsed(text, state, error.reason)
            return
        self.script(script, [state])

    def _unparsed(self, text: str, state: State, reason: str) -> None:
        """Judge text that can't be parsed. It is unknown, but deny rules and hazards still apply to it."""
        part = self.context.add_unknown(text, state.cwd, f"it can't be parsed: {reason}")
        part.name = "unparsed"
        if len(text) > syntax.MAX_LENGTH:
            return
        part.aliases.append(tuple(text.split()))
        part.hazard = hazard_in(self.context, text)
        # Bash runs the complete lines that come before a syntax error.
        lines = text.split("\n", _MAX_UNPARSED_LINES)
        for count in range(len(lines) - 1, 0, -1):
            start = "\n".join(lines[:count])
            self.context.spend(len(start) // 64)
            try:
                script = parse(start)
            except syntax.Unparsed:
                continue
            self.script(script, [state])
            return

    def program(self, invocation: Invocation) -> None:
        """Judge a program that another one runs."""
        self.enter()
        judge(invocation)
        self.nesting -= 1

    def capture(self, script: syntax.Script, state: State, stdin: Origin | None) -> Origin:
        """Judge a substitution, and return what it prints."""
        outer = self.outputs, self.stdin
        self.outputs, self.stdin = [], stdin
        self.script(script, [state])
        output = combine(self.outputs)
        self.outputs, self.stdin = outer
        if output.exact is not None and not _is_one_command(script):
            return Origin(Content.TEXT, (output.exact,))
        return output

    def script(self, script: syntax.Script, states: list[State]) -> Outcome:
        """Judge a script in each of the states in which it may start."""
        good, bad = states, states
        for statement in script.statements:
            states = union(good, bad) or states
            if statement.background:
                self.forks += 1
                self._statement(statement, states)
                self.forks -= 1
                good = bad = states
            else:
                good, bad = self._statement(statement, states)
        return Outcome(good, bad)

    def _statement(self, statement: syntax.Statement, states: list[State]) -> Outcome:
        start = len(self.context.parts)
        good, bad = self._pipeline(statement.pipelines[0], states)
        if not statement.operators:
            return Outcome(good, bad)
        text = [self.line.full]
        for operator, pipeline in zip(statement.operators, statement.pipelines[1:], strict=True):
            if operator == "&&":
                good, failed = self._pipeline(pipeline, good or bad or states)
                bad = union(bad, failed)
            else:
                passed, bad = self._pipeline(pipeline, bad or good or states)
                good = union(good, passed)
            text += operator, self.line.full
        self._note(start, [" ".join(text)])
        return Outcome(good, bad)

    def _pipeline(self, pipeline: syntax.Pipeline, states: list[State]) -> Outcome:
        if len(pipeline.commands) == 1:
            good, bad = self.command(pipeline.commands[0], states)
            return Outcome(bad, good) if pipeline.negated else Outcome(good, bad)
        parts = self.context.parts
        start = len(parts)
        outputs, stdin = self.outputs, self.stdin
        lines = []
        printing: list[Part] = []
        self.forks += 1
        for command in pipeline.commands:
            self.outputs = []
            first = len(parts)
            good, bad = self.command(command, states)
            self.stdin = combine(self.outputs)
            lines.append(self.line)
            if self.stdin.abridged:
                for part in printing:
                    for access in part.accesses:
                        access.whole = False
                printing = []
            printing += parts[first:]
        self.forks -= 1
        self.outputs, self.stdin = outputs + self.outputs, stdin
        spans = [(0, len(lines))]
        if 2 < len(lines) <= _MAX_STAGES:
            spans += [(a, b) for a in range(len(lines)) for b in range(a + 2, len(lines) + 1)]
        texts = [" | ".join([line[form] for line in lines[a:b]]) for a, b in spans for form in (0, 1)]
        self._note(start, list(dict.fromkeys(texts)))
        self.line = Line(texts[0], texts[1])
        # The last command runs in a subshell in bash, and in the shell itself in zsh.
        states = union(union(states, good), bad)
        return Outcome(states, states)

    def _note(self, start: int, texts: list[str]) -> None:
        """Add `texts` to the pipelines of every part from index `start` on."""
        for part in self.context.parts[start:]:
            part.pipelines += texts

    def command(self, command: syntax.Command, states: list[State]) -> Outcome:
        good: list[State] = []
        bad: list[State] = []
        for state in states:
            stdin = self.stdin
            if isinstance(command, syntax.Simple):
                passed, failed = run_simple(Expansion(self, state), command)
            else:
                passed, failed = run_compound(Expansion(self, state), command)
                self.line = Line.of(" ".join(command.text.split()))
            self.stdin = stdin
            if len(states) == 1:
                return Outcome(passed, failed)
            good, bad = union(good, passed), union(bad, failed)
        return Outcome(good, bad)

    def enter(self) -> None:
        """Go one script deeper. The caller decrements `nesting` when it is done."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise RecursionError

    def input(self) -> Origin:
        return self.stdin or ANY_TEXT


def _is_one_command(script: syntax.Script) -> bool:
    """Say whether a script's output is exactly the output of one simple command."""
    if len(script.statements) != 1 or script.statements[0].operators:
        return False
    commands = script.statements[0].pipelines[0].commands
    return (
        len(commands) == 1
        and isinstance(commands[0], syntax.Simple)
        and all((it.fd, it.operator) in _KEEP_OUTPUT for it in commands[0].redirects)
    )

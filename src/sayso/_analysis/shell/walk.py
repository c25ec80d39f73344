"""Following a script's control flow. Every command is judged, whether or not it would be reached."""

from __future__ import annotations

from sayso._analysis.shell import syntax
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.parser import parse
from sayso._analysis.shell.simple import run_simple
from sayso._analysis.shell.state import union
from sayso._analysis.shell.values import ANY_TEXT, TEXT, Origin, blend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.context import Scene
    from sayso._analysis.shell.parts import Part
    from sayso._analysis.shell.state import State

    #: The states in which a command may end: with success, and with failure.
    Outcome = tuple[list[State], list[State]]

#: The most scripts inside one another: `sh -c` strings, wrappers and function calls.
MAX_NESTING = 24
_MAX_STAGES = 6


class Walk:
    """
    stdin      What the current command reads; None if nothing is piped or redirected to it.
    outputs    What the commands of the current pipeline stage or substitution print.
    line       The words of the latest simple command: as they are, and without folder or wrapper.
    functions  The bodies of functions. A state names the one that it holds in the variable "name()".
    calling    The functions being run, each with the count of pipelines and jobs that it began in.
    jumps      The states in which `break`, `continue` or `return` was met.
    frozen     Variables that were made read-only, so that assigning to them may fail.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.stdin: Origin | None = None
        self.outputs: list[Origin] = []
        self.line = ("", "")
        self.functions: list[syntax.Function] = []
        self.calling: dict[str, int] = {}
        self.jumps: list[State] = []
        self.frozen: set[str] = set()
        self.locals: list[str] = []
        self.nesting = 0
        self.forks = 0

    def source(self, text: str, state: State) -> None:
        """Judges a script that is given as text."""
        self.scene.spend(len(text) // 64)
        try:
            script = parse(text)
        except syntax.Unparsed as error:
            from sayso._analysis.shell.unparsed import judge_unparsed

            judge_unparsed(self, text, state, error.reason)
            return
        self.script(script, [state])

    def capture(self, script: syntax.Script, state: State, stdin: Origin | None) -> Origin:
        """Judges a substitution, and tells what it prints."""
        outer = self.outputs, self.stdin
        self.outputs, self.stdin = [], stdin
        self.script(script, [state])
        output = blend(self.outputs)
        self.outputs, self.stdin = outer
        if output.exact is not None and not _is_one_command(script):
            return Origin(TEXT, (output.exact,))
        return output

    def script(self, script: syntax.Script, states: list[State]) -> Outcome:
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
        return good, bad

    def _statement(self, statement: syntax.Statement, states: list[State]) -> Outcome:
        start = len(self.scene.parts)
        good, bad = self._pipeline(statement.pipelines[0], states)
        if not statement.operators:
            return good, bad
        text = [self.line[0]]
        for operator, pipeline in zip(statement.operators, statement.pipelines[1:], strict=True):
            if operator == "&&":
                good, failed = self._pipeline(pipeline, good or bad or states)
                bad = union(bad, failed)
            else:
                passed, bad = self._pipeline(pipeline, bad or good or states)
                good = union(good, passed)
            text += operator, self.line[0]
        self._note(start, [" ".join(text)])
        return good, bad

    def _pipeline(self, pipeline: syntax.Pipeline, states: list[State]) -> Outcome:
        if len(pipeline.commands) == 1:
            good, bad = self.command(pipeline.commands[0], states)
            return (bad, good) if pipeline.negated else (good, bad)
        parts = self.scene.parts
        start = len(parts)
        outputs, stdin = self.outputs, self.stdin
        lines = []
        printing: list[Part] = []
        self.forks += 1
        for command in pipeline.commands:
            self.outputs = []
            first = len(parts)
            good, bad = self.command(command, states)
            self.stdin = blend(self.outputs)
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
        self.line = texts[0], texts[1]
        # The last command runs in a subshell in bash, and in the shell itself in zsh.
        states = union(union(states, good), bad)
        return states, states

    def _note(self, start: int, texts: list[str]) -> None:
        for part in self.scene.parts[start:]:
            part.pipelines += texts

    def command(self, command: syntax.Command, states: list[State]) -> Outcome:
        good: list[State] = []
        bad: list[State] = []
        for state in states:
            stdin = self.stdin
            if isinstance(command, syntax.Simple):
                passed, failed = run_simple(Expansion(self, state), command)
            else:
                from sayso._analysis.shell.compound import run_compound

                passed, failed = run_compound(Expansion(self, state), command)
                self.line = (" ".join(command.text.split()),) * 2
            self.stdin = stdin
            if len(states) == 1:
                return passed, failed
            good, bad = union(good, passed), union(bad, failed)
        return good, bad

    def enter(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise RecursionError

    def input(self) -> Origin:
        return self.stdin or ANY_TEXT


def _is_one_command(script: syntax.Script) -> bool:
    """Whether all that a script prints is what one command prints."""
    if len(script.statements) != 1 or script.statements[0].operators:
        return False
    commands = script.statements[0].pipelines[0].commands
    return (
        len(commands) == 1
        and isinstance(commands[0], syntax.Simple)
        and all(redirect.fd == "2" and redirect.operator == ">" for redirect in commands[0].redirects)
    )

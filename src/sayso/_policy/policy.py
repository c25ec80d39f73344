"""A loaded policy, and the questions that it answers."""

from __future__ import annotations

import os

from sayso._model.call import ARGUMENTS, LEVELS, MODEL, NO_SCOPE
from sayso._model.decision import STRICTNESS, Decision, Finding
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._model.values import plain
from sayso._policy import conditions, judge, patterns, ranking
from sayso._policy.entries import DENY, Entry
from sayso._policy.judge import Judge
from sayso._policy.patterns import NAME, tool_name
from sayso._policy.places import Ground
from sayso._policy.protection import Protection
from sayso._policy.rulebook import Rulebook
from sayso._policy.subjects import Command, Splitter, Subject

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any

    from sayso._analysis.shell.parts import Part
    from sayso._model.call import Call, Scope
    from sayso._model.decision import Effect, Rule

_LEVELS = {"read": "read_only", "write": "workspace_write", "fetch": "network"}
_programs: list[Any] = []


def _load_programs() -> Any:
    if not _programs:
        from sayso._analysis.shell import catalog

        _programs.append(catalog.load())
    return _programs[0]


class Tool:
    """A [tool.NAME] table. `shell`, `read`, `write` and `fetch` are tuples of argument names."""

    __slots__ = ("shell", "read", "write", "fetch", "level", "billable")

    def __init__(self, table: dict[str, Any]) -> None:
        self.shell: tuple[str, ...] = table.get("shell", ())
        self.read: tuple[str, ...] = table.get("read", ())
        self.write: tuple[str, ...] = table.get("write", ())
        self.fetch: tuple[str, ...] = table.get("fetch", ())
        self.level: str | None = table.get("level")
        self.billable: str | None = table.get("billable")


class Tools(dict[str, Tool]):
    """Tools by name, in which `-` equals `_`."""

    def __missing__(self, name: str) -> Tool:
        if tool_name(name) == name:
            raise KeyError(name)
        return self[tool_name(name)]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(tool_name(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(tool_name(name), default)


class Sections(dict[str, "list[Any]"]):
    def __missing__(self, name: str) -> list[Any]:
        return []


class Policy:
    """Made from the plain data of `load.compile_policy`. It never changes, so threads can share it."""

    def __init__(self, data: dict[str, Any], programs: Callable[[], Any] = _load_programs) -> None:
        self.path: str = data["path"]
        self.root = os.path.dirname(self.path)
        #: The digest of each file's bytes, by its absolute path. Presets are not among them.
        self.sources: dict[str, str] = data["sources"]
        self.files = tuple(self.sources)
        self.texts: dict[str, str] = data["texts"]
        self.digest: str = data["digest"]
        self.default: Effect | None = data["default"]
        self.observe: bool = data["observe"]
        self.tools = Tools({name: Tool(table) for name, table in data["tools"].items()})
        self.tests: list[dict[str, Any]] = data["tests"]
        self.after: tuple[str, ...] = data["after"]
        self.sections = Sections(data["sections"])
        self.layers: ranking.Layers = data["layers"]
        self.rulebook = Rulebook(data["entries"], data["index"], self.layers)
        self._workspace: list[str] = data["workspace"]
        self._starts = data["index"]["starts"]
        self._programs = programs
        #: For each tool that acts on commands, files or addresses: (built-in tool, argument's path).
        self._uses = {kind: [(kind, (argument,))] for kind, argument in ARGUMENTS.items()}
        for name, tool in self.tools.items():
            uses = [(kind, tuple(path.split("."))) for kind in ARGUMENTS for path in getattr(tool, kind)]
            if uses:
                kept = self._uses.get(name, []) if name not in dict(uses) else []
                self._uses[name] = kept + uses
        if self.sections["secret"]:
            from sayso._policy.tables.secret_values import learn

            learn(self)

    def decide(
        self,
        call: Call,
        *,
        seen: Collection[str] = frozenset(),
        extra: Iterable[tuple[Rule, str]] = (),
        granted: Collection[tuple[str, str, str]] = (),
        protected: Iterable[str] = (),
        now: float | None = None,
    ) -> Decision:
        """Allow, ask or deny. A call that can't be judged is denied; nothing is raised.

        seen       The `after` patterns that the session has matched.
        extra      What Python rules said of the whole call, each with its reason.
        granted    Standing approvals, as (id of the rule that asked, pattern, id of the approval).
        protected  Files and folders that the agent may neither read nor write.
        """
        try:
            decision = self._decide(call, seen, extra, granted, protected, now)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else type(error).__name__ + _detail(error)
            reason = f"Policy error: the call can't be judged: {visible(shorten(cause, 300))}"
            decision = Decision(
                "deny", reason, findings=(Finding("the call", "deny", reason, None, "error"),)
            )
        if self.observe and decision.rule is not judge.SELF_PROTECTION:
            refused = decision.observed or decision
            if refused.effect != "allow":
                return Decision(
                    "allow", f"Observed only: {refused.reason}", rules=refused.rules, observed=refused
                )
        return decision

    def _decide(
        self,
        call: Call,
        seen: Collection[str],
        extra: Iterable[tuple[Rule, str]],
        granted: Collection[tuple[str, str, str]],
        protected: Iterable[str],
        now: float | None,
    ) -> Decision:
        scope, name = call.scope, tool_name(call.tool)
        if name not in self._uses and type(call.args) is dict and not (extra or granted or scope.allow):
            sure = self.rulebook.find_whole(call, name, seen, now)
            decision = judge.decide_plainly(call.tool, sure, self.layers, self.default)
            if decision is not None:
                return decision
        subjects, ground = self._split(call)
        functions = [Entry.for_function(rule, reason) for rule, reason in extra]
        run = [Entry.for_run(text) for text in scope.allow]
        matched: list[judge.Matched] = []
        for subject in subjects:
            sure, possible = self.rulebook.find(subject, scope, seen, now)
            if functions or run:
                sure += functions + [entry for entry in run if patterns.covers(entry.pattern, subject)]
            matched.append((subject, sure, possible))
            for guess in subject.guesses:
                matched.append((guess, *self.rulebook.find(guess, scope, seen, now)))
        protection = Protection(ground, self.files, protected, self._secret_files()) if ground else None
        in_full = Judge(self.layers, self.default, granted, protection).decide(matched)
        if not [entry for _, sure, possible in matched for entry in sure + possible if entry.observe]:
            return in_full
        matched = [(subject, _enforced(sure), _enforced(possible)) for subject, sure, possible in matched]
        decision = Judge(self.layers, self.default, granted, protection).decide(matched)
        stricter = STRICTNESS[in_full.effect] > STRICTNESS[decision.effect]
        return decision.replace(observed=in_full) if stricter else decision

    def _secret_files(self) -> Iterable[str]:
        return (self.file(terms["where"]) for terms in self.sections["secret"] if terms["source"] == "file")

    def file(self, path: str) -> str:
        """Where a file that the policy names lies."""
        return os.path.join(self.root, os.path.expanduser(path))

    def _split(self, call: Call) -> tuple[list[Subject], Ground | None]:
        name, args = tool_name(call.tool), call.args
        if type(args) is not dict:
            args = plain(args)
            if type(args) is not dict:
                raise InputError("its arguments are not a mapping of names to values")
        if name not in self._uses:
            return [Subject(call.tool, (name,), args)], None
        ground = Ground(call.cwd, call.workspace or self.root, self._workspace, self._starts)
        splitter = Splitter(name, args, ground, lambda command: self._analyse(call, command, ground))
        for kind, path in self._uses[name]:
            splitter.add(kind, conditions.argument(args, path))
        return splitter.found, ground

    def _analyse(self, call: Call, command: str, ground: Ground) -> list[Part]:
        known: dict[tuple[Any, ...], list[Part]] = call.__dict__.setdefault("_parts", {})
        key = command, ground.cwd, ground.home, ground.workspace.project, *self._workspace
        if key not in known:
            from sayso._analysis.shell.analyser import analyse

            known[key] = analyse(
                command,
                cwd=ground.cwd,
                home=ground.home,
                workspace=ground.workspace,
                programs=self._programs(),
            )
        return known[key]

    def subjects(self, call: Call) -> list[Subject]:
        """The parts of a call that are judged one by one."""
        return self._split(call)[0]

    def targets(self, call: Call) -> list[tuple[str, Any]]:
        """The arguments that are judged as commands, paths or addresses, each with its built-in tool."""
        uses = self._uses.get(tool_name(call.tool), ())
        return [(kind, conditions.argument(call.args, path)) for kind, path in uses]

    def matches(self, pattern: str, call: Call) -> bool:
        """Whether any part of the call matches, or may, as for a deny rule."""
        parsed = patterns.cached(pattern)
        if patterns.names_tool(parsed, (tool_name(call.tool),)):
            return True
        elsewhere = parsed[1] == NAME and not patterns.names_tool(parsed, patterns.BUILT_IN)
        if elsewhere or tool_name(call.tool) not in self._uses:
            return False
        try:
            subjects, _ = self._split(call)
        except Exception:
            return True
        return any(
            patterns.touches(parsed, subject)
            for subject in subjects
            if not (subject.owner and subject.mode == "list")
        )

    def covers(self, pattern: str, call: Call) -> bool:
        """Whether all of the call surely matches, as for an allow rule. A tool's name covers its calls."""
        parsed = patterns.cached(pattern)
        try:
            subjects, _ = self._split(call)
        except Exception:
            return False
        needed = [subject for subject in subjects if subject.needs_rule] or subjects
        return all(judge.extends_to(parsed, subject) for subject in needed)

    def level(self, call: Call) -> str | None:
        """The call's side-effect level. None, for one that isn't known, ranks above them all."""
        name = tool_name(call.tool)
        tool = self.tools.get(name)
        if tool and tool.level:
            return str(tool.level)
        if name not in self._uses:
            return "read_only" if name == MODEL else None
        levels = [_LEVELS.get(kind, "none") for kind, _ in self._uses[name]]
        if "none" in levels:
            try:
                subjects, _ = self._split(call)
            except Exception:
                return None
            for subject in subjects:
                if not isinstance(subject, Command):
                    levels.append(_LEVELS[subject.kind])
                elif subject.unknown or (subject.needs_rule and subject.part.level is None):
                    return None
                else:
                    levels.append(subject.part.level or "none")
        return max(levels, key=LEVELS.index)

    def hides(self, tool: str, scope: Scope = NO_SCOPE) -> bool:
        """Whether the file's rules deny every call of the tool, whatever its arguments and the time."""
        if self.observe:
            return False
        name = tool_name(tool)
        kinds = [kind for kind, _ in self._uses.get(name, ())]
        names = (name, *kinds)
        entries = self.rulebook.all() if kinds else self.rulebook.named(name)
        relevant = []
        for entry in entries + [Entry.for_run(text) for text in scope.allow]:
            by_name = patterns.names_tool(entry.pattern, names)
            if entry.observe or entry.expired(None) or not entry.in_scope(scope):
                continue
            spared = [pattern for pattern in entry.excepts if patterns.names_tool(pattern, names)]
            if entry.strictness == DENY:
                partial = spared or any(pattern[1] != NAME and kinds for pattern in entry.excepts)
                varies = entry.when or entry.facts or entry.after or entry.hours or entry.expires
                if by_name and not partial and not varies:
                    relevant.append(entry)
            elif (by_name or entry.pattern[1] in kinds) and not spared:
                relevant.append(entry)
        if not relevant:
            return self.default in (None, "deny")
        return ranking.winner(relevant, self.layers).strictness == DENY


def _enforced(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.observe]


def _detail(error: Exception) -> str:
    try:
        return f": {error}"
    except Exception:
        return ""

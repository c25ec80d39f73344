"""A loaded policy, which decides calls.

Every decision takes the same steps. The call is split into subjects, such as commands, paths and
addresses (`split`). The index finds the rules that match each subject (`match`). A judge then turns those
matches into one decision (`decide`).
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable
from itertools import starmap
from typing import Any

from sayso._analysis.resolve_path import PathResolver
from sayso._analysis.shell import catalog
from sayso._analysis.shell.analyser import analyse
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.routines.session import NEW_SESSION, Session
from sayso._model.call import LEVELS, MODEL, NO_SCOPE, Call, Scope
from sayso._model.decision import STRICTNESS, Decision, Finding, Rule
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._model.values import plain
from sayso._policy import conditions, host_default, patterns, precedence
from sayso._policy.compiled import CompiledPolicy, Tool
from sayso._policy.confinement import mark_contained
from sayso._policy.decide import SELF_PROTECTION, Judge, at_least, extends_to
from sayso._policy.kinds import KINDS, Kind
from sayso._policy.match.index import Matches
from sayso._policy.match.pattern import NAME
from sayso._policy.match.rules import DENY, CompiledRule
from sayso._policy.origins import judge as origins
from sayso._policy.origins.facts import Sightings
from sayso._policy.patterns import tool_name
from sayso._policy.protection import Protection
from sayso._policy.servers import SERVERS, Use
from sayso._policy.split import Splitter
from sayso._policy.subjects import Command, Subject
from sayso._policy.tables.agents import Agent
from sayso._policy.tables.checks import CompiledCheck
from sayso._policy.tables.limits import Price, all_limits
from sayso._policy.tables.notify import NoticeTarget
from sayso._policy.tables.secret_values import file_of, learn
from sayso._policy.tables.secrets import Secret

_load_programs = functools.cache(catalog.load)
_NO_KINDS = frozenset[str]()


class Tools(dict[str, Tool]):
    """The [tool.NAME] tables by name. A lookup treats `-` and `_` in a name as the same."""

    def __missing__(self, name: str) -> Tool:
        if tool_name(name) == name:
            raise KeyError(name)
        return self[tool_name(name)]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(tool_name(name))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(tool_name(name), default)


class Policy:
    """A compiled policy, ready to decide calls. It never changes, so threads can share it.

    Making one reads the values of the policy's secrets, so that they are masked from then on. `programs`
    loads the program catalog, and is called only when a command is judged.
    """

    def __init__(self, compiled: CompiledPolicy, programs: Callable[[], Any] = _load_programs) -> None:
        self.compiled = compiled
        self.path = compiled.path
        self.name = compiled.name
        self.root = os.path.dirname(self.path)
        self.sources = compiled.sources
        self.layers = layers = compiled.layers
        #: What the agent may not change.
        self.files = tuple(
            {**self.sources, **layers.drafts, **dict.fromkeys(layers.guarded)} if layers else self.sources
        )
        self.texts = compiled.texts
        self.digest = compiled.digest
        self.default = compiled.default
        self.observe = compiled.observe
        self.sandbox = compiled.sandbox
        self.tools = Tools(compiled.tools)
        self.tests = compiled.tests
        self.undo = compiled.undo
        self.after = compiled.after
        self.origins = compiled.origins
        self.limits = all_limits(compiled.sections["limit"])
        self.prices: dict[str, Price] = dict(compiled.sections["price"])
        self.checks: tuple[CompiledCheck, ...] = tuple(compiled.sections["check"])
        self.secrets: tuple[Secret, ...] = tuple(compiled.sections["secret"])
        self.notice_targets: tuple[NoticeTarget, ...] = tuple(compiled.sections["notify"])
        self.agents: tuple[Agent, ...] = tuple(compiled.sections["agent"])
        self.ranking = compiled.ranking
        self.floors = compiled.floors
        self.ignored = compiled.ignored
        self._default_origin = compiled.default_origin
        self.index = compiled.index
        tested = [(rule, name) for rule in self.index.rules for name in _routines_tested_by(rule)]
        self._has_observing_rules = any(rule.observe for rule in self.index.rules)
        self._tested_routines = frozenset(name for _, name in tested)
        #: The routines that some rule allows. Each is also the name of the preset that does so.
        self.routines = frozenset(
            name
            for rule, name in tested
            if not rule.strict and conditions.fact_holds(rule.terms.facts["routine"], (name,), False)
        )
        self._workspace = compiled.workspace
        self._starts = compiled.path_starts
        self._programs = programs
        #: For each tool that has arguments of a known kind, what it acts on.
        self._uses = {
            name: [_use(name, name, kind.argument)] for name, kind in KINDS.items() if kind.argument
        }
        for name, tool in self.tools.items():
            uses = [_use(name, kind, path) for kind in KINDS for path in tool.arguments.get(kind, ())]
            uses += [use for server, each in tool.ready for use in SERVERS[server][each]]
            if uses:
                # A built-in tool keeps its own argument, unless its table names another of that kind.
                kept = self._uses.get(name, []) if all(use.kind != name for use in uses) else []
                self._uses[name] = kept + uses
        self._kinds_by_tool = {name: frozenset(use.kind for use in uses) for name, uses in self._uses.items()}
        learn(self.secrets, self.root)

    def decide(
        self,
        call: Call,
        *,
        seen: Collection[str] = frozenset(),
        extra: Iterable[tuple[Rule, str]] = (),
        granted: Collection[tuple[str, str, str]] = (),
        protected: Iterable[str] = (),
        now: float | None = None,
        sightings: Sightings | None = None,
        session: Session = NEW_SESSION,
    ) -> Decision:
        """Decide whether to allow, ask or deny. This never raises: a call that can't be judged is denied.

        seen       The `after` patterns that the session has matched.
        extra      The verdicts of Python rules on the whole call, each with its reason.
        granted    Standing approvals, as (id of the rule that asked, pattern, id of the approval).
        protected  Files and folders that the agent may neither read nor write.
        session    Whether the call is confined and, if `needs_session` says so, what the session has done.
        sightings  Where the session has seen the values of the call's `requirements`.
        """
        try:
            decision = self._decide(call, seen, extra, granted, protected, now, session)
            if self.origins:
                doubts = origins.doubts(self.requirements(call, seen), sightings or {})
                decision = origins.apply(decision, doubts, lambda rule: self._approval(rule, call, granted))
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else type(error).__name__ + _detail(error)
            reason = f"Policy error: the call can't be judged: {visible(shorten(cause, 300))}"
            decision = Decision(
                "deny", reason, findings=(Finding("the call", "deny", reason, None, "error"),)
            )
        if self.observe and decision.rule is not SELF_PROTECTION:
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
        session: Session,
    ) -> Decision:
        scope = call.scope
        subjects, resolver = self._split(call)
        if session.confined:
            mark_contained(subjects)
        functions = list(starmap(CompiledRule.for_function, extra))
        run = list(map(CompiledRule.for_run, scope.allow))
        matched: list[Matches] = []
        for subject in subjects:
            if isinstance(subject, Command):
                subject.check_routine(self._tested_routines, session)
            matches = self.index.find(subject, scope, seen, now)
            matches.sure += functions
            for compiled in run:
                if compiled.pattern.covers(subject):
                    matches.sure.append(compiled)
            matched.append(matches)
            for guess in subject.guesses:
                matched.append(self.index.find(guess, scope, seen, now))
        protection = Protection(resolver, self.files, protected, self.secret_files()) if resolver else None
        in_full = self._judge(matched, granted, protection)
        if not (self._has_observing_rules and any(map(_is_observed, matched))):
            return in_full
        # Some of the rules only observe, so decide again without them.
        decision = self._judge(_only(matched, lambda compiled: not compiled.observe), granted, protection)
        stricter = STRICTNESS[in_full.effect] > STRICTNESS[decision.effect]
        return decision.replace(observed=in_full) if stricter else decision

    def _judge(
        self, matched: list[Matches], granted: Collection[tuple[str, str, str]], protection: Protection | None
    ) -> Decision:
        decision = Judge(self.ranking, self.default, granted, protection).decide(matched)
        for floor in self.floors:
            own = _only(matched, floor.ranking.includes)
            decision = at_least(
                decision, Judge(floor.ranking, floor.default, granted, protection).decide(own)
            )
        if self.default == "host":
            return host_default.mark(decision, matched, self.index, self.ranking)
        return decision

    def requirements(self, call: Call, seen: Collection[str]) -> list[origins.Requirement]:
        """Return the values of a call that need an origin."""
        return origins.requirements(self.origins, call.args, seen, lambda it: self.matches(it, call))

    def _approval(self, rule: Rule, call: Call, granted: Collection[tuple[str, str, str]]) -> Rule | None:
        """Return the standing approval that answers a rule for the whole call, if there is one."""
        for rule_id, pattern, approval in granted:
            if rule_id == rule.id and self.covers(pattern, call):
                return Rule(approval, pattern, "allow", f"approval {approval}")
        return None

    def layer_of(self, decision: Decision) -> str | None:
        """Return the name of the layer whose rule or default decided, if one did."""
        origin = decision.rule.origin if decision.rule else self._default_origin
        layer, found, _ = origin.partition(" layer, ")
        return layer if found and self.layers else None

    def places(self) -> dict[str, frozenset[str]]:
        """The program catalog's lists of folders, such as the names of caches."""
        return catalog.lists(self._programs(), "places")

    @functools.cached_property
    def denied_reads(self) -> tuple[str, ...]:
        """The `read(…)` patterns that the policy's own files deny."""
        denies = (it for it in self.index.rules if it.strictness == DENY and it.pattern.form == "read")
        return tuple(it.pattern.text for it in denies if not self.ranking.files[it.file].preset)

    def decide_subject(self, subject: Subject, scope: Scope, seen: Collection[str]) -> Decision:
        """Decide one subject by the files' enforced rules alone."""
        matched = _only([self.index.find(subject, scope, seen, None)], lambda compiled: not compiled.observe)
        return self._judge(matched, (), None)

    def secret_files(self) -> Iterable[str]:
        return (file_of(secret, self.root) for secret in self.secrets if secret.source == "file")

    def _split(self, call: Call) -> tuple[list[Subject], PathResolver | None]:
        name, args = tool_name(call.tool), call.args
        if type(args) is not dict:
            args = plain(args)
            if type(args) is not dict:
                raise InputError("its arguments are not a mapping of names to values")
        if name not in self._uses:
            return [Subject(call.tool, (name,), args)], None
        resolver = self.resolver(call)
        dialect = self.tools[name].dialect if name in self.tools else None
        splitter = Splitter(name, args, resolver, lambda line: self._analyse(call, line, resolver), dialect)
        for use in self._uses[name]:
            splitter.options = args if use.options is None else use.options
            KINDS[use.kind].split(splitter, use.kind, use.value(args))
        return splitter.found, resolver

    def resolver(self, call: Call) -> PathResolver:
        return PathResolver(call.cwd, call.workspace or self.root, self._workspace, self._starts)

    def parts(self, call: Call) -> list[Part]:
        """Return the simple commands in all of a call's command lines."""
        lines = [value for kind, value in self.targets(call) if kind == "shell" and isinstance(value, str)]
        return [part for line in lines for part in self._analyse(call, line, self.resolver(call))]

    def needs_session(self, call: Call) -> bool:
        """Whether the decision may depend on what the session has done, as that on an install does."""
        if not (self._tested_routines and self.kinds_of(call)):
            return False
        try:
            routines = [part.routine for part in self.parts(call) if part.routine]
            return any(it.needs_session and it.name in self._tested_routines for it in routines)
        except Exception:
            return True

    def _analyse(self, call: Call, command: str, resolver: PathResolver) -> list[Part]:
        """Parse a command line. The result is cached on the call, because several controls need it."""
        known: dict[tuple[Any, ...], list[Part]] = call.__dict__.setdefault("_parts", {})
        key = command, resolver.cwd, resolver.home, resolver.workspace.project, *self._workspace
        if key not in known:
            known[key] = analyse(
                command,
                cwd=resolver.cwd,
                home=resolver.home,
                workspace=resolver.workspace,
                programs=self._programs(),
            )
        return known[key]

    def subjects(self, call: Call) -> list[Subject]:
        """Return the parts of a call that are judged one by one."""
        return self._split(call)[0]

    def targets(self, call: Call) -> list[tuple[str, Any]]:
        """Return the kind and the value of each argument that is a command, a path or an address."""
        uses = self._uses.get(tool_name(call.tool), ())
        return [(use.kind, use.value(call.args)) for use in uses]

    def kinds_of(self, call: Call) -> frozenset[str]:
        """Return the kinds of the call's `targets`."""
        return self._kinds_by_tool.get(tool_name(call.tool), _NO_KINDS)

    def matches(self, pattern: str, call: Call, *, args_known: bool = True) -> bool:
        """Whether any part of the call might match the pattern. This is how a deny rule matches."""
        parsed = patterns.cached(pattern)
        if parsed.names_tool((tool_name(call.tool),)):
            return True
        for_other_tool = parsed.form == NAME and not parsed.names_tool(KINDS)
        if for_other_tool or tool_name(call.tool) not in self._uses:
            return False
        if not args_known:
            return True
        try:
            subjects, _ = self._split(call)
        except Exception:
            return True
        return any(
            parsed.touches(subject) for subject in subjects if not (subject.owner and subject.mode == "list")
        )

    def meets_when(self, rule: CompiledRule, call: Call) -> bool:
        """Whether a call that `matches` the rule's pattern might meet its `when`."""
        try:
            subjects = self._split(call)[0] if rule.terms.facts else ()
            return conditions.all_hold(rule.terms.when, plain(call.args)) is not False and (
                not subjects or any(rule.pattern.touches(it) and rule.has_facts(it) for it in subjects)
            )
        except Exception:
            return True

    def covers(self, pattern: str, call: Call) -> bool:
        """Whether every part of the call surely matches the pattern. This is how an allow rule matches."""
        parsed = patterns.cached(pattern)
        try:
            subjects, _ = self._split(call)
        except Exception:
            return False
        needed = [subject for subject in subjects if subject.needs_rule] or subjects
        return all(extends_to(parsed, subject) for subject in needed)

    def level(self, call: Call) -> str | None:
        """Return the call's side-effect level, or None if it is unknown, which is above every ceiling."""
        name = tool_name(call.tool)
        tool = self.tools.get(name)
        if tool and tool.level:
            return str(tool.level)
        if name not in self._uses:
            return "read_only" if name == MODEL else None
        levels = [kind.level or "none" for kind in self._kinds(call)]
        if self.level_varies(call):
            try:
                subjects, _ = self._split(call)
            except Exception:
                return None
            for subject in subjects:
                level = KINDS[subject.kind].level or subject.level()
                if level is None:
                    return None
                levels.append(level)
        return max(levels, key=LEVELS.index)

    def level_varies(self, call: Call) -> bool:
        """Whether the call's side-effect level depends on what its arguments say, as a command's does."""
        return any(kind.level is None for kind in self._kinds(call))

    def depends_on_folder(self, call: Call) -> bool:
        """Whether the same arguments would mean something else in another working folder."""
        return any(kind.needs_folder for kind in self._kinds(call))

    def _kinds(self, call: Call) -> list[Kind]:
        return [KINDS[kind] for kind in self.kinds_of(call)]

    def hides(self, tool: str, scope: Scope = NO_SCOPE) -> bool:
        """Whether the file's rules deny every call of the tool, whatever its arguments and the time."""
        if self.observe:
            return False
        name = tool_name(tool)
        kinds = [use.kind for use in self._uses.get(name, ())]
        names = (name, *kinds)
        rules = self.index.rules if kinds else self.index.named(name)
        relevant = []
        for compiled in rules + [CompiledRule.for_run(text) for text in scope.allow]:
            by_name = compiled.pattern.names_tool(names)
            if compiled.observe or compiled.expired(None) or not compiled.in_scope(scope):
                continue
            excepted = [pattern for pattern in compiled.terms.excepts if pattern.names_tool(names)]
            if compiled.strictness == DENY:
                partial = excepted or any(
                    pattern.form != NAME and kinds for pattern in compiled.terms.excepts
                )
                varies = (
                    compiled.terms.when
                    or compiled.terms.facts
                    or compiled.terms.after
                    or compiled.terms.hours
                    or compiled.terms.expires
                )
                if by_name and not partial and not varies:
                    relevant.append(compiled)
            elif (by_name or compiled.pattern.form in kinds) and not excepted:
                relevant.append(compiled)
        if not relevant:
            return self.default in (None, "deny")
        return precedence.winner(relevant, self.ranking).strictness == DENY


def _use(tool: str, kind: str, path: str) -> Use:
    """Return the use of the argument at a dotted path. Only a built-in's other arguments mean anything."""
    steps = tuple(path.split("."))
    return Use(kind, lambda args: conditions.argument(args, steps), None if kind == tool else {})


def _only(matched: list[Matches], keep: Callable[[CompiledRule], bool]) -> list[Matches]:
    return [
        Matches(it.subject, *(list(filter(keep, rules)) for rules in (it.sure, it.possible, it.unreadable)))
        for it in matched
    ]


def _is_observed(matches: Matches) -> bool:
    return any(compiled.observe for compiled in matches.sure + matches.possible + matches.unreadable)


def _routines_tested_by(rule: CompiledRule) -> list[str]:
    """Return the routines that the rule tells apart from a command that is no routine."""
    tests = rule.terms.facts.get("routine")
    if not tests:
        return []
    otherwise = conditions.fact_holds(tests, (), False)
    return [name for name in catalog.ROUTINES if conditions.fact_holds(tests, (name,), False) != otherwise]


def _detail(error: Exception) -> str:
    """Return the error's message. The error may come from an argument's own code, so `str` may fail."""
    try:
        return f": {error}"
    except Exception:
        return ""

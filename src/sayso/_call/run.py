"""What the calls of one `guard.run` share."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sayso._call.journal import Journal
from sayso._model.call import NO_SCOPE, Scope
from sayso._policy.origins.facts import Memory


@dataclass(eq=False)
class Run:
    """A run. `parent` is the run inside which it was entered."""

    scope: Scope
    parent: Run | None = None
    ceiling: str | None = None
    #: An id, if this run is a sub-agent of its parent.
    subagent: str | None = None
    #: The journal of the nearest replayable run. This run's calls are steps in it.
    journal: Journal | None = None
    #: The run as it was entered, if a framework or a session has since given it more names.
    unnamed: Run | None = None
    #: The user's words, if the run was given them.
    prompt: str | None = None
    #: For `sayso check`, what to take as seen although it is in no store.
    supposed: Memory | None = None

    def named(self, **names: str | None) -> Run:
        """The same run, with these names in its scope."""
        return replace(self, scope=self.scope.replace(**names), unnamed=self.unnamed or self)

    def child(self, scope: Scope, *, ceiling: str | None = None, subagent: str | None = None) -> Run:
        """A run that is entered inside this one."""
        return Run(scope, None if self is NO_RUN else self, ceiling, subagent, self.journal)

    def outwards(self) -> list[Run]:
        """This run, and then each one around it."""
        runs = [run := self]
        while run.parent is not None:
            runs.append(run := run.parent)
        return runs


#: Stands for the run of calls that are made outside any.
NO_RUN = Run(NO_SCOPE)

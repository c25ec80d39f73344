"""A policy as compiled from its files. It depends on nothing but their contents and the home folder."""

from __future__ import annotations

from typing import Any

import msgspec

from sayso._analysis.resolve_path import Names
from sayso._model.call import Scope
from sayso._policy.match.index import RuleIndex
from sayso._policy.origins.table import Origin
from sayso._policy.precedence import Floor, Ranking
from sayso._policy.sandbox import Sandbox
from sayso._policy.schema import Default, Effect
from sayso._policy.undo import UndoSettings


class Tool(msgspec.Struct):
    """A [tool.NAME] table. `arguments` has the names of the tool's arguments of each kind.

    For a tool of a reference MCP server, `ready` is its server and name in `servers.SERVERS`.
    """

    arguments: dict[str, tuple[str, ...]] = {}
    level: str | None = None
    billable: str | None = None
    dialect: str | None = None
    ready: tuple[tuple[str, str], ...] = ()
    record: str = "full"


class PolicyTest(msgspec.Struct, frozen=True):
    """A [[test]] table. `args` is encoded as the record would store it."""

    origin: str
    tool: str
    args: Any
    scope: Scope
    after: tuple[str, ...]
    expect: Effect
    #: What the user has said, and what each tool has returned, before the call.
    prompt: str = ""
    results: dict[str, Any] = {}


class LayerState(msgspec.Struct, frozen=True):
    """What else there is to know of a policy that is made of layers.

    start    The folder that they were found from.
    drafts   The digests of the project's files and their accepted copies, by path. They are apart from
             `sources`, since nothing waits for one of them to be finished.
    guarded  Further files and folders that the agent may not change or make.
    waiting  The files whose text is not the accepted one.
    errors   What is broken in the project's files.
    """

    start: str
    drafts: dict[str, str]
    guarded: list[str]
    waiting: list[str]
    errors: list[str]


class CompiledPolicy(msgspec.Struct, frozen=True):
    """What `compile_policy` returns.

    sources      The digest of each file's bytes, by its absolute path. Presets are not among them.
    texts        The text of each file and preset, by the name that the origins of rules give it.
    workspace    The further folders that the files add to the workspace.
    after        Every pattern that a rule names in `after`.
    sections     The compiled tables of each section in `tables.SECTIONS`.
    path_starts  The anchor and the leading names of each `~/` and `//` pattern, which may be links.
    ignored      A warning for each setting that a locked file overrules.
    layers       None unless it is made of layers.
    """

    path: str
    name: str | None
    sources: dict[str, str]
    texts: dict[str, str]
    digest: str
    default: Default | None
    observe: bool
    ranking: Ranking
    floors: list[Floor]
    workspace: list[str]
    sandbox: Sandbox
    tools: dict[str, Tool]
    tests: list[PolicyTest]
    undo: UndoSettings
    after: tuple[str, ...]
    origins: list[Origin]
    sections: dict[str, list[Any]]
    index: RuleIndex
    path_starts: list[tuple[str, Names]]
    ignored: list[str]
    default_origin: str
    layers: LayerState | None = None

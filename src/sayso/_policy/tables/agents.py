"""[agent.NAME] tables."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from sayso._model.text import name_of
from sayso._policy.schema import Level


class AgentTable(msgspec.Struct):
    name: str
    ceiling: Level | None = None


class Agent(NamedTuple):
    name: str
    ceiling: str | None
    origin: str


def compile_agent(table: AgentTable, origin: str) -> Agent:
    if "*" in name_of(table.name, "an agent's name"):
        raise ValueError("an [agent.NAME] table is for one agent, so its name can't hold *")
    return Agent(table.name, table.ceiling, origin)

"""[agent.NAME] tables."""

from __future__ import annotations

from typing import Any

import msgspec

from sayso._model.text import name_of
from sayso._policy.schema import Level


class AgentTable(msgspec.Struct):
    name: str
    ceiling: Level | None = None


def compile_agent(table: AgentTable, origin: str) -> dict[str, Any]:
    if "*" in name_of(table.name, "an agent's name"):
        raise ValueError("an [agent.NAME] table is for one agent, so its name can't hold *")
    return {"name": table.name, "ceiling": table.ceiling, "origin": origin}

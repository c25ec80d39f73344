"""Calls that a hook has admitted, and that the MCP proxy may carry out without admitting them again."""

from __future__ import annotations

from typing import Any

from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse


def take(tx: Transaction, key: str, within: float, prompted: bool) -> dict[str, Any] | None:
    """What the latest open call under `key` says of itself, for one caller only.

    A call that only the host's prompt has let past a limit counts only if `prompted`.
    """
    sql = "SELECT id, carried FROM open_calls WHERE at > ? AND carried LIKE ? ORDER BY at DESC"
    for call, text in tx.rows(sql, tx.now - within, f"%{key}%"):
        carried = parse(text)
        handover: dict[str, Any] = carried.pop("handover", {})
        handover["prompted"] = bool(carried.get("host_asks"))
        if handover.get("key") != key or (handover["prompted"] and "over" in carried and not prompted):
            continue
        if tx.run(
            "UPDATE open_calls SET carried = ? WHERE id = ? AND carried = ?", dump(carried), call, text
        ):
            return handover
    return None

"""Handovers, which let the MCP proxy run a call that a hook has admitted without admitting it again."""

from __future__ import annotations

from typing import Any

from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse


def take(tx: Transaction, key: str, within: float, prompted: bool) -> dict[str, Any] | None:
    """Claim the handover of the latest open call with this `key`. Only one caller can claim each.

    The call must have begun in the last `within` seconds. If it is over a limit and relies on the
    host's own prompt for approval, it is claimed only if `prompted`.
    """
    sql = "SELECT id, carried FROM open_calls WHERE at > ? AND carried LIKE ? ORDER BY at DESC"
    for call, text in tx.rows(sql, tx.now - within, f"%{key}%"):
        carried = parse(text)
        handover: dict[str, Any] = carried.pop("handover", {})
        handover["prompted"] = bool(carried.get("host_asks") or carried.get("left_to_host"))
        if handover.get("key") != key or (handover["prompted"] and "over" in carried and not prompted):
            continue
        if tx.run(
            "UPDATE open_calls SET carried = ? WHERE id = ? AND carried = ?", dump(carried), call, text
        ):
            return handover
    return None

"""Checkpoints, which show whether the record was rewritten or cut short.

The record is made of hash chains (see `record.py`), but someone who can write to the store can compute
every hash again. A checkpoint is one line of JSON with the latest hash of each chain. The user keeps it
where the store's writers can't reach it, and verifies against it later.
"""

from __future__ import annotations

from sayso._model.errors import InputError
from sayso._model.times import moment
from sayso._store import gaps
from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse

_FORMAT = 1
#: The hashes that checkpoints expect, by chain and entry number.
Heads = dict[tuple[str, int], set[str]]


def make(tx: Transaction) -> str:
    """Return a checkpoint, and pin the entries that it names so that pruning keeps their hashes."""
    tx.lock(gaps.PRUNING)
    heads = tx.rows("SELECT name, n, hash FROM chains ORDER BY name")
    for chain, n, _ in heads:
        gaps.pin(tx, chain, n)
    time = moment(tx.now).isoformat(timespec="seconds")
    return dump({"checkpoint": _FORMAT, "time": time, "chains": {chain: head for chain, *head in heads}})


def read(text: str) -> Heads:
    """Parse one checkpoint, or one on each line."""
    text = text.removeprefix("\ufeff")
    try:
        numbered = [(1, dump(parse(text)))]
    except InputError:
        numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not numbered:
        raise InputError("the checkpoint is empty; make one with `sayso verify --checkpoint`")
    heads: Heads = {}
    for number, line in numbered:
        try:
            data = parse(line)
            if data["checkpoint"] != _FORMAT:
                raise ValueError
            for chain, (n, head) in data["chains"].items():
                if type(n) is not int or n < 1 or len(bytes.fromhex(head)) != 32:
                    raise ValueError
                heads.setdefault((chain, n), set()).add(head.lower())
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"line {number} is not a checkpoint from `sayso verify --checkpoint`") from None
    return heads

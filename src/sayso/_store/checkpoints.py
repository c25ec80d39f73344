"""Checkpoints: every chain's head, as a line to keep where the store's writers can't reach it."""

from __future__ import annotations

from sayso._model.errors import InputError
from sayso._model.times import moment
from sayso._store import gaps
from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse

_FORMAT = 1
#: By chain and entry number, the hashes that checkpoints give it.
Heads = dict[tuple[str, int], set[str]]


def make(tx: Transaction) -> str:
    tx.lock(gaps.PRUNING)
    heads = tx.rows("SELECT name, n, hash FROM chains ORDER BY name")
    for chain, n, _ in heads:
        gaps.pin(tx, chain, n)
    time = moment(tx.now).isoformat(timespec="seconds")
    return dump({"checkpoint": _FORMAT, "time": time, "chains": {chain: head for chain, *head in heads}})


def read(text: str) -> Heads:
    """One checkpoint, or one on each line."""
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

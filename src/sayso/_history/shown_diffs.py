"""The diffs of a session that may be shown away from the machine's own terminal."""

from __future__ import annotations

import os
from collections.abc import Collection
from functools import cache

from sayso._history.review import Review
from sayso._history.session_changes import diffs
from sayso._model.call import Call
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._store.database import Database


@cache
def _preset() -> Policy:
    return load_text('extends = ["read-only"]')


def shown_diffs(
    database: Database, review: Review, paths: Collection[str], policy: Policy | None
) -> dict[str, str | None]:
    """The diffs of some of a review's files. That of a file which may hold secrets is None.

    Masking finds only the secrets that look like one. So a file is left out if the read-only preset would
    not let an agent read it unasked, as with `.env`, or if `policy` denies reading it.
    """

    def effect(judge: Policy, path: str) -> str:
        return judge.decide(Call("read", {"path": path}, cwd=review.project, workspace=review.project)).effect

    whole = {path: os.path.join(review.project or "", path) for path in paths if not path.endswith("/")}
    open_to_all = {
        name: path
        for name, path in whole.items()
        if effect(_preset(), path) == "allow" and not (policy and effect(policy, path) == "deny")
    }
    found = diffs(database, review.session, review.project, open_to_all.values()) if open_to_all else {}
    return {name: found.get(name, "") if name in open_to_all else None for name in whole}

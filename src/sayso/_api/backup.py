"""Backing up and restoring a Store, for the command line."""

from __future__ import annotations

import os

from sayso._api.store import Store
from sayso._model.system import user_name
from sayso._store import backup
from sayso._store.backup import Restoration
from sayso._store.sealing import key_file
from sayso._store.verify import Verification


def back_up(store: Store, path: str) -> Verification:
    return backup.back_up(store._database, os.path.abspath(os.path.expanduser(path)))


def restore(store: Store, path: str) -> Restoration:
    return backup.restore(store._database, os.path.abspath(os.path.expanduser(path)), user_name())


def key_in_use() -> str | None:
    """Where the key for the store's secrets is, or None if none has been needed."""
    if os.environ.get("SAYSO_KEY"):
        return "$SAYSO_KEY"
    return key_file() if os.path.exists(key_file()) else None

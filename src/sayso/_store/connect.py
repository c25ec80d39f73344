"""Choosing the dialect for a store's path or URL."""

from __future__ import annotations

import os

from sayso._model.errors import InputError, StoreError
from sayso._model.folders import state_folder
from sayso._model.text import install_extra
from sayso._store.database import Database
from sayso._store.sqlite import SQLite


def connect(location: str | os.PathLike[str] | None) -> Database:
    """Return the store at a path or URL. The default is $SAYSO_STORE, or one in the state folder."""
    if location is None:
        location = os.environ.get("SAYSO_STORE") or os.path.join(state_folder(), "store.db")
    location = os.fspath(location)
    if location.startswith(("postgresql://", "postgres://")):
        try:
            # Imported late, because psycopg is an extra.
            from sayso._store.postgres.database import Postgres  # noqa: PLC0415
        except ImportError as error:
            raise StoreError(f"a PostgreSQL store needs an extra; {install_extra('postgres')}") from error
        return Postgres(location)
    if "://" in location:
        raise InputError(
            f"a store is a file or a postgresql:// URL, not a {location.partition('://')[0]}:// one"
        )
    if location in ("", ":memory:"):
        raise InputError("a store is a file, so that it outlasts a crash; give a path")
    return SQLite(os.path.abspath(os.path.expanduser(location)))

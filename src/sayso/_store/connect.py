"""Choosing the dialect for a store's path or URL."""

from __future__ import annotations

import os
import re

from sayso._model.errors import InputError, StoreError
from sayso._model.folders import state_folder
from sayso._model.text import install_extra
from sayso._store.database import Database
from sayso._store.sqlite import SQLite

#: What people give for a server that would otherwise become the name of a new file, shared with nobody.
_ADDRESS = r"""(?ix)
      ^\W* (postgres|pg|psql|sqlite|mysql|jdbc|file) [\w+]* \s* (:|;|//)   # a URL with a slip in it
    | (^|[\s;'"]) (host|hostaddr|port|dbname|user|password|service|sslmode|server|database|\w*_(url|store))
      \s* =                                                                # libpq's or .NET's keywords
    | ^[^/]* : [^/]* @  |  ^[\w.@-]+ : \d{2,5} (/|$)  |  ^[\w-]+ @ [\w.-]+ / [\w-]+ $   # a URL with no scheme
    | ^\$                                                                  # a variable that wasn't expanded
"""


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
    if scheme := re.match(r"[\w+]+://", location):
        raise InputError(f"a store is a file or a postgresql:// URL, not a {scheme[0]} one")
    if "://" in location or (
        not location.startswith(("/", "./", "../", "~")) and re.search(_ADDRESS, location)
    ):
        # It isn't quoted, because it may hold a password.
        raise InputError(
            "the store looks like a database's address, but is not a URL such as"
            " postgresql://USER@HOST/DATABASE; write it so, or if it is a file, begin it with ./"
        )
    if location in ("", ":memory:"):
        raise InputError("a store is a file, so that it outlasts a crash; give a path")
    return SQLite(os.path.abspath(os.path.expanduser(location)))

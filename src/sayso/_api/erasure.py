"""Erasing a user, a tenant or a session from the store and from the files beside it."""

from __future__ import annotations

from sayso._controls.limits.plan import holder_names
from sayso._model.errors import InputError, StoreError
from sayso._model.text import name_of
from sayso._run.sandbox.tickets import Tickets
from sayso._scan.record import mask_text
from sayso._snapshots import retention
from sayso._store import backup, erasure
from sayso._store.database import Database
from sayso._store.erasure import Subject


def subject_of(**given: str | None) -> Subject:
    names = {what: name_of(name, what) for what, name in given.items() if name is not None}
    if not names:
        raise InputError("nothing was erased: name the user, the tenant or the session")
    return Subject(names)


def count_pending(database: Database, subject: Subject) -> int:
    """Count the entries that an erasure would blank. Raise InputError if the subject is unknown."""
    if not (database.exists() and erasure.find(database, subject).owners):
        raise _unknown(database, subject)
    return sum(map(len, erasure.pending(database, subject)))


def erase_subject(database: Database, subject: Subject, reason: str, by: str) -> int:
    if not database.exists():
        raise _unknown(database, subject)
    note = {"by": by, "reason": mask_text(reason)}
    sessions: set[str] = set()

    def erase_from(store: Database) -> int | None:
        """Return the number of entries that were blanked, or None if the store doesn't know the subject."""
        found = erasure.find(store, subject)
        sessions.update(found.sessions)
        entries, others = erasure.erase(store, subject, note, holder_names)
        if not (found.owners or others):
            return None
        store.compact()
        return entries

    counts, faults = [erase_from(database)], []
    for path in backup.replaced_stores(database):
        try:
            with backup.opened_copy(path) as copy:
                counts.append(erase_from(copy))
        except StoreError as error:
            faults.append(f"{path}, which a restore kept, may still hold it; delete that file ({error})")
    # Snapshots can outlast the entries of their session.
    named = {subject.names["session"]} if list(subject.names) == ["session"] else set()
    snapshots = retention.erase_sessions(database, sessions | named)
    for session in sessions:
        # The tickets of a sandboxed session hold its commands until it ends.
        Tickets(session).end()
    if faults:
        raise StoreError(f"the content was erased from the store, but {'; '.join(faults)}")
    if not snapshots and all(count is None for count in counts):
        raise _unknown(database, subject)
    return sum(filter(None, counts))


def _unknown(database: Database, subject: Subject) -> InputError:
    return InputError(
        f"nothing was erased: {database.location} has no record of {subject}."
        " Give the whole name, as `sayso log --json` shows it"
    )

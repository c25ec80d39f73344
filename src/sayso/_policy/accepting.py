"""Accepting a project's policy: what has changed since the accepted copy, and taking that on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sayso._model.errors import PolicyError
from sayso._policy import trust
from sayso._policy.layers import Found, Place
from sayso._policy.load import masked_errors
from sayso._policy.load.files import Reader, Source
from sayso._text.diff import hunks


@dataclass(frozen=True)
class Change:
    """One layer's accepted copy and its files as they were just read. Either may be None."""

    place: Place
    old: trust.Copy | None
    new: trust.Copy | None

    def difference(self) -> Iterator[str]:
        """Yield the lines of a unified diff."""
        old, new = (copy.texts if copy else {} for copy in (self.old, self.new))
        for key in {**new, **old}:
            path = os.path.normpath(os.path.join(os.path.dirname(self.place.path), key))
            # Only a line feed ends a line in TOML. `splitlines` would show one comment as several lines.
            before, after = (
                texts[key].removesuffix("\n").split("\n") if key in texts else [] for texts in (old, new)
            )
            if before != after:
                yield f"--- {path} ({'accepted' if key in old else 'new'})"
                yield f"+++ {path} ({'now' if key in new else 'gone'})"
                yield from (line.removesuffix("\n") for line in hunks(before, after))

    def accept(self) -> None:
        """Accept the texts that were read, whatever the files say by now."""
        assert self.place.copy
        trust.save(self.place.copy, self.new)


def changes(found: Found) -> list[Change]:
    """Return the layers that differ from their accepted copies. Raises PolicyError if one is broken."""
    places = [place for place in found.places if place.copy and (place.exists or place.is_accepted)]
    every = [change_of(place, found) for place in places]
    return [it for it in every if it.old != it.new or it.new is None]


def change_of(place: Place, found: Found) -> Change:
    return Change(place, accepted_copy(place), _current(place, found.root))


def accepted_copy(place: Place) -> trust.Copy | None:
    """Return the layer's accepted copy, or None if it has none or that is damaged."""
    with suppress(PolicyError):
        return trust.load(place.copy, {}) if place.copy and place.is_accepted else None
    return None


def _current(place: Place, root: str) -> trust.Copy | None:
    if not place.exists:
        return None
    source = Source({})
    reader = Reader(source, os.path.dirname(place.path))
    with masked_errors():
        reader.read(place.path)
    own = place.project(root)
    outside = {real for real in map(os.path.realpath, source.digests) if not trust.is_own(real, own)}
    return trust.Copy(reader.texts, sorted(outside))

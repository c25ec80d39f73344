"""Base classes for sayso's public values, which are frozen dataclasses.

Users' pickles and replay copies name these classes by module and keep their `__dict__`. So a public
value class must stay in its module, and must not use slots.
"""

from __future__ import annotations

from typing import Any, Self


class Value:
    """Adds `replace` to a frozen dataclass, and marks it as one of sayso's own values."""

    def _fields(self) -> dict[str, Any]:
        """Return the public fields, which are the ones that appear in JSON."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return type(self)(**{**self._fields(), **changes})


class Report(Value):
    """A value that only sayso creates. Its constructor is not public, so it may gain required fields."""

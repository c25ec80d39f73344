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

    # The methods below serve `Retry`, which is not a dataclass. A dataclass generates its own.

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} can't be changed; use .replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and type(other) is type(self) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(tuple(self._fields().values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"


class Report(Value):
    """A value that only sayso creates. Its constructor is not public, so it may gain required fields."""

"""A base for immutable values. `dataclasses` would cost each hook process more than all of sayso does."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


class Value:
    """Equality, repr, pickling and `replace` from the instance's public attributes.

    A subclass fills them in its constructor with `self.__dict__.update(...)`, under the names of
    the constructor's arguments.
    """

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name[0] != "_"}

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return type(self)(**{**self._fields(), **changes})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} can't be changed; use .replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and type(other) is type(self) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(tuple(self._fields().values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"


#: Gives a value all its fields at once, which is quicker for those that every decision makes.
fill = vars(Value)["__dict__"].__set__


class Report(Value):
    """A value that only sayso makes, from what the store holds. A subclass annotates its fields."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)

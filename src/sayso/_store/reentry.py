"""Work that reaches the store while its own thread is inside a transaction.

The garbage collector can close a lost stream at any moment. Recording its end there and then would
wait for locks that the same thread holds, so it is put off until the transaction is over.
"""

from __future__ import annotations

from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

#: For each thread that is using a store, what it has put off.
_inside: dict[int, list[Callable[[], object]]] = {}


def undisturbed(action: Callable[..., T], *args: Any) -> T:
    """A dialect runs through this all that takes its locks."""
    thread = get_ident()
    if thread in _inside:
        return action(*args)
    later = _inside[thread] = []
    try:
        return action(*args)
    finally:
        del _inside[thread]
        for work in later:
            work()


def put_off(work: Callable[[], object]) -> bool:
    """False if this thread is free to use a store now. `work` must not raise."""
    later = _inside.get(get_ident())
    if later is not None:
        later.append(work)
    return later is not None

"""How a tool is tried again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sayso._model.amounts import whole_number
from sayso._model.errors import InputError
from sayso._model.value import Value


@dataclass(frozen=True, init=False)
class Retry(Value):
    """How a tool is tried again, for `@guard.tool(retry=...)`.

    retries    Attempts after the first.
    delay      Seconds before the first retry. Each later wait is `factor` times longer, up to `max_delay`.
    jitter     Whether each wait is cut to between half and all of that.
    never      Classes of errors that are the tool's answer, not a fault.
    when       A function of the error: True retries, False doesn't, and None leaves it to the rules above.
    insist     Retry a tool that is not idempotent, though its effect may then happen twice.
    """

    retries: int
    delay: float
    factor: float
    max_delay: float
    jitter: bool
    never: tuple[type[Exception], ...]
    when: Callable[[Exception], bool | None] | None
    insist: bool

    def __init__(
        self,
        retries: int = 2,
        *,
        delay: float = 0.1,
        factor: float = 2,
        max_delay: float = 30,
        jitter: bool = True,
        never: type[Exception] | Iterable[type[Exception]] = (),
        when: Callable[[Exception], bool | None] | None = None,
        insist: bool = False,
    ) -> None:
        whole_number(retries, "retries")
        for name, number, least in (("delay", delay, 0), ("factor", factor, 1), ("max_delay", max_delay, 0)):
            if not is_finite_number(number) or number < least:
                raise InputError(f"{name} is a finite number, {least} or more, not {number!r}")
        classes = tuple(never) if isinstance(never, Iterable) else (never,)
        if not all(isinstance(it, type) and issubclass(it, BaseException) for it in classes):
            raise InputError(f"never is a list of error classes, not {never!r}")
        if when is not None and (isinstance(when, type) or not callable(when)):
            raise InputError(f"when is a function of the error, not {when!r}")
        self.__dict__.update(retries=retries, delay=delay, factor=factor, max_delay=max_delay)
        self.__dict__.update(jitter=jitter, never=classes, when=when, insist=insist)


def is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf

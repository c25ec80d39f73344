"""Telemetry for sayso's own processes: hooks, the MCP proxy and `serve`. `$SAYSO_TELEMETRY` turns it on.

It never stops a call. If it can't be set up, there is a warning, and the process runs without it.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from sayso._model.event import Event
from sayso._model.text import install_extra, warn

#: How long an ending process waits for the collector. A host waits that long for a hook that has no daemon.
_PATIENCE = 1.0
_CHOICES = ("tenant", "arguments")
_to_shut_down: list[Any] = []


def listeners() -> tuple[Callable[[Event], object], ...]:
    """The listener that the environment asks for, if any. Each call starts exporters of its own."""
    words = set(os.environ.get("SAYSO_TELEMETRY", "").lower().replace(",", " ").split())
    if words <= {"0"}:
        return ()
    if not words <= {"1", *_CHOICES}:
        warn("no telemetry is sent: $SAYSO_TELEMETRY is 0, 1, or a list of `tenant` and `arguments`")
        return ()
    try:
        return (_exporting({name: name in words for name in _CHOICES}),)
    except ModuleNotFoundError as error:
        warn(f"no telemetry is sent, since that needs an extra ({error}); {install_extra('otlp')}")
    except Exception as error:
        warn(f"no telemetry is sent, since setting it up raised {type(error).__name__}: {error}")
    return ()


def _exporting(choices: dict[str, bool]) -> Callable[[Event], object]:
    from sayso._telemetry import listener, otlp  # They need an extra.  # noqa: PLC0415

    traces, metrics = otlp.providers()
    _to_shut_down.extend((traces, metrics))
    return listener.Telemetry(tracer_provider=traces, meter_provider=metrics, **choices)


def finish() -> None:
    """Send what is left, as the process is about to end."""
    threads = [threading.Thread(target=provider.shutdown, daemon=True) for provider in _to_shut_down]
    _to_shut_down.clear()
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _PATIENCE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))

"""Masking events and refusals as the record is masked, because they end up in logs."""

from __future__ import annotations

from typing import Any, AnyStr

from sayso._model.value import Value
from sayso._scan.detector import mask_of
from sayso._scan.record import mask_data, mask_text
from sayso._scan.values import Walk, is_foreign


class _Shown(Walk):
    def text(self, text: AnyStr, key: str) -> AnyStr:
        whole = text if isinstance(text, str) else text.decode("latin-1")
        masked: str = mask_data({key: whole}).get(key, mask_of("secret")) if key else mask_text(whole)
        return text if masked is whole else masked if isinstance(text, str) else masked.encode("latin-1")

    def _other(self, value: Any, key: str, depth: int) -> Any:
        if not isinstance(value, Value):
            return super()._other(value, key, depth)
        fields = value._fields()
        masked = self._mapping(fields, depth, keys=False)
        return value if masked is fields else value.replace(**masked)


def shown(value: Any) -> Any:
    """A masked copy, or `value` itself if nothing in it needs masking. None if it can't be searched."""
    try:
        return _Shown(is_foreign).mask(value)
    except Exception:
        return None

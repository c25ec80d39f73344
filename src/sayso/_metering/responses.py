"""Reading usage from what OpenAI, Anthropic and Google return, as SDK objects or as dicts.

Each provider counts differently. Here totals always include their parts.
"""

from __future__ import annotations

from typing import Any

from sayso._model.lookup import field, whole
from sayso._model.usage import Counts

CHARACTERS_A_TOKEN = 4


def _count(value: Any, *path: str) -> int:
    return whole(field(value, *path))


def _items(value: Any, *path: str) -> list[Any] | tuple[Any, ...]:
    found = field(value, *path)
    return found if isinstance(found, list | tuple) else ()


def _openai(usage: Any, given: str, made: str) -> Counts:
    inputs, outputs = field(usage, f"{given}_tokens_details"), field(usage, f"{made}_tokens_details")
    input_tokens = _count(usage, f"{given}_tokens")
    return {
        "input_tokens": input_tokens,
        # Some compatible servers leave thinking out of the output, but not out of the total.
        "output_tokens": max(_count(usage, f"{made}_tokens"), _count(usage, "total_tokens") - input_tokens),
        "cache_read_tokens": _count(inputs, "cached_tokens"),
        "cache_write_tokens": _count(inputs, "cache_write_tokens"),
        "thinking_tokens": _count(outputs, "reasoning_tokens"),
        "input_audio_tokens": _count(inputs, "audio_tokens"),
        "output_audio_tokens": _count(outputs, "audio_tokens"),
    }


def _anthropic(usage: Any) -> Counts:
    read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    return {
        "input_tokens": _count(usage, "input_tokens") + read + written,
        "output_tokens": _count(usage, "output_tokens"),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "thinking_tokens": _count(usage, "output_tokens_details", "thinking_tokens"),
        "cache_write_1h_tokens": _count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
        "web_searches": _count(usage, "server_tool_use", "web_search_requests"),
    }


def _google(usage: Any) -> Counts:
    def of_kind(details: str, kind: str) -> int:
        return sum(
            _count(it, "token_count") for it in _items(usage, details) if field(it, "modality") == kind
        )

    thinking = _count(usage, "thoughts_token_count")
    return {
        "input_tokens": _count(usage, "prompt_token_count") + _count(usage, "tool_use_prompt_token_count"),
        "output_tokens": _count(usage, "candidates_token_count") + thinking,
        "cache_read_tokens": _count(usage, "cached_content_token_count"),
        "thinking_tokens": thinking,
        "input_audio_tokens": of_kind("prompt_tokens_details", "AUDIO"),
        "output_audio_tokens": of_kind("candidates_tokens_details", "AUDIO"),
        "output_image_tokens": of_kind("candidates_tokens_details", "IMAGE"),
    }


def _body(item: Any) -> Any:
    """The response inside a stream's event, or the item itself."""
    kind = field(item, "type")
    if kind == "message_start":
        return field(item, "message")
    return field(item, "response") if isinstance(kind, str) and kind.startswith("response.") else item


def counts_of(item: Any) -> Counts:
    """The usage that a response, or an item of a stream, states. Empty if it states none."""
    body = _body(item)
    usage = field(body, "usage")
    if usage is None:
        usage = field(body, "usage_metadata")
        counts = {} if usage is None else _google(usage)
    elif field(usage, "prompt_tokens") is not None:
        counts = _openai(usage, "prompt", "completion")
    elif field(usage, "total_tokens") is not None or field(usage, "input_tokens_details") is not None:
        counts = _openai(usage, "input", "output")
    else:
        counts = _anthropic(usage)
    return {name: count for name, count in counts.items() if count}


def model_of(item: Any) -> str | None:
    body = _body(item)
    name = field(body, "model") or field(body, "model_version")
    return name if isinstance(name, str) and name.isprintable() and len(name) <= 200 else None


def _new_text(item: Any) -> list[Any]:
    """The text that a stream's item adds. Events that repeat the whole add none."""
    if isinstance(item, str | bytes):
        return [item]
    kind, delta = field(item, "type"), field(item, "delta")
    if isinstance(delta, str):
        return [] if kind in ("response.audio.delta", "content.delta", "refusal.delta") else [delta]
    if delta is not None:
        return [field(delta, name) for name in ("text", "thinking", "partial_json")]
    texts = []
    for choice in _items(item, "choices"):
        delta = field(choice, "delta")
        texts += [
            field(choice, "text"),
            *(field(delta, it) for it in ("content", "refusal", "reasoning_content")),
        ]
        texts += [field(call, "function", "arguments") for call in _items(delta, "tool_calls")]
    for candidate in _items(item, "candidates"):
        texts += [field(part, "text") for part in _items(candidate, "content", "parts")]
    return texts


class Reading:
    """The usage of one response so far. Streams state running totals, so each kind keeps its greatest."""

    def __init__(self) -> None:
        self.stated: Counts = {}
        self.model: str | None = None
        self._unstated = 0

    def add(self, item: Any, *, trusted: bool = True) -> bool:
        """Take in a response or a stream's item. True if it brings new text."""
        size = sum(len(text) for text in _new_text(item) if isinstance(text, str | bytes))
        self._unstated += size
        if not trusted:
            return size > 0
        self.model = self.model or model_of(item)
        counts = counts_of(item)
        for name, count in counts.items():
            self.stated[name] = max(count, self.stated.get(name, 0))
        if "output_tokens" in counts:
            self._unstated = 0
        return size > 0

    @property
    def exact(self) -> bool:
        return bool(self.stated) and not self._unstated

    def counts(self, input_estimate: int) -> Counts:
        """What was stated, with an estimate of the text that has come since."""
        counts = dict(self.stated)
        if not self.exact:
            counts.setdefault("input_tokens", input_estimate)
            counts["output_tokens"] = counts.get("output_tokens", 0) - (-self._unstated // CHARACTERS_A_TOKEN)
        return counts

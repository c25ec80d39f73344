"""What a provider's reply, or one item of its stream, says. It may be an SDK's object or a dict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sayso._model.lookup import field, items

#: Where a reply has its usage. Frameworks keep the provider's own beside theirs, and it says more.
_USAGE = (
    ("raw_usage",),
    ("response_metadata", "usage"),
    ("response_metadata", "token_usage"),
    ("usage",),
    ("usage_metadata",),
    ("metadata", "usage"),  # Bedrock's streams.
    ("x_groq", "usage"),
    ("meta", "billed_units"),  # Cohere.
)
_MODEL = (("model",), ("model_version",), ("model_name",), ("response_metadata", "model_name"))
#: Where the text of a stream's event is, if it was moved out of its place for checks to see it.
MOVED_TEXT = "sayso.text"
_LAST_EVENTS = (
    "message_stop",
    "response.completed",
    "response.incomplete",
    "response.failed",
    "response.done",
)
#: Events whose `delta` is not text, or repeats the text of another event.
_NOT_NEW_TEXT = ("response.audio.delta", "response.output_audio.delta", "content.delta", "refusal.delta")


def body_of(item: Any) -> Any:
    """The reply inside a stream's event, or the item itself."""
    kind = field(item, "type")
    if kind == "message_start":
        return field(item, "message")
    if isinstance(kind, str) and kind.startswith("response."):
        return field(item, "response")
    interaction = field(item, "interaction")
    return item if interaction is None else interaction


def usages(body: Any) -> list[Any]:
    return [usage for path in _USAGE if (usage := field(body, *path)) is not None]


def model_name(name: Any) -> str | None:
    """Return `name` if it is fit to be recorded as a model's name."""
    return name if isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200 else None


def model_of(body: Any) -> str | None:
    for path in _MODEL:
        if name := model_name(field(body, *path)):
            return name
    return None


def id_of(body: Any) -> str | None:
    found = field(body, "id") or field(body, "response_id")
    return found if isinstance(found, str) else None


def new_text(item: Any) -> int:
    """How many characters a stream's item adds. Events that repeat the whole add none."""
    return sum(len(text) for text in _texts(item) if isinstance(text, str | bytes))


def _texts(item: Any) -> Iterator[Any]:
    yield item
    yield field(item, MOVED_TEXT)
    delta = field(item, "delta") or field(item, "content_block_delta", "delta")
    if isinstance(delta, str):
        yield None if field(item, "type") in _NOT_NEW_TEXT else delta
    elif delta is not None:
        yield from (field(delta, name) for name in ("text", "thinking", "partial_json"))
    for choice in items(item, "choices"):
        delta = field(choice, "delta")
        yield field(choice, "text")
        yield from (field(delta, name) for name in ("content", "refusal", "reasoning_content"))
        yield from (field(call, "function", "arguments") for call in items(delta, "tool_calls"))
    for candidate in items(item, "candidates"):
        yield from (field(part, "text") for part in items(candidate, "content", "parts"))


def ends_a_reply(item: Any) -> bool:
    """Whether the model has stopped with this item. Its usage may still follow."""
    if field(item, "type") in _LAST_EVENTS or field(item, "event_type") == "interaction.completed":
        return True
    if field(item, "stop_reason") or field(item, "server_content", "turn_complete"):
        return True
    choices = (*items(item, "choices"), *items(item, "candidates"))
    return bool(field(item, "message_stop")) or any(field(it, "finish_reason") for it in choices)


def searches(item: Any, body: Any) -> Iterator[tuple[str, Any]]:
    """The unit and id of each search that a reply shows. Most providers leave these out of the usage."""
    blocks = [field(item, "item"), *items(body, "output"), *items(body, "content")]
    for block in (*blocks, *items(body, "additional_kwargs", "tool_outputs")):
        kind = field(block, "type")
        if kind in ("server_tool_use", "server_tool_call"):
            kind = f"{field(block, 'name')}_call"
        if kind not in ("web_search_call", "file_search_call"):
            continue
        # Opening a page that a search found is free. A search in progress is shown again when it is done.
        action = field(block, "action", "type") or field(block, "args", "type")
        if action in (None, "search") and field(block, "status") in (None, "completed"):
            yield "web_searches" if kind == "web_search_call" else "storage_searches", field(block, "id")
    for holder in (
        *items(body, "candidates"),
        field(body, "response_metadata"),
        field(body, "server_content"),
    ):
        queries = items(holder, "grounding_metadata", "web_search_queries")
        yield from (("web_searches", query) for query in queries if query)


def automatic_rounds(contents: Any) -> int:
    """How many rounds of function calls a Gemini conversation ends with."""
    rounds = 0
    for content in reversed(contents if isinstance(contents, list | tuple) else ()):
        if any(field(part, "function_response") is not None for part in items(content, "parts")):
            rounds += 1
        elif field(content, "role") != "model":
            break
    return rounds


def is_refusal(error: BaseException) -> bool:
    """Whether a provider turned the request away, and so billed nothing. A framework may wrap its error."""
    for each in (error, error.__cause__):
        statuses = (
            field(each, "status_code"),
            field(each, "response", "status_code"),
            field(each, "response", "ResponseMetadata", "HTTPStatusCode"),  # Bedrock.
            field(each, "code"),  # Google.
        )
        for status in statuses:
            if isinstance(status, int):
                return 400 <= status < 500 or status in (503, 529)
    return False

"""What a request to a provider is: a call to a model, free, or refused. Whatever isn't listed is refused."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sayso._model.errors import Denied
from sayso._model.lookup import field


class Endpoint(NamedTuple):
    """An API whose replies state their usage."""

    #: A regular expression. It has a group if the path, not the body, names the model.
    path: str
    #: The field that holds the input. Rules see it as `messages`.
    input: str
    #: The fields that may limit the output. Rules see the one that is given as `max_tokens`.
    maxima: tuple[str, ...] = ()
    #: Whether the input has messages of the user's.
    is_conversation: bool = True
    #: Whether a stream states its usage only if the request asks for it.
    usage_on_request: bool = False


#: What Azure, Vertex AI and the APIs' versions put before a path.
_PREFIX = r"(?:/openai)?(?:/deployments/[^/]+)?(?:/upload)?(?:/v\d\w*)?(?:/projects/[^/]+/locations/[^/]+)?/"
_MODEL = r"(?:publishers/[^/]+/)?(?:models|tunedModels|endpoints)/([^/:]+)"
_ENDPOINTS = (
    Endpoint("chat/completions", "messages", ("max_completion_tokens", "max_tokens"), usage_on_request=True),
    Endpoint("completions", "prompt", ("max_tokens",), is_conversation=False, usage_on_request=True),
    Endpoint("responses(?:/compact)?", "input", ("max_output_tokens",)),
    Endpoint("embeddings", "input", is_conversation=False),
    Endpoint("images/generations", "prompt", is_conversation=False),
    Endpoint("messages", "messages", ("max_tokens",)),
    Endpoint(
        "publishers/anthropic/models/([^/:]+):(?:rawPredict|streamRawPredict)", "messages", ("max_tokens",)
    ),
    Endpoint(
        f"{_MODEL}:(?:generateContent|streamGenerateContent)",
        "contents",
        ("generationConfig.maxOutputTokens",),
    ),
    Endpoint(f"{_MODEL}:batchEmbedContents", "requests", is_conversation=False),
    Endpoint("interactions", "input", ("generation_config.max_output_tokens",)),
)
#: Requests that change something, and that providers don't bill.
_FREE = re.compile(
    f"{_PREFIX}(?:messages/count_tokens|responses/input_tokens|{_MODEL}:(?:countTokens|computeTokens)"
    "|moderations|files|uploads(?:/[^/]+/(?:parts|complete))?|conversations(?:/[^/]+(?:/items)?)?"
    "|publishers/anthropic/models/count-tokens:rawPredict|oauth/token|.+[/:]cancel)"
)


def is_free(method: str, path: str) -> bool:
    return method in ("GET", "HEAD", "DELETE") or _FREE.fullmatch(path) is not None


def not_covered(what: str) -> Denied:
    return Denied(
        f"{what} may spend money that sayso can't count, so a guarded client refuses it."
        " Do it with the plain client, inside a tool of your own that reports what it spends."
    )


class ModelRequest:
    """The body of a request to a model, and the arguments of `model` that stand for it.

    Raises Denied for any other request.
    """

    def __init__(self, method: str, path: str, content: bytes | None) -> None:
        matches = ((it, re.fullmatch(_PREFIX + it.path, path)) for it in _ENDPOINTS)
        found = next(((it, match) for it, match in matches if match), None)
        body = None
        with suppress(ValueError):
            body = json.loads(content) if found and content else None
        if found is None or method != "POST" or not isinstance(body, dict):
            raise not_covered(f"{method} {path}")
        self.endpoint, match = found
        self._model_in_path = match[1] if match.lastindex else None
        if body.get("background"):
            raise not_covered("A reply that is made in the background")
        if not (model := self._model_in_path or body.get("model")):
            raise not_covered("A request that names no model")
        self._body = body
        self.streams = bool(body.get("stream")) or path.endswith(":streamGenerateContent")
        asks_for_usage = field(body, "stream_options", "include_usage")
        #: Whether sayso asks for a stream's usage itself, so that the caller doesn't expect that event.
        self.adds_usage = self.streams and self.endpoint.usage_on_request and asks_for_usage is None
        maxima = self.endpoint.maxima
        given = (name for name in maxima if field(body, *name.split(".")) is not None)
        self._maximum = next(given, maxima[0] if maxima else "max_tokens").split(".")
        self.args: dict[str, Any] = {
            "tools": [],
            **{name: value for name, value in body.items() if name != self.endpoint.input},
            "model": model,
            "messages": body.get(self.endpoint.input, []),
            "max_tokens": field(body, *self._maximum),
        }

    def body_to_send(self, judged: Mapping[str, Any]) -> dict[str, Any] | None:
        """The body as checks and rewrites have left it, or None if the request can go as it is."""
        changed = {name: value for name, value in judged.items() if value != self.args.get(name)}
        removed = self.args.keys() - judged.keys()
        if not (changed or removed or self.adds_usage):
            return None
        fixed = {"stream", "background", *(["model"] if self._model_in_path else [])}
        for name in fixed & {*changed, *removed}:
            raise Denied(f"Policy error: a rewrite can't change the `{name}` of this client's request")
        body = dict(self._body)
        places = {"messages": [self.endpoint.input], "max_tokens": self._maximum}
        for name in (*changed, *removed):
            *outer, key = places.get(name, [name])
            holder = body
            if outer:
                holder = body[outer[0]] = dict(body.get(outer[0]) or {})
            if name in changed:
                holder[key] = changed[name]
            else:
                holder.pop(key, None)
        if self.adds_usage:
            body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
        return body

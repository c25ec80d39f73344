"""Where each provider's and framework's usage has its totals.

genai-prices reads the finer parts, such as audio and images. The counts here are those that limits and
the policy's own prices need, with or without that extra, and those that it doesn't read.
Each provider counts differently. What comes out always has totals that include their parts.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from sayso._metering import catalog
from sayso._model.lookup import field, items, whole
from sayso._model.usage import Counts


class Shape(NamedTuple):
    """Fields are given as dotted paths, with spaces between them."""

    #: A usage has this shape if it has any of these fields.
    marks: str
    #: The fields that add up to all input, and those that add up to all output.
    input: str
    output: str
    #: For each part, the fields in which one server or another states it.
    parts: Mapping[str, str]
    #: The provider and API, as genai-prices names them.
    api: tuple[str, str] | None = None
    #: Fields that genai-prices knows under another name, in camel case.
    renamed: Mapping[str, str] = {}


def _openai_parts(given: str, made: str) -> dict[str, str]:
    return {
        "cache_read_tokens": f"{given}.cached_tokens",
        "cache_write_tokens": f"{given}.cache_write_tokens",
        "thinking_tokens": f"{made}.reasoning_tokens",
    }


#: OpenAI's Chat Completions, with the fields that LiteLLM, OpenRouter, DeepSeek and others add.
_CHAT = Shape(
    "prompt_tokens",
    "prompt_tokens",
    "completion_tokens",
    {
        "cache_read_tokens": "prompt_tokens_details.cached_tokens cache_read_input_tokens"
        " prompt_cache_hit_tokens cached_tokens num_cached_tokens cached_prompt_text_tokens",
        "cache_write_tokens": "prompt_tokens_details.cache_write_tokens cache_creation_input_tokens"
        " prompt_tokens_details.cache_creation_tokens",
        "cache_write_1h_tokens": "cache_creation.ephemeral_1h_input_tokens"
        " prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
        "thinking_tokens": "completion_tokens_details.reasoning_tokens reasoning_tokens",
        "web_searches": "server_tool_use.web_search_requests prompt_tokens_details.web_search_requests",
    },
    ("openai", "chat"),
)
_IMAGES = Shape(
    "input_tokens_details.image_tokens", "input_tokens", "output_tokens", {}, ("openai", "images")
)
_RESPONSES = Shape(
    "input_tokens_details output_tokens_details.reasoning_tokens",
    "input_tokens",
    "output_tokens",
    _openai_parts("input_tokens_details", "output_tokens_details"),
    ("openai", "responses"),
)
#: OpenAI's Realtime API and transcriptions.
_REALTIME = Shape(
    "input_token_details.cached_tokens input_token_details.text_tokens input_token_details.audio_tokens"
    " output_token_details.audio_tokens",
    "input_tokens",
    "output_tokens",
    _openai_parts("input_token_details", "output_token_details"),
    ("openai", "realtime"),
)


def _langchain_part(details: str, name: str) -> str:
    # LangChain puts the service tier in front of a part's name.
    return " ".join(f"{details}_token_details.{tier}{name}" for tier in ("", "priority_", "flex_"))


_LANGCHAIN = Shape(
    "input_token_details output_token_details",
    "input_tokens",
    "output_tokens",
    {
        "cache_read_tokens": _langchain_part("input", "cache_read"),
        "cache_write_tokens": _langchain_part("input", "cache_creation"),
        "cache_write_5m_tokens": "input_token_details.ephemeral_5m_input_tokens",
        "cache_write_1h_tokens": "input_token_details.ephemeral_1h_input_tokens",
        "thinking_tokens": _langchain_part("output", "reasoning"),
        "input_audio_tokens": "input_token_details.audio",
        "output_audio_tokens": "output_token_details.audio",
        "output_image_tokens": "output_token_details.image",
    },
)
#: Pydantic AI's usage, which it has had genai-prices read already.
_PYDANTIC_AI = Shape(
    "cache_read_tokens",
    "input_tokens",
    "output_tokens",
    {
        **{
            name: name
            for media in ("audio", "image", "video")
            for name in (f"input_{media}_tokens", f"output_{media}_tokens", f"cache_{media}_read_tokens")
        },
        **{name: name for name in ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")},
        **{name: name for name in ("web_searches", "storage_searches", "output_citation_tokens")},
        "thinking_tokens": "output_reasoning_tokens details.reasoning_tokens",
    },
)
#: Gemini's generateContent, and its Live API, which says "response" for "candidates".
_GEMINI = Shape(
    "prompt_token_count candidates_token_count response_token_count total_token_count",
    "prompt_token_count tool_use_prompt_token_count",
    "candidates_token_count response_token_count thoughts_token_count",
    {"cache_read_tokens": "cached_content_token_count", "thinking_tokens": "thoughts_token_count"},
    ("google", "default"),
    {"responseTokensDetails": "candidatesTokensDetails"},
)
_INTERACTIONS = Shape(
    "total_input_tokens total_output_tokens",
    "total_input_tokens total_tool_use_tokens",
    "total_output_tokens total_thought_tokens",
    {"cache_read_tokens": "total_cached_tokens", "thinking_tokens": "total_thought_tokens"},
    ("google", "default"),
    {
        "inputTokensByModality": "promptTokensDetails",
        "outputTokensByModality": "candidatesTokensDetails",
        "cachedTokensByModality": "cacheTokensDetails",
        "toolUseTokensByModality": "toolUsePromptTokensDetails",
        "tokens": "tokenCount",
    },
)
#: Anthropic's Messages and Bedrock's Converse, whose input leaves the cache out.
_MESSAGES = Shape(
    "input_tokens output_tokens total_tokens",
    "input_tokens cache_read_input_tokens cache_creation_input_tokens cache_write_input_tokens",
    "output_tokens",
    {
        "cache_read_tokens": "cache_read_input_tokens",
        "cache_write_tokens": "cache_creation_input_tokens cache_write_input_tokens",
        "cache_write_1h_tokens": "cache_creation.ephemeral_1h_input_tokens",
        "thinking_tokens": "output_tokens_details.thinking_tokens",
        "web_searches": "server_tool_use.web_search_requests",
    },
)
#: The first that fits is taken.
_SHAPES = (_CHAT, _IMAGES, _RESPONSES, _REALTIME, _LANGCHAIN, _PYDANTIC_AI, _GEMINI, _INTERACTIONS, _MESSAGES)


def _present(usage: Any, paths: str) -> list[Any]:
    return [it for path in paths.split() if (it := field(usage, *path.split("."))) is not None]


def _numbers(usage: Any, paths: str) -> list[int]:
    return [whole(it) for it in _present(usage, paths) if whole(it) or it == 0]


def shape_of(usage: Any) -> Shape | None:
    return next((shape for shape in _SHAPES if _present(usage, shape.marks)), None)


def counts_of(shape: Shape, usage: Any) -> Counts:
    """The counts that a usage states. One that it doesn't state is absent, which is not the same as 0."""
    counts = {name: max(found) for name, paths in shape.parts.items() if (found := _numbers(usage, paths))}
    for name, paths in (("input_tokens", shape.input), ("output_tokens", shape.output)):
        if found := _numbers(usage, paths):
            counts[name] = sum(found)
    cached = counts.get("cache_read_tokens", 0) + counts.get("cache_write_tokens", 0)
    if cached > counts.get("input_tokens", 0):  # So this server leaves the cache out of its input.
        counts["input_tokens"] = counts.get("input_tokens", 0) + cached
    if total := _numbers(usage, "total_tokens total_token_count"):
        # Some servers leave thinking out of the output, but not out of the total.
        counts["output_tokens"] = max(
            counts.get("output_tokens", 0), total[0] - counts.get("input_tokens", 0)
        )
    for detail in items(usage, "cache_details"):  # Bedrock.
        if field(detail, "ttl") == "1h":
            counts["cache_write_1h_tokens"] = whole(field(detail, "input_tokens"))
    for tool in items(usage, "grounding_tool_count"):  # Gemini's Interactions.
        if field(tool, "type") == "google_search":
            counts["web_searches"] = whole(field(tool, "count"))
    if shape is _IMAGES and field(usage, "output_tokens_details") is None:
        counts["output_image_tokens"] = counts.get("output_tokens", 0)
    for name, parts in (
        ("cache_write_tokens", ("cache_write_5m_tokens", "cache_write_1h_tokens")),
        ("input_tokens", ("cache_read_tokens", "cache_write_tokens")),
        ("output_tokens", ("thinking_tokens",)),
    ):
        if (least := sum(counts.get(part, 0) for part in parts)) > counts.get(name, 0):
            counts[name] = least
    return counts


def finer_parts(shape: Shape, usage: Any) -> Counts:
    return catalog.parts(*shape.api, usage, shape.renamed) if shape.api else {}

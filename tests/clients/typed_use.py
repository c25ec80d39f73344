"""Never run: `.ci/run` checks with mypy that a guarded client keeps its types."""

from typing import assert_type

from anthropic import AsyncAnthropic
from anthropic.types import Message
from google import genai
from openai import OpenAI, Stream
from openai.types.chat import ChatCompletionChunk

from sayso import Guard


async def use(guard: Guard) -> None:
    openai = assert_type(guard.client(OpenAI()), OpenAI)
    chunks = openai.with_options(timeout=5).chat.completions.create(model="m", messages=[], stream=True)
    assert_type(chunks, Stream[ChatCompletionChunk])
    claude = assert_type(guard.client(AsyncAnthropic()), AsyncAnthropic)
    assert_type(await claude.messages.create(model="m", messages=[], max_tokens=1), Message)
    google = assert_type(guard.client(genai.Client()), genai.Client)
    assert_type(google.models.generate_content(model="m", contents="Hi").text, str | None)

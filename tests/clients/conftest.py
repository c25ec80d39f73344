import ssl

import anthropic
import openai
import pytest
from clients.provider import Provider
from google import genai


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """The provider speaks plain HTTP, and loading certificates would be most of each test's time."""
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args, **named: None)


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def connect(provider):
    """Call with a guard and the name of an SDK; gives its guarded client."""

    def make(guard, sdk, is_async=False):
        at = {"base_url": provider.url, "api_key": "not-a-key"}
        if sdk in ("google", "vertex"):
            options = {"base_url": provider.url}
            plain = genai.Client(api_key="not-a-key", vertexai=sdk == "vertex", http_options=options)
            return guard.client(plain).aio if is_async else guard.client(plain)
        module, name, options = {
            "openai": (openai, "OpenAI", {**at, "base_url": f"{provider.url}/proxy/v1"}),
            "azure": (
                openai,
                "AzureOpenAI",
                {"azure_endpoint": provider.url, "api_key": "not-a-key", "api_version": "1"},
            ),
            "anthropic": (anthropic, "Anthropic", at),
            "claude on vertex": (
                anthropic,
                "AnthropicVertex",
                {"base_url": f"{provider.url}/v1", "region": "r", "project_id": "p", "access_token": "no"},
            ),
        }[sdk]
        return guard.client(getattr(module, "Async" * is_async + name)(**options))

    return make

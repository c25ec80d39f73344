"""Listed prices, held to what genai-prices itself works out."""

from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers

from sayso._metering import catalog, prices
from sayso._model import amounts


@pytest.mark.parametrize(
    ("name", "dollars"),
    [
        ("openai/gpt-5", "1.25"),
        ("openai:gpt-5", "1.25"),
        ("text-embedding-3-small", "0.02"),
        ("models/gemini-2.5-flash", "0.3"),
        ("publishers/google/models/gemini-2.5-flash", "0.3"),
        ("projects/p/locations/global/publishers/anthropic/models/claude-opus-5", "5"),
        ("us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", "3.3"),
        ("us-gov.anthropic.claude-opus-5", "5.5"),
        ("global.anthropic.claude-opus-5", "5"),
        ("bedrock/converse/us-gov.anthropic.claude-opus-5", "5.5"),
        ("arn:aws-us-gov:bedrock:us-gov-west-1:1:inference-profile/us-gov.anthropic.claude-opus-5", "5.5"),
        ("us.amazon.nova-pro-v1:0", "0.8"),
    ],
)
def test_a_models_name_may_carry_its_provider_region_or_path(name, dollars):
    assert catalog.rates(name, None)["input"][0] == [0, dollars]


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google", "aws", "perplexity"])
@pytest.mark.parametrize(("size", "tier"), [(1, None), (300, None), (1, "fast"), (1, "flex"), (300, "batch")])
def test_costs_equal_those_of_genai_prices(provider, size, tier):
    counts = {
        "input_tokens": 1000 * size,
        "cache_read_tokens": 300,
        "cache_write_tokens": 70,
        "cache_write_1h_tokens": 30,
        "input_audio_tokens": 110,
        "cache_audio_read_tokens": 50,
        "input_image_tokens": 90,
        "cache_image_read_tokens": 20,
        "output_tokens": 450,
        "output_audio_tokens": 40,
        "output_image_tokens": 60,
        "web_searches": 3,
    }
    usage = genai_prices.Usage(**counts, output_reasoning_tokens=7)
    context = tier and dict.fromkeys(("speed", "service_tier", "processing"), tier)
    names = [m.id for it in providers if it.id == provider for m in it.models if m.is_match(m.id)]
    priced = {name: price for name in names if (price := catalog.rates(f"{provider}/{name}", tier))}
    assert len(priced) > 4
    for name, price in priced.items():
        theirs = genai_prices.calc_price(usage, name, provider_id=provider, price_context=context).total_price
        ours = amounts.as_decimal(prices.cost(price, {**counts, "thinking_tokens": 7}))
        assert abs(ours - theirs) < Decimal("1e-17"), name

"""List prices and context sizes, from genai-prices. Importing it takes 0.2 s, so do that late."""

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from linx.domain.usage import Usage


def list_price(provider_id: str, model: str, usage: Usage) -> float | None:
    """Return the dollars that one request costs, or None for a model that the library lacks.

    With no provider, it is the price of the model's own vendor.
    """
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return float(
            genai_prices.calc_price(tokens, model, provider_id=provider_id or None).total_price
        )
    except (LookupError, ValueError):
        # ValueError is for counts that contradict each other.
        return None


def listed_window(provider_id: str, model: str) -> int | None:
    """Return how many tokens the model takes, or None for one that the list lacks."""
    try:
        return get_snapshot().find_provider_model(model, None, provider_id, None)[1].context_window
    except LookupError:
        return None

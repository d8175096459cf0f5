"""The sizes of models' contexts, from the price list. Importing it takes 0.2 s, so do that late."""

from genai_prices.data_snapshot import get_snapshot


def listed_window(provider_id: str, model: str) -> int | None:
    """Return how many tokens the model takes, or None for one that the list lacks."""
    try:
        return get_snapshot().find_provider_model(model, None, provider_id, None)[1].context_window
    except LookupError:
        return None

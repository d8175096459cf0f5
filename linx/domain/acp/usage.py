"""What a turn used, from the figures that agents report."""

from linx.domain.acp.wire import Json, as_count, as_object, at
from linx.domain.backends.backend import Backend
from linx.domain.session import Usage


def read_usage(result: Json, backend: Backend) -> Usage:
    """Read a prompt's result, counting cached tokens in the input and reasoning in the output.

    Some agents have counted them in already and some have not. Their total tells which.
    """
    counts = {name: as_count(value) for name, value in as_object(result.get("usage")).items()}
    given_input, output, cached, cache_write, reasoning, total = (
        counts.get(f"{name}Tokens", 0)
        for name in ("input", "output", "cachedRead", "cachedWrite", "thought", "total")
    )
    all_input = given_input + cached + cache_write
    if total > output:
        all_input = min(all_input, total - output)
    if backend.total_omits_reasoning or total >= all_input + output + reasoning:
        output += reasoning
    return Usage(
        input_tokens=all_input,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=cache_write,
        reasoning_tokens=reasoning,
    )


def read_total_cost(update: Json) -> float | None:
    """Return the US dollars that a `usage_update` gives for the agent's whole session so far."""
    amount = at(update, "cost", "amount")
    if at(update, "cost", "currency") == "USD" and type(amount) in (int, float):
        # An agent that knows no price for a model says 0.
        return float(amount) if 0 < amount < 2**53 else None
    return None

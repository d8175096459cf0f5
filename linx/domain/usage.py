"""The tokens that a model used, and what they cost."""

import attrs


@attrs.frozen(kw_only=True)
class Usage:
    """Token counts and their cost.

    `input_tokens` includes those read from and written to the provider's cache, and
    `output_tokens` includes reasoning. `cost` is in US dollars, or None where it is unknown.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        """Add up two usages. The cost is unknown if that of any token is."""
        costs = [each.cost for each in (self, other) if each.total or each.cost is not None]
        known = [cost for cost in costs if cost is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            # Rounded, so that adding floats leaves no 0.30000000000000004 in a report.
            cost=round(sum(known), 10) if known and known == costs else None,
        )


@attrs.frozen
class ContextUse:
    """How many tokens are in an agent's context, and how many fit, where that is known."""

    used: int
    size: int | None = None

    @property
    def fraction(self) -> float | None:
        return self.used / self.size if self.size else None

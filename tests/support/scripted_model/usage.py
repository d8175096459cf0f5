"""Token counts, with a simulated prompt cache."""

import zlib
from itertools import accumulate

import attrs

from tests.support.scripted_model.prompt import chain, tokens_in

_LOOKBACK = 20  # How many blocks before a cache mark Claude searches for an earlier entry.


@attrs.frozen
class Usage:
    input: int  # With what was read from the cache and written to it.
    output: int  # With the reasoning.
    cached: int = 0
    written: int = 0
    reasoning: int = 0


class Meter:
    """Counts the requests that one server answers."""

    def __init__(self):
        self._cache = set()
        self._previous = []
        self._sent = self._unchanged = 0

    def prefix_share(self):
        return self._unchanged / self._sent if self._sent else 0.0

    def count(self, request, reply):
        parts = request.prompt.parts
        self._sent += request.prompt.tokens
        for part, earlier in zip(parts, self._previous, strict=False):
            if part.digest != earlier.digest:
                break
            self._unchanged += part.tokens
        self._previous = parts

        if not request.provider.counts_tokens:
            return Usage(10, 5)
        read = tokens_read(request)
        cached, written = self._use_cache(request)
        reasoning = tokens_in(reply.thought or "")
        said = reply.text + "".join(call.name + call.arguments for call in reply.calls)
        return Usage(read, tokens_in(said) + reasoning, min(cached, read), written, reasoning)

    def _use_cache(self, request):
        """Return how many tokens the request reads from the cache, and how many it writes."""
        parts, kind = request.prompt.parts, request.provider.cache
        # Entry N of both lists is about the first N parts.
        model = zlib.crc32(request.model.encode())
        prefixes = list(accumulate((part.digest for part in parts), chain, initial=model))
        tokens = list(accumulate((part.tokens for part in parts), initial=0))
        if kind == "automatic":
            hit = next((n for n in range(len(parts), 0, -1) if prefixes[n] in self._cache), 0)
            self._cache.update(prefixes[hit:])
            return tokens[hit], 0
        if kind is None or (request.api == "chat" and request.provider.name == "anthropic"):
            return 0, 0
        marks = [n for n, part in enumerate(parts, 1) if part.marks]
        if request.body.get("cache_control"):
            marks.append(len(parts))
        searched = (n for mark in marks for n in range(max(mark - _LOOKBACK, 1), mark + 1))
        hit = max((n for n in searched if prefixes[n] in self._cache), default=0)
        self._cache.update(prefixes[mark] for mark in marks)
        return tokens[hit], tokens[max(marks, default=0)] - tokens[hit]


def tokens_read(request):
    """Return the size of the input without what the server drops silently."""
    prompt, provider = request.prompt, request.provider
    tokens = prompt.tokens
    if not provider.tools:
        tokens -= sum(part.tokens for part in prompt.tools)
    if provider.context is None or tokens <= provider.context:
        return tokens
    # Ollama drops the oldest messages first, and then cuts what is left.
    for message, parts in zip(request.messages[:-1], prompt.messages, strict=False):
        if tokens > provider.context and message.get("role") != "system":
            tokens -= sum(part.tokens for part in parts)
    return min(tokens, provider.context)

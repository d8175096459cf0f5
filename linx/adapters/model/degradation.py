"""Finding out what a server drops without an error.

Ollama cuts a request that is longer than its context. llama.cpp ignores the tools when the model's
chat template has no place for them. A gateway to Claude caches nothing over OpenAI's APIs. All
three answer 200, so linx asks the server's own API or reads the usage.
"""

import re
from collections.abc import Mapping
from typing import Any

from linx.adapters.model.endpoint import Endpoint
from linx.adapters.model.errors import ApiError, FailureWording
from linx.domain.dialects import Api
from linx.domain.errors import AgentFailure
from linx.ports.model import Finished, ModelRequest

# With less, the tools and one read file already fill an agent's context.
AGENT_CONTEXT = 16_384
# Above the shortest prefix that any Claude model caches.
_CACHEABLE_TOKENS = 8192
# About one token each: a few letters, or any other character that shows.
_TOKEN = re.compile(r"[A-Za-z]{1,6}|\S")
_RAISE_CONTEXT = (
    "Restart it with `OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, or set num_ctx in a Modelfile."
)


class DegradationWarner:
    """Asks once for each model, when the server has loaded it, and gives each warning once."""

    def __init__(self, endpoint: Endpoint, server: FailureWording) -> None:
        self._endpoint, self._server = endpoint, server
        self._contexts: dict[str, int | None] = {}
        self._asked_about_tools: set[str] = set()
        # The conversations whose last request was long enough to be cached.
        self._cacheable: set[str] = set()
        self._warned: set[str] = set()

    async def before_reply(self, request: ModelRequest, headers: Mapping[str, str]) -> list[str]:
        """Return new warnings about a request that the server has just taken."""
        warnings = []
        if self._server.dialect.cuts_silently:
            warnings += await self._short_context(request)
        if request.tools and headers.get("server", "").startswith("llama.cpp"):
            warnings += await self._dropped_tools(request.model)
        return self._new(warnings)

    def after_reply(self, request: ModelRequest, finished: Finished) -> list[str]:
        """Return new warnings about what the reply's usage shows."""
        warnings, usage = [], finished.usage
        context = self._contexts.get(request.model)
        if context and usage.input_tokens >= context - 1:
            warnings.append(_was_cut(request.model, context))
        may_lose_cache = "claude" in request.model.lower() and finished.api != Api.MESSAGES
        if may_lose_cache and request.cache_key and usage.input_tokens > _CACHEABLE_TOKENS:
            uncached = not (usage.cached_tokens or usage.cache_write_tokens)
            if uncached and request.cache_key in self._cacheable:
                warnings.append(
                    f"{self._server.name} caches nothing for {request.model}, so each step pays "
                    "for the whole Thread again. If it serves Anthropic's own API, run "
                    f"`linx ai connect {self._server.name} --api messages`."
                )
            self._cacheable.add(request.cache_key)
        return self._new(warnings)

    def _new(self, warnings: list[str]) -> list[str]:
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        return fresh

    async def _short_context(self, request: ModelRequest) -> list[str]:
        model = request.model
        if model not in self._contexts:
            loaded = (await self._native("/api/ps")).get("models") or []
            own = (each for each in loaded if each.get("name") in (model, f"{model}:latest"))
            self._contexts[model] = next((each.get("context_length") for each in own), None)
        context = self._contexts[model]
        if not context or _was_cut(model, context) in self._warned:
            return []
        # The usage cannot tell when Ollama drops whole messages, so the size is estimated.
        texts = (
            text for m in request.messages for text in (m.text, *(c.arguments for c in m.calls))
        )
        if sum(len(_TOKEN.findall(text)) for text in texts) > context:
            return [_was_cut(model, context)]
        if request.tools and context < AGENT_CONTEXT:
            return [
                f"Ollama runs {model} with a context of {context:,} tokens, and silently drops "
                f"what does not fit. {_RAISE_CONTEXT}"
            ]
        return []

    async def _dropped_tools(self, model: str) -> list[str]:
        if model in self._asked_about_tools:
            return []
        self._asked_about_tools.add(model)
        abilities = (await self._native("/props")).get("chat_template_caps") or {}
        if abilities.get("supports_tools") is not False:
            return []
        return [
            f"The chat template of {model} drops tools, so the model cannot read, edit or run "
            "anything. Start llama-server with a model whose template has tools, or with "
            "--chat-template-file."
        ]

    async def _native(self, path: str) -> dict[str, Any]:
        """Return a document of the server's own API, which a proxy before it may not pass on."""
        try:
            document = await self._endpoint.get(self._server.url.removesuffix("/v1") + path)
        except (ApiError, AgentFailure):
            return {}
        return document if isinstance(document, dict) else {}


def _was_cut(model: str, context: int) -> str:
    return (
        f"Ollama runs {model} with a context of {context:,} tokens, so the model did not see all "
        f"of this Thread. {_RAISE_CONTEXT}"
    )

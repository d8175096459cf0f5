"""Finding out what a server on the user's own machine drops without an error.

Ollama cuts a request that is longer than its context, and llama.cpp ignores the tools when the
model's chat template has no place for them. Both answer 200, so each is asked on its own API.
"""

from collections.abc import Mapping
from typing import Any

from linx.adapters.model.endpoint import Endpoint
from linx.adapters.model.errors import ApiError, Server
from linx.domain.errors import AgentFailure
from linx.ports.model import ModelRequest

# With less, the tools and one read file already fill an agent's context.
AGENT_CONTEXT = 16_384
_CHARACTERS_A_TOKEN = 4
_RAISE_CONTEXT = (
    "Restart it with `OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, or set num_ctx in a Modelfile."
)


class SilentLosses:
    """Asks once for each model, when the server has loaded it, and gives each warning once."""

    def __init__(self, endpoint: Endpoint, server: Server) -> None:
        self._endpoint, self._server = endpoint, server
        self._contexts: dict[str, int | None] = {}
        self._asked_about_tools: set[str] = set()
        self._warned: set[str] = set()

    async def find(self, request: ModelRequest, headers: Mapping[str, str]) -> list[str]:
        """Return new warnings about a request that the server has just taken."""
        warnings = []
        if self._server.dialect.cuts_silently:
            warnings += await self._short_context(request)
        if request.tools and headers.get("server", "").startswith("llama.cpp"):
            warnings += await self._dropped_tools(request.model)
        fresh = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(fresh)
        return fresh

    async def _short_context(self, request: ModelRequest) -> list[str]:
        model = request.model
        if model not in self._contexts:
            loaded = (await self._native("/api/ps")).get("models") or []
            own = (each for each in loaded if each.get("name") in (model, f"{model}:latest"))
            self._contexts[model] = next((each.get("context_length") for each in own), None)
        if not isinstance(context := self._contexts[model], int):
            return []
        runs = f"Ollama runs {model} with a context of {context:,} tokens"
        size = sum(len(m.text) + sum(len(c.arguments) for c in m.calls) for m in request.messages)
        if size / _CHARACTERS_A_TOKEN > context:
            return [f"{runs}, so the model did not see all of this Thread. {_RAISE_CONTEXT}"]
        if request.tools and context < AGENT_CONTEXT:
            return [f"{runs}, and silently drops what does not fit. {_RAISE_CONTEXT}"]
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

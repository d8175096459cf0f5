"""linx connected to a scripted model that plays a real provider."""

import asyncio

import attrs
import pytest

import linx
from linx.adapters.system.clock import SystemClock
from linx.domain.events import NoteLevel, SessionNote
from tests.support.cli import KEY


@attrs.frozen
class Target:
    """A provider, one of its models, and the API that linx uses at that provider's own address."""

    provider: str
    model: str
    api: str | None = None

    @property
    def name(self):
        return f"{self.provider}/{self.model}"


ANTHROPIC = Target("anthropic", "claude-sonnet-5-6", "messages")
OPENAI = Target("openai", "gpt-6.2", "responses")
DEEPSEEK = Target("deepseek", "deepseek-flash")
OPENROUTER = Target("openrouter", "anthropic/claude-sonnet-5.6")
GEMINI = Target("google", "gemini-3-pro")
MISTRAL = Target("mistral", "magistral-medium-latest")
GROQ = Target("groq", "openai/gpt-oss-120b")
OLLAMA = Target("ollama", "qwen3")
LLAMA = Target("llama.cpp", "local.gguf")
ONE_FOR_EACH_API = [ANTHROPIC, OPENAI, DEEPSEEK]
TARGETS = [
    *ONE_FOR_EACH_API,
    *(OPENROUTER, GEMINI, MISTRAL, GROQ, OLLAMA, LLAMA),
    Target("anthropic", "claude-haiku-4-5", "messages"),
    Target("openrouter", "google/gemini-3-pro"),
    Target("openrouter", "deepseek/deepseek-flash"),
    Target("moonshot", "kimi-k3"),
    Target("minimax", "MiniMax-M3"),
    Target("zhipu", "glm-5"),
    attrs.evolve(LLAMA, api="messages"),
    attrs.evolve(LLAMA, api="responses"),
]


def for_each(targets):
    return pytest.mark.parametrize("target", targets, ids=lambda t: f"{t.name}:{t.api or 'chat'}")


def rule(match, *steps):
    """A rule that also answers a chat, which offers no tools."""
    return {"match": match, "steps": list(steps), "side_requests": True}


def read(path, **more):
    return {"tool": "read", "args": {"path": path}, **more}


def connect(cli, target, server, name=None):
    """Connect the server with the installed command."""
    api = ["--api", target.api] if target.api else []
    place = ["--base-url", f"{server.url}/v1", "--api-key", KEY, "--model", target.model]
    return cli("ai", "connect", name or target.provider, *place, *api)


def posts(server):
    return [request for request in server.requests() if request["method"] == "POST"]


class NoWaiting(SystemClock):
    async def sleep(self, seconds):
        await asyncio.sleep(0)


@attrs.define
class Stage:
    """A client whose retries take no time. `events` are those of every Session that it opens."""

    client: linx.Client
    scripted: object
    folder: object
    events: list = attrs.field(factory=list)

    async def serve(self, target, *rules, name=None, **traits):
        """Start the target's provider with these rules, and connect it, by default as itself."""
        server = self.scripted(*rules, provider=target.provider, **traits)
        await self.client.providers.connect(
            name or target.provider,
            api_key=KEY,
            base_url=f"{server.url}/v1",
            model=target.model,
            api=target.api,
        )
        return server

    def session(self, **options):
        place = {} if "resume" in options else {"cwd": self.folder}
        return _Watched(self.client.session(allow="*", **place, **options), self.events)

    def notes(self, level=NoteLevel.WARNING):
        return [e.message for e in self.events if isinstance(e, SessionNote) and e.level is level]


@attrs.frozen
class _Watched:
    opening: object
    events: list

    async def __aenter__(self):
        session = await self.opening.__aenter__()
        session.subscribe(self.events.append)
        return session

    async def __aexit__(self, *exception):
        return await self.opening.__aexit__(*exception)


@pytest.fixture
async def stage(cli, scripted):
    for name in "abc":
        (cli.cwd / name).write_text(f"the text of {name}")
    async with linx.open(clock=NoWaiting()) as client:
        yield Stage(client, scripted, cli.cwd)

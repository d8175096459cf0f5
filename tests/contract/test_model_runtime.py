"""What every ModelRuntime promises. The embedded one is a real model, so no wording is asserted."""

import asyncio
import os
from contextlib import aclosing

import pytest

from linx.adapters.model.embedded import EmbeddedRuntime
from linx.adapters.model.runtime import provider_runtime
from linx.adapters.system.children import Children
from linx.adapters.system.clock import SystemClock
from linx.domain.errors import LinxError
from linx.domain.events import AssistantDelta
from linx.domain.masking import Secrets
from linx.domain.providers import Connection
from linx.ports.model import ContextOverflow, Finished, ModelMessage, ModelRequest
from tests.support.embedded import SMALLEST, hub_environment
from tests.support.raw_server import DONE, HANG, chunk, document, error, event, stream

STORY = "Tell me a very long story."


def like_a_real_server(body):
    if body is None:
        return document({"data": [{"id": SMALLEST}]})
    text = body["messages"][-1]["content"]
    if body["model"] != SMALLEST:
        return error(404, "The model does not exist", "model_not_found")
    if len(text) > 10_000:
        return error(400, "the request exceeds the available context size")
    usage = event({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}})
    rest = [HANG] if text == STORY else [chunk("stop"), usage, DONE]
    return stream(chunk(content="Hello"), *rest)


@pytest.fixture(params=["openai", pytest.param("embedded", marks=pytest.mark.online)])
async def runtime(request, server, tmp_path):
    server.answer(like_a_real_server)
    children = Children(tmp_path / "run")
    if request.param == "embedded":
        yield EmbeddedRuntime(children, {**os.environ, **hub_environment()})
    else:
        yield provider_runtime(
            Connection(provider="gw", base_url=server.url, api_key=""), SystemClock(), Secrets()
        )
    await children.close()


def asking(text="Say hello.", model=SMALLEST):
    return ModelRequest(model=model, messages=[ModelMessage("user", text)])


async def answers(runtime):
    *pieces, last = [piece async for piece in runtime.stream(asking())]
    assert isinstance(last, Finished)
    assert not any(isinstance(piece, Finished) for piece in pieces)
    assert "".join(piece.text for piece in pieces if isinstance(piece, AssistantDelta)).strip()
    return last


async def test_replies_end_with_their_usage_even_when_asked_for_at_once(runtime):
    for finished in await asyncio.gather(answers(runtime), answers(runtime)):
        assert finished.usage.input_tokens > 0 and finished.usage.output_tokens > 0


async def test_it_lists_its_models(runtime):
    assert SMALLEST in [model.id for model in await runtime.models()]


async def test_an_overlong_request_fails_before_any_text(runtime):
    with pytest.raises(ContextOverflow):
        async for piece in runtime.stream(asking("hello world " * 6000)):
            assert not isinstance(piece, AssistantDelta)

    await answers(runtime)


async def test_an_unknown_model_is_an_error_that_points_to_the_list(runtime):
    with pytest.raises(LinxError, match="linx models"):
        await anext(runtime.stream(asking(model="./no such model")))


async def test_it_is_usable_after_a_reply_is_closed(runtime):
    async with aclosing(runtime.stream(asking(STORY))) as pieces:
        while not isinstance(await anext(pieces), AssistantDelta):
            pass

    await answers(runtime)


async def test_it_is_usable_after_a_reply_is_cancelled(runtime):
    began = asyncio.Event()

    async def listen():
        async for piece in runtime.stream(asking(STORY)):
            if isinstance(piece, AssistantDelta):
                began.set()

    listening = asyncio.create_task(listen())
    await began.wait()
    listening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await listening

    await answers(runtime)

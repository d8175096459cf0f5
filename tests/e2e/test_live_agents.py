"""One real turn with each agent that is set up here: `LINX_SMOKE_LIVE=acp pytest -m live`.

`LINX_SMOKE_MODELS=claude=haiku,codex=M` picks models, and `LINX_SMOKE_TIMEOUT_MS` the patience.
"""

import asyncio
import os

import pytest

import linx
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import EndReason
from linx.protocols.backends import BUILT_IN_BACKENDS
from tests.support.sdk import app_of

# Taken before the fixtures give each test a throw-away home: this one needs the person's own.
ENV = dict(os.environ)

pytestmark = [
    pytest.mark.live,
    pytest.mark.timeout(0),
    pytest.mark.skipif(
        "acp" not in ENV.get("LINX_SMOKE_LIVE", ""), reason="LINX_SMOKE_LIVE does not name it"
    ),
]


@pytest.mark.parametrize("backend", BUILT_IN_BACKENDS)
async def test_the_agent_answers(backend, tmp_path):
    pairs = (pair.partition("=") for pair in ENV.get("LINX_SMOKE_MODELS", "").split(","))
    model = {name.strip(): model.strip() for name, _, model in pairs}.get(backend)
    async with linx.open(env=ENV) as client:
        if not client.backends.get(backend).installed:
            pytest.skip(f"{backend} is not installed")
        try:
            async with (
                asyncio.timeout(int(ENV.get("LINX_SMOKE_TIMEOUT_MS", 300_000)) / 1000),
                client.session(backend, cwd=tmp_path, model=model) as session,
            ):
                turn = await session.prompt("Reply with the one word: pong. Use no tools.")
        except AgentFailure as failure:
            has_key = await app_of(client).backends.connection(backend)
            if failure.failure_class is FailureClass.AUTH and not has_key:
                pytest.skip(f"{backend} has no key in the Pod, and is not signed in")
            raise

    assert (turn.reason, "pong" in turn.text.lower()) == (EndReason.END_TURN, True)

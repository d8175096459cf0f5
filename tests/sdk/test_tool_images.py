"""An image that the built-in agent reads, on its way to each provider."""

import base64
import json

import pytest
from PIL import Image

from tests.support.official_types import check_request
from tests.support.providers import (
    ANTHROPIC,
    DEEPSEEK,
    MISTRAL,
    OPENAI,
    OPENROUTER,
    for_each,
    posts,
    read,
    rule,
    stage,  # noqa: F401
)

LOOK = rule("look", {"calls": [read("shot.png"), read("a")]}, {"text": "Seen."})


@pytest.fixture
def shot(cli):
    Image.new("RGB", (8, 8), "red").save(cli.cwd / "shot.png")
    return base64.b64encode((cli.cwd / "shot.png").read_bytes()).decode()


@for_each([ANTHROPIC, OPENAI, OPENROUTER, MISTRAL])
async def test_it_is_sent_in_the_official_form_also_after_a_resume(stage, target, shot):  # noqa: F811
    server = await stage.serve(target, LOOK, images=True)

    async with stage.session() as session:
        await session.prompt("look")
    (stage.folder / "shot.png").unlink()
    async with stage.session(resume=session.id) as session:
        await session.prompt("again")

    assert server.refusals == []
    assert server.losses == []
    for request in (posts(server)[1], posts(server)[-1]):
        assert json.dumps(request["body"]).count(shot) == 1
        if target is not MISTRAL:
            check_request(request["path"], request["body"])


@for_each([ANTHROPIC, OPENAI, DEEPSEEK])
async def test_a_text_only_model_and_its_user_are_told(stage, target, shot):  # noqa: F811
    server = await stage.serve(target, LOOK, images=False)

    async with stage.session() as session:
        assert (await session.prompt("look")).text == "Seen."

    assert "The image shot.png cannot be shown" in json.dumps(posts(server)[-1]["body"])
    assert "refused the image shot.png" in stage.notes()[0]

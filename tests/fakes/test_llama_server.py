"""The scripted model's llama.cpp answers as the real server does."""

import re

import httpx
import pytest

from tests.fakes.conversation import Conversation

pytestmark = pytest.mark.real

APIS = ["chat", "responses", "messages"]
CONTEXT = 512
USER = {"role": "user", "content": "What is the capital of France?"}
ASSISTANT = {"type": "message", "role": "assistant", "content": "Paris"}
URL = "data:image/png;base64,AAAA"
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": URL}},
    "responses": {"type": "input_image", "image_url": URL},
    "messages": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
    },
}
# Fields that only the real server has, or only the scripted one, and that no client needs.
UNIMPORTANT = {
    *("timings", "system_fingerprint", "logprobs", "annotations", "created_at", "model"),
    *("error", "incomplete_details", "parallel_tool_calls", "tool_choice", "tools"),
}


@pytest.fixture
def both(llama, scripted):
    """Start the same conversation with the real server and with the scripted one."""

    def start(api, template, history=(USER,), step=None):
        traits = {"tools": template == "tools", "alternating": template == "alternating"}
        fake = scripted(
            fallback=step, provider="llama.cpp", images=False, context=CONTEXT, **traits
        )
        talks = [Conversation(server, api) for server in (llama(template, context=CONTEXT), fake)]
        for talk in talks:
            talk.history[:] = history
        return talks

    return start


def paths(value, path=""):
    """Yield the path of each field that holds something, and each `type` and status."""
    if isinstance(value, list):
        for each in value:
            yield from paths(each, path)
    elif isinstance(value, dict):
        for name in value.keys() - UNIMPORTANT:
            yield from paths(value[name], f"{path}/{value.get('type', '')}.{name}")
    elif value is not None:
        yield f"{path}={value}" if path.endswith(("status", "_reason")) else path


@pytest.mark.parametrize("api", APIS)
def test_text_up_to_the_length_limit_streams_alike(both, api):
    real, fake = both(api, "own", step={"text": "The capital", "finish": "length"})
    options = {"max_tokens": 2, "stream_options": {"include_usage": True}}

    assert set(paths(fake.events(**options))) == set(paths(real.events(**options)))


@pytest.mark.parametrize("api", APIS)
def test_a_call_streams_alike(both, api):
    ask = {"role": "user", "content": "Read a.txt. Reply only with <tool_call>"}
    real, fake = both(api, "tools", [ask], step={"tool": "read", "args": {"path": "a.txt"}})
    options = {"tool_choice": {"type": "any"} if api == "messages" else "required"}

    assert set(paths(fake.events(**options))) == set(paths(real.events(**options)))


@pytest.mark.parametrize(
    ("api", "template", "history"),
    [
        *((api, "own", [USER | {"content": "word " * 900}]) for api in APIS),
        *((api, "own", [USER | {"content": [IMAGES[api]]}]) for api in APIS),
        *((api, "own", [USER, ASSISTANT, ASSISTANT]) for api in ("chat", "messages")),
        *((api, "alternating", [USER, USER]) for api in APIS),
        ("chat", "own", [USER, {"role": "assistant"}, USER]),
        ("responses", "own", [USER, {"role": "assistant", "content": "Paris"}, USER]),
        ("responses", "own", [USER, {"type": "reasoning", "summary": []}, ASSISTANT, USER]),
    ],
)
def test_they_refuse_alike(both, api, template, history):
    def gist(response):
        error = response.json()["error"]
        last_line = re.sub(r"\d+", "N", error["message"]).splitlines()[-1]
        return response.status_code, error.keys(), error["type"], last_line

    real, fake = (talk.post(stream=True) for talk in both(api, template, history))

    assert gist(fake) == gist(real)
    assert fake.headers["server"] == real.headers["server"]


@pytest.mark.parametrize(("template", "has_tools"), [("own", False), ("tools", True)])
def test_both_show_whether_the_template_drops_tools(both, template, has_tools):
    caps = []
    for talk in both("chat", template):
        url = talk.server.url
        caps.append(httpx.get(f"{url}/props").json()["chat_template_caps"])
        prompt = httpx.post(f"{url}/apply-template", json=talk.body).json()["prompt"]
        offered, plain = (talk.post(max_tokens=1, **more) for more in ({}, {"tools": []}))
        counts = [response.json()["usage"]["prompt_tokens"] for response in (offered, plain)]

        assert caps[-1]["supports_tools"] is has_tools
        assert ('"read"' in prompt) is has_tools
        assert (counts[0] > counts[1]) is has_tools
        assert httpx.get(f"{url}/v1/models").json()["data"][0]["meta"]["n_ctx"] == CONTEXT
    assert caps[0] == caps[1]


def test_the_converted_model_makes_sense(both):
    real, _ = both("chat", "own")

    assert "Paris" in real.post(max_tokens=8).json()["choices"][0]["message"]["content"]

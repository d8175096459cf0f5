"""The official `anthropic` and `openai` clients take the scripted model for the real thing."""

import json

import pytest

from tests.fakes.conversation import ARGS, RULE, TOOLS, Conversation
from tests.support.official_types import InvalidRequest, check_request
from tests.support.scripted_model import PROVIDERS

GO = {"role": "user", "content": "go"}
streamed_or_not = pytest.mark.parametrize("streamed", [True, False])


# Imported late, so that collecting the other tests stays quick.
@pytest.fixture
def anthropic():
    import anthropic

    return anthropic


@pytest.fixture
def openai():
    import openai

    return openai


def claude(anthropic, server):
    settings = {"max_retries": 0, "_strict_response_validation": True}
    return anthropic.Anthropic(base_url=server.url, api_key="k", **settings)


def gpt(openai, server, strict=True):
    settings = {"max_retries": 0, "_strict_response_validation": strict}
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="k", **settings)


def ask_claude(client, history, streamed=True):
    request = {"model": "m", "max_tokens": 99, "messages": history, "tools": [TOOLS["messages"]]}
    request["thinking"] = {"type": "adaptive", "display": "summarized"}
    if not streamed:
        return client.messages.create(**request)
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()


def ask_responses(client, history, streamed=True):
    request = {"model": "m", "input": history, "tools": [TOOLS["responses"]], "store": False}
    request["reasoning"] = {"summary": "auto"}
    if not streamed:
        return client.responses.create(**request)
    with client.responses.stream(**request) as stream:
        return stream.get_final_response()


def ask_chat(client, history, streamed=True):
    from openai.lib.streaming.chat import ChatCompletionStreamState

    request = {"model": "gpt-5.4", "messages": history, "tools": [TOOLS["chat"]]}
    if not streamed:
        return client.chat.completions.create(**request)
    # The accumulator of `completions.stream`, which itself takes only strict tools.
    state, usage = ChatCompletionStreamState(), {"include_usage": True}
    for chunk in client.chat.completions.create(**request, stream=True, stream_options=usage):
        state.handle_chunk(chunk)
    return state.get_final_completion()


@streamed_or_not
def test_messages_round_trip_a_thought_and_a_call(anthropic, scripted, streamed):
    server = scripted(RULE, provider="anthropic")
    client = claude(anthropic, server)

    first = ask_claude(client, [GO], streamed)
    thought, text, call = first.content
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "x"}
    said = {"role": "assistant", "content": first.content}
    second = ask_claude(client, [GO, said, {"role": "user", "content": [result]}], streamed)

    assert thought.thinking == "Let me look."
    assert text.text == "Reading."
    assert call.input == ARGS
    assert first.usage.input_tokens == server.requests()[0]["usage"]["input"]
    assert second.content[0].text == "Done."
    assert server.losses == []
    check_request("/v1/messages", server.requests()[-1]["body"], extras={})


@streamed_or_not
def test_responses_round_trip_a_thought_and_a_call(openai, scripted, streamed):
    server = scripted(RULE, provider="openai")
    client = gpt(openai, server)

    first = ask_responses(client, [GO], streamed)
    thought, _, call = first.output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "x"}
    second = ask_responses(client, [GO, *first.output, result], streamed)

    assert thought.summary[0].text == "Let me look."
    assert first.output_text == "Reading."
    assert json.loads(call.arguments) == ARGS
    assert first.usage.output_tokens_details.reasoning_tokens == 3
    assert second.output_text == "Done."
    assert second.usage.input_tokens_details.cached_tokens == first.usage.input_tokens
    assert server.losses == []
    check_request("/v1/responses", server.requests()[-1]["body"], extras={})


@streamed_or_not
@pytest.mark.parametrize(
    "provider", ["generic", "openai", "deepseek", "minimax", "zhipu", "ollama"]
)
def test_chat_round_trips_a_thought_and_a_call(openai, scripted, provider, streamed):
    server = scripted(RULE, provider=provider)
    client = gpt(openai, server)

    first = ask_chat(client, [GO], streamed)
    message = first.choices[0].message
    (call,) = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "x"}
    second = ask_chat(client, [GO, message, result], streamed)

    assert message.content.endswith("Reading.")
    assert json.loads(call.function.arguments) == ARGS
    assert first.usage.prompt_tokens == server.requests()[0]["usage"]["input"]
    assert second.choices[0].message.content == "Done."
    assert server.losses == []


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_chat_helper_reads_text_from_every_provider(openai, scripted, provider):
    client = gpt(openai, scripted(fallback={"text": "Hello, 世界."}, provider=provider))

    with client.chat.completions.stream(model="m", messages=[GO]) as stream:
        assert stream.get_final_completion().choices[0].message.content == "Hello, 世界."


@pytest.mark.parametrize(
    ("status", "name"),
    [(400, "BadRequestError"), (401, "AuthenticationError"), (429, "RateLimitError")],
)
def test_a_status_raises_its_error(anthropic, openai, scripted, status, name):
    server = scripted(fallback={"status": status, "message": "No way."})

    with pytest.raises(getattr(anthropic, name), match="No way"):
        ask_claude(claude(anthropic, server), [GO])
    with pytest.raises(getattr(openai, name), match="No way"):
        ask_responses(gpt(openai, server), [GO])


def test_a_failure_midway_raises(anthropic, openai, scripted):
    server = scripted(fallback={"text": "Half", "fail_midway": {"status": 529, "message": "Busy."}})

    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask_claude(claude(anthropic, server), [GO])
    with pytest.raises(openai.APIError, match="Busy"):
        ask_chat(gpt(openai, server), [GO])
    *_, last = gpt(openai, server).responses.create(model="m", input="go", stream=True)
    assert last.response.error.message == "Busy."


def test_a_dropped_connection_raises(openai, scripted):
    with pytest.raises(openai.APIConnectionError):
        ask_chat(gpt(openai, scripted(fallback={"drop": True})), [GO])


def test_claudes_models_are_paged(anthropic, scripted):
    names = [f"claude-{number}" for number in range(45)]
    server = scripted(provider="anthropic", models=names, max_output=8000, context=9000)
    client = anthropic.Anthropic(base_url=server.url, api_key="k")

    assert [model.id for model in client.models.list()] == names
    assert len(server.requests()) == 3
    assert client.models.retrieve("claude-7").max_tokens == 8000
    assert client.models.retrieve("claude-7").max_input_tokens == 9000
    with pytest.raises(anthropic.NotFoundError):
        client.models.retrieve("claude-99")


@pytest.mark.parametrize(
    ("api", "spoil", "words"),
    [
        ("messages", lambda body: body.pop("max_tokens"), "body.max_tokens: .* requires it"),
        ("messages", lambda body: body.update(max_tokens="9"), "expected int"),
        ("messages", lambda body: body.update(max_tokens=True), "expected int"),
        ("messages", lambda body: body.update(store=False), "body.store: .* no such field"),
        ("messages", lambda body: body["messages"][1]["content"][0].pop("signature"), "signature"),
        ("messages", lambda body: body["messages"][1]["content"][2].update(input="{}"), "2.input"),
        ("responses", lambda body: body["tools"][0].pop("strict"), "tools.0.strict"),
        ("responses", lambda body: body["input"][3].update(arguments={}), "3.arguments"),
        ("responses", lambda body: body["input"][1]["summary"][0].update(x=1), "summary.0.x"),
        ("chat", lambda body: body["messages"][1]["tool_calls"][0].update(index=0), "0.index"),
        ("chat", lambda body: body["messages"][0].update(reasoning_content=""), "0.reasoning"),
        ("chat", lambda body: body["messages"][0].update(role="human"), "0.role"),
    ],
)
def test_the_official_types_catch_a_fault_at_any_depth(scripted, api, spoil, words):
    talk = Conversation(scripted(RULE), api)
    talk.step()
    check_request(talk.path, talk.body)

    spoil(talk.body)

    with pytest.raises(InvalidRequest, match=words):
        check_request(talk.path, talk.body)

"""Each case spoils one thing in a conversation that the provider has just accepted.

After one step, the history is: on chat [user, assistant, tool]; on messages [user, assistant with
thinking, text and call, user]; on responses [user, reasoning, message, call, result].
"""

import copy

import pytest

from tests.fakes.conversation import RULE, SCHEMA, Conversation
from tests.support.scripted_model import PROVIDERS
from tests.support.scripted_model.request import Request
from tests.support.scripted_model.wording import DEFAULTS

GONE = object()
USER = {"role": "user", "content": "more"}
ASSISTANT = {"role": "assistant", "content": "Well"}
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
CLOSED = SCHEMA | {"additionalProperties": False}
BUDGET = {"type": "enabled", "budget_tokens": 1024}
DROP_BLOCK = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def put(path, value):
    """Set or remove a field of the body. A path that starts with a number is in the history."""

    def change(talk):
        *parents, last = [int(each) if each.isdigit() else each for each in path.split(".")]
        target = talk.history if path[0].isdigit() else talk.body
        for name in parents:
            target = target[name]
        if value is GONE:
            del target[last]
        else:
            target[last] = value

    return change


def add(*messages):
    return lambda talk: talk.history.extend(messages)


def again(*positions):
    return lambda talk: talk.history.extend([copy.deepcopy(talk.history[n]) for n in positions])


def header(name, value=GONE):
    return lambda talk: (
        talk.headers.pop(name) if value is GONE else talk.headers.update({name: value})
    )


def trait(**traits):
    return lambda talk: talk.server.set(**traits)


def path(new):
    return lambda talk: setattr(talk, "path", new)


def case(where, status, words, *changes):
    """`where` is "PROVIDER API [MODEL]". Status 200 expects a silent loss."""
    return pytest.param(where.split(), status, words, changes, id=f"{where}: {words}")


CALL_ID = "1.tool_calls.0.id"
SIGNATURE = "1.tool_calls.0.extra_content.google.thought_signature"
CLAUDE, HAIKU = "anthropic messages claude-opus-5-6", "anthropic messages claude-haiku-4-5"
GPT, GPT_CHAT = "openai responses gpt-6.2-astra", "openai chat gpt-5.4"
ROUTED_CLAUDE = "openrouter chat anthropic/claude-sonnet-5.6"
CASES = [
    case("generic chat", 400, "did not have response messages", put("2", USER)),
    case("generic chat", 400, "must be a response to a preceeding", put("2.tool_call_id", "x")),
    case("generic chat", 400, "Duplicate value for 'tool_call_id'", again(2)),
    case("generic chat", 400, "Missing required parameter: 'model'", put("model", GONE)),
    case("generic chat", 400, "messages[0].role", put("0.role", "human")),
    case("generic chat", 400, "function.arguments", put("1.tool_calls.0.function.arguments", {})),
    case("generic chat", 400, "expected a string, got null", add({"role": "assistant"})),
    case("generic chat", 400, "not valid", put("0", "go")),
    case("generic chat", 400, "must alternate", trait(alternating=True), add(USER, USER)),
    case("generic messages", 400, "without `tool_result` blocks", put("2", USER)),
    case("generic messages", 400, "unexpected `tool_use_id`", put("2.content.0.tool_use_id", "x")),
    case("generic messages", 400, "must have a single result", again(2)),
    case("generic messages", 400, "max_tokens: Field required", put("max_tokens", GONE)),
    case("generic responses", 400, "No tool output found", put("4", GONE)),
    case("generic responses", 400, "No tool call found", put("3", GONE)),
    case("generic responses", 400, "Duplicate tool output", again(4)),
    case("generic responses", 400, "'input_text'", put("2.content.0.type", "input_text")),
    case(CLAUDE, 401, "x-api-key header is required", header("x-api-key"), header("authorization")),
    case(CLAUDE, 401, "invalid x-api-key", trait(key="another")),
    case(CLAUDE, 400, "anthropic-version", header("anthropic-version")),
    case(CLAUDE, 404, "Not found", path("/v1/responses")),
    case(CLAUDE, 404, "model: claude-opus-5-6", trait(models=["other"])),
    case(CLAUDE, 400, "store: Extra inputs", put("store", False)),
    case(CLAUDE, 400, "cache_control: Extra", put("1.content.0.cache_control", {"type": "x"})),
    case(CLAUDE, 400, "block_binding: Extra", put("thinking", DROP_BLOCK)),
    case(CLAUDE, 400, "should match pattern", put("1.content.2.id", "functions.read:0")),
    case(CLAUDE, 400, "ids must be unique", again(1, 2)),
    case(CLAUDE, 400, "blocks must be non-empty", put("1.content.1.text", " ")),
    case(CLAUDE, 400, "must have non-empty content", add({"role": "user", "content": []})),
    case(CLAUDE, 400, "prefill", add(ASSISTANT)),
    case(CLAUDE, 400, "Found 5", add({"role": "user", "content": [MARKED] * 5})),
    case(CLAUDE, 400, "at the top level", put("tools.0.input_schema.anyOf", [])),
    case(CLAUDE, 400, "`temperature`", put("temperature", 0.2)),
    case(CLAUDE, 400, "thinking.type.enabled", put("thinking", BUDGET)),
    case(CLAUDE, 400, "Invalid `signature`", put("1.content.0.thinking", "masked")),
    case(CLAUDE, 400, "`thinking` block", put("model", "claude-sonnet-5-6")),
    case(CLAUDE, 400, "bound to a different", put("system", "New rules.")),
    case(CLAUDE, 400, "different conversation", put("tools.0.description", "New.")),
    case(CLAUDE, 400, "Remove the block", put("0.content", "go on")),
    case(CLAUDE, 400, "prompt is too long", trait(context=10)),
    case(CLAUDE, 400, "max_tokens: 2000 > 1000", trait(max_output=1000)),
    case(
        CLAUDE,
        400,
        "cannot be empty",
        put("2.content.0.is_error", True),
        put("2.content.0.content", ""),
    ),
    case(
        CLAUDE,
        400,
        "must be type `text`",
        put("2.content.0.is_error", True),
        put("2.content.0.content", [BLOCK]),
    ),
    case(
        CLAUDE,
        400,
        "explicitly set to false",
        put("output_config", {"format": {"type": "json_schema", "schema": SCHEMA}}),
    ),
    case(CLAUDE, 200, "was not sent back", put("1.content.0", GONE)),
    case(
        CLAUDE,
        200,
        "the history changed",
        put("system", "New rules."),
        put("thinking", DROP_BLOCK),
        header("anthropic-beta", "thinking-binding-controls-2026-08-01"),
    ),
    case(HAIKU, 400, "adaptive thinking", put("thinking", {"type": "adaptive"})),
    case(HAIKU, 400, "effort parameter", put("output_config", {"effort": "low"})),
    case(HAIKU, 400, "budget_tokens", put("thinking", BUDGET), put("max_tokens", 1024)),
    case(HAIKU, 400, "Expected `thinking`", put("thinking", BUDGET), put("1.content.0", GONE)),
    case(GPT, 401, "didn't provide an API key", header("authorization")),
    case(GPT, 404, "does not exist", trait(models=[])),
    case(GPT, 400, "Unknown parameter: 'max_tokens'", put("max_tokens", 100)),
    case(GPT, 400, "'temperature'", put("temperature", 0)),
    case(GPT, 400, "below minimum", put("max_output_tokens", 8)),
    case(GPT, 400, "maximum length 64", put("3.call_id", "c" * 65)),
    case(GPT, 400, "begins with 'fc'", put("3.id", "toolu_1")),
    case(GPT, 400, "Duplicate item", again(2)),
    case(GPT, 404, "not persisted", put("1.encrypted_content", GONE)),
    case(GPT, 400, "could not be verified", put("model", "gpt-5.6")),
    case(GPT, 400, "required following item", put("2", USER)),
    case(GPT, 400, "required 'reasoning' item", put("2", GONE), put("1", GONE)),
    case(GPT, 400, "at the top level", put("tools.0.parameters.anyOf", [])),
    case(GPT, 400, "'additionalProperties'", put("tools.0.strict", True)),
    case(
        GPT, 400, "Missing 'path'", put("tools.0.strict", True), put("tools.0.parameters", CLOSED)
    ),
    case(
        GPT, 400, "'reasoning.effort'", trait(reasoning=False), put("reasoning", {"effort": "low"})
    ),
    case(GPT, 400, "context_length_exceeded", trait(context=10)),
    case(GPT, 429, "Request too large", trait(tokens_a_minute=10)),
    case(GPT, 200, "input[1] was dropped", put("instructions", "New rules.")),
    case(GPT, 200, "input[3] was dropped", put("3.status", GONE)),
    case(GPT_CHAT, 400, "/v1/responses", put("model", "gpt-5.6")),
    case(
        GPT_CHAT,
        400,
        "support 'none'",
        put("model", "gpt-6-astra"),
        put("reasoning_effort", "none"),
    ),
    case(GPT_CHAT, 400, "'max_completion_tokens' instead", put("max_tokens", 100)),
    case(GPT_CHAT, 400, "maximum length 40", put(CALL_ID, "c" * 41)),
    case(GPT_CHAT, 400, "empty array", add(ASSISTANT | {"tool_calls": []})),
    case(GPT_CHAT, 400, "only allowed when", put("stream_options", {"include_usage": True})),
    case(GPT_CHAT, 400, "image_url", trait(images=False), put("0.content", [PICTURE])),
    case(ROUTED_CLAUDE, 400, "must be preserved", put("1.reasoning_details", GONE)),
    case(ROUTED_CLAUDE, 400, "Invalid `signature`", put("1.reasoning_details.0.signature", GONE)),
    case(ROUTED_CLAUDE, 400, "different conversation", put("0.content", "go on")),
    case(ROUTED_CLAUDE, 400, "should match pattern", put(CALL_ID, "functions.read:0")),
    case("openrouter chat google/g", 400, "thought_signature", put("1.reasoning_details", [])),
    case("openrouter chat google/g", 400, "Corrupted", put("1.reasoning_details.1.data", "x")),
    case("openrouter chat", 404, "support tool use", trait(tools=False)),
    case(
        "openrouter chat",
        404,
        "image input",
        trait(images=False),
        add(USER | {"content": [PICTURE]}),
    ),
    case("openrouter chat", 402, "can only afford 900", trait(affordable=900)),
    case("google chat", 400, "API key not valid", trait(key="another")),
    case("google chat", 400, "Cannot find field", put("store", False)),
    case(
        "google chat", 400, "missing a thought_signature", put("1.tool_calls.0.extra_content", GONE)
    ),
    case("google chat", 400, "Corrupted thought signature", put(SIGNATURE, "another's")),
    case("deepseek chat", 400, "`reasoning_content`", add(ASSISTANT, USER)),
    case("deepseek chat", 400, "unknown variant `developer`", put("0.role", "developer")),
    case("deepseek chat", 400, "unavailable now", put("response_format", {"type": "json_schema"})),
    case("deepseek chat", 404, "Invalid URL", path("/v1/messages")),
    case("deepseek chat", 200, "was ignored", put("max_completion_tokens", 100)),
    case("deepseek chat", 200, "was not sent back", put("1.reasoning_content", "")),
    case("moonshot chat", 400, "reasoning_content is missing", put("1.reasoning_content", GONE)),
    case("moonshot chat", 400, "must not be empty", add(ASSISTANT | {"content": ""}, USER)),
    case("minimax chat", 400, "arguments json", put("1.tool_calls.0.function.arguments", "{")),
    case("minimax chat", 200, "was not sent back", put("1.content", "Reading.")),
    case("mistral chat", 400, "with a length of 9", put(CALL_ID, "call_123456")),
    case("mistral chat", 400, "'user' after role 'tool'", add(USER)),
    case("mistral chat", 400, "Expected last role", add(ASSISTANT)),
    case("mistral chat", 400, "but not none", add(ASSISTANT | {"content": ""}, USER)),
    case("mistral chat", 422, "max_completion_tokens", put("max_completion_tokens", 100)),
    case("mistral chat", 422, "reasoning_content", put("1.reasoning_content", "")),
    case("groq chat", 400, "is unsupported", put("1.reasoning_details", [])),
    case("groq chat", 413, "(TPM)", trait(tokens_a_minute=8000), put("max_tokens", 8000)),
    case("zhipu chat", 400, "1261", trait(context=10)),
    case("ollama chat", 400, "does not support tools", trait(tools=False)),
    case("ollama chat", 200, "was cut", trait(context=10)),
    case("llama.cpp chat", 503, "Loading model", trait(loading=True)),
    case("llama.cpp messages", 400, "2 or more assistant", add(ASSISTANT, ASSISTANT)),
    case("llama.cpp responses", 400, "Cannot determine type", put("2", ASSISTANT)),
    case("llama.cpp responses", 400, "is not an array", put("1.content", GONE)),
    case("llama.cpp responses", 400, "does not support", put("previous_response_id", "resp_1")),
    case("llama.cpp chat", 200, "dropped the tools", trait(tools=False)),
]


def spoiled(scripted, where, changes):
    provider, *rest = where
    talk = Conversation(scripted(RULE, provider=provider), *rest)
    talk.step()
    assert talk.post().status_code == 200
    assert talk.server.losses == []
    for change in changes:
        change(talk)
    return talk


@pytest.mark.parametrize(("where", "status", "words", "changes"), CASES)
def test_a_fault_gets_the_providers_answer(scripted, where, status, words, changes):
    talk = spoiled(scripted, where, changes)

    response = talk.post()

    assert response.status_code == status
    assert words in ("\n".join(talk.server.losses) if status == 200 else response.text)
    assert len(talk.server.refusals) == (0 if status == 200 else 1)
    assert talk.server.requests()[-1]["status"] == status


def test_every_kind_of_rule_has_a_case(scripted, monkeypatch):
    kinds, fired = set(DEFAULTS), set()
    for provider in PROVIDERS.values():
        kinds.update(provider.rules, *provider.apis.values())
        kinds.update(*(variant.rules for variant in provider.variants))
    rule_for = Request.rule_for

    def watched(request, name, facts):
        if rule := rule_for(request, name, facts):
            fired.add(name)
        return rule

    monkeypatch.setattr(Request, "rule_for", watched)
    for where, _, _, changes in (each.values for each in CASES):
        spoiled(scripted, where, changes).post()

    assert kinds - fired == set()


@pytest.mark.parametrize(
    ("where", "changes"),
    [
        (CLAUDE, [put("0.content", [MARKED | {"text": "go"}])]),
        (CLAUDE, [put("system", "New rules."), put("1.content.0", GONE)]),
        (CLAUDE, [add(USER)]),
        (HAIKU, [put("system", "New rules."), put("temperature", 0), add(ASSISTANT)]),
        ("anthropic messages claude-opus-5", [put("system", "New rules.")]),
        (GPT, [put("model", "gpt-5.6"), put("3.id", GONE), put("2", ASSISTANT), put("1", GONE)]),
        (GPT_CHAT, [put("model", "gpt-5.6"), put("reasoning_effort", "none")]),
        (ROUTED_CLAUDE, [put("0.content", "go on"), put("1.reasoning_details", GONE)]),
        ("google chat", [put(SIGNATURE, "skip_thought_signature_validator")]),
        ("google chat", [put("1.tool_calls.0.extra_content", GONE), add(ASSISTANT, USER)]),
        ("deepseek chat", [add(ASSISTANT | {"reasoning_content": ""}, USER)]),
        ("mistral chat", [add(ASSISTANT, USER)]),
        ("generic responses", [trait(alternating=True)]),
        ("openrouter chat", [trait(affordable=900), put("max_tokens", 900)]),
    ],
)
def test_what_the_real_provider_takes_is_taken(scripted, where, changes):
    talk = spoiled(scripted, where.split(), changes)

    talk.post()

    assert talk.server.refusals == []
    assert talk.server.losses == []


@pytest.mark.parametrize("where", [CLAUDE, GPT, ROUTED_CLAUDE, "google chat"])
def test_another_server_of_the_same_provider_verifies_the_reasoning(scripted, where):
    talk = spoiled(scripted, where.split(), [])
    talk.server = scripted(provider=where.split()[0])

    assert talk.post().status_code == 200


def test_a_refused_request_takes_no_step(scripted):
    talk = Conversation(scripted(RULE, provider="anthropic"), "messages")

    assert talk.post(temperature=0).status_code == 400
    assert talk.step()["stop_reason"] == "tool_use"


def test_a_paused_turn_may_be_sent_back(scripted):
    server = scripted(fallback={"text": "So far", "finish": "pause_turn"}, provider="anthropic")
    talk = Conversation(server, "messages")
    talk.step()

    assert talk.post().status_code == 200

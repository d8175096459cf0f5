"""The scripted model's dialects, steps and counts."""

import json
import socket
import subprocess
import sys

import httpx
import pytest

from tests.fakes.conversation import ARGS, HEADERS, RULE, THINK_AND_READ, Conversation
from tests.support.cli import ROOT

APIS = ["chat", "responses", "messages"]
USAGE = {"include_usage": True}


@pytest.fixture
def start(scripted):
    def start(step, provider="generic", api="chat", model="m", **traits):
        return Conversation(scripted(fallback=step, provider=provider, **traits), api, model)

    return start


def deltas(events, name):
    found = [choice["delta"].get(name) for event in events for choice in event["choices"]]
    return [each for each in found if each]


def test_arguments_come_in_fragments_that_encoding_again_would_change(start):
    calls = deltas(start(THINK_AND_READ).events(), "tool_calls")
    text = "".join(call["function"]["arguments"] for (call,) in calls)

    assert len(calls) == 5
    assert json.loads(text) == ARGS
    assert text != json.dumps(json.loads(text), ensure_ascii=False)


def test_gemini_has_no_index_signs_the_first_call_and_ends_with_stop(start):
    talk = start({"calls": [{"tool": "read"}] * 2, "thought": "Long thought."}, "google")
    events = talk.events(stream_options=USAGE)
    (first,), (second,) = deltas(events, "tool_calls")
    usage = events[-1]["usage"]

    assert first.keys() == {"id", "type", "function", "extra_content"}
    assert second.keys() == {"id", "type", "function"}
    assert events[-2]["choices"][0]["finish_reason"] == "stop"
    assert usage["total_tokens"] - usage["prompt_tokens"] - usage["completion_tokens"] == 4


def test_kimi_puts_the_usage_in_the_choice(start):
    last = start(THINK_AND_READ, "moonshot").events()[-1]

    assert "usage" not in last
    assert "cached_tokens" in last["choices"][0]["usage"]


def test_minimax_splits_its_think_tags(start):
    pieces = deltas(start(THINK_AND_READ, "minimax").events(), "content")

    assert "".join(pieces) == "<think>\nLet me look.\n</think>\n\nReading."
    assert not any("think>" in piece for piece in pieces)


def test_openrouter_sends_comments_a_late_signature_and_the_cost(start):
    talk = start(THINK_AND_READ | {"cost": 0.25}, "openrouter")
    events = talk.events()
    (first,), (second,), (last,) = deltas(events, "reasoning_details")

    assert talk.post(stream=True).text.startswith(": OPENROUTER PROCESSING\n\n")
    assert first["text"] + second["text"] == "Let me look."
    assert last.keys() == {"type", "format", "index", "signature"}
    assert events[-1]["usage"]["cost"] == 0.25


def test_mistral_thinks_in_a_list_and_has_short_ids(start):
    events = start(THINK_AND_READ, "mistral").events()

    assert deltas(events, "content")[0][0]["type"] == "thinking"
    assert len(deltas(events, "tool_calls")[0][0]["id"]) == 9


def test_claude_pings_hides_its_thoughts_and_ends_with_null_counts(start):
    talk = start(THINK_AND_READ, "anthropic", "messages")
    events = talk.events()

    assert events[1] == {"type": "ping"}
    assert "look" not in json.dumps(events)
    assert events[-2]["usage"]["input_tokens"] is None
    assert "[DONE]" not in talk.post(stream=True).text


@pytest.mark.parametrize("api", APIS)
def test_a_failure_midway_follows_the_thought_and_half_of_the_text(start, api):
    step = {"thought": "AABB", "text": "CCDD", "fail_midway": {"status": 502, "message": "Gone."}}
    events = start(step, api=api).events()

    assert '"BB"' in json.dumps(events)
    assert '"CC"' in json.dumps(events)
    assert '"DD"' not in json.dumps(events)
    assert "Gone." in json.dumps(events[-1])


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("step", [{"text": "Half"}, {"tool": "read"}, {"empty": True}])
def test_a_cut_breaks_the_body(start, api, step):
    with pytest.raises(httpx.RemoteProtocolError):
        start(step | {"cut": True}, api=api).events()


@pytest.mark.parametrize(
    ("api", "word"),
    [("chat", "length"), ("responses", "max_output_tokens"), ("messages", "max_tokens")],
)
def test_a_reply_can_end_at_the_length_limit_in_broken_arguments(start, api, word):
    events = start({"tool": "read", "raw_args": "{zz", "finish": "length"}, api=api).events()

    assert f'"{word}"' in json.dumps(events[-2:])
    assert '"z"' in json.dumps(events)


def test_the_body_ends_in_the_same_write_as_the_last_event(scripted):
    body = b'{"model": "m", "stream": true, "messages": [{"role": "user", "content": "go"}]}'
    head = b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    with socket.create_connection(scripted().server_address) as connection:
        connection.sendall(head + body)
        received = b""
        while b"[DONE]" not in received:
            received += connection.recv(65536)

    assert received.endswith(b"[DONE]\n\n\r\n0\r\n\r\n")


def test_connections_are_kept_alive_and_counted(start):
    talk = start({"text": "ok"})
    with httpx.Client(base_url=talk.server.url, headers=HEADERS) as client:
        for _ in range(3):
            client.post(talk.path, json=talk.body | {"stream": True})
    talk.post()

    assert talk.server.connections == 2


@pytest.mark.parametrize(
    ("provider", "api", "model"),
    [("anthropic", "messages", "m"), ("openrouter", "chat", "anthropic/claude-opus-5.6")],
)
def test_claude_caches_only_when_asked(start, provider, api, model):
    talk = start(THINK_AND_READ, provider, api, model)
    for _ in range(2):
        talk.step()
    talk.body["cache_control"] = {"type": "ephemeral"}
    for _ in range(2):
        talk.step()

    _, unasked, writing, reading = (each["usage"] for each in talk.server.requests())
    assert unasked["cached"] == 0
    assert writing["written"] == writing["input"]
    assert reading["cached"] == writing["input"]


@pytest.mark.parametrize("api", APIS)
def test_the_prefix_share_falls_when_the_tools_change(start, api):
    growing, changing = start({"tool": "read"}, api=api), start({"tool": "read"}, api=api)
    for number in range(30):
        growing.step()
        changing.body["tools"][0]["description"] = f"Step {number}"
        changing.step()

    assert growing.server.prefix_share() > 0.9
    assert changing.server.prefix_share() == 0


def test_ollama_shows_its_context_once_loaded_and_reports_the_cut_prompt(start):
    talk = start({"text": "ok"}, "ollama", model="qwen", context=100, models=["qwen:latest"])
    running = f"{talk.server.url}/api/ps"
    talk.history[0]["content"] = "word " * 500

    assert httpx.get(running).json() == {"models": []}
    assert talk.step()["usage"]["prompt_tokens"] == 100
    assert httpx.get(running).json()["models"][0]["context_length"] == 100


def test_it_runs_as_a_program_and_verifies_another_processes_reasoning(scripted, tmp_path):
    talk = Conversation(scripted(RULE, provider="anthropic"), "messages")
    talk.step()
    script = tmp_path / "script.json"
    script.write_text(json.dumps({"provider": "anthropic", "fallback": {"text": "Here."}}))
    command = [sys.executable, "-m", "tests.support.scripted_model", script]

    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as program:
        try:
            talk.server.url = program.stdout.readline().strip()
            assert talk.step()["content"][0]["text"] == "Here."
        finally:
            program.terminate()

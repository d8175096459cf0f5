"""The faults of an OpenAI Responses request."""

import re

from tests.support.scripted_model.checks.common import (
    Calls,
    argument_faults,
    ending_faults,
    field_faults,
    sampling_faults,
    strict_schema_faults,
    tool_schema_faults,
)
from tests.support.scripted_model.request import fault
from tests.support.scripted_model.signatures import came_with_reasoning, verify

_FIELDS = {
    *("background", "client_metadata", "context_management", "conversation", "include"),
    *("instructions", "max_output_tokens", "max_tool_calls", "metadata", "parallel_tool_calls"),
    *("previous_response_id", "prompt", "prompt_cache_key", "prompt_cache_options"),
    *("prompt_cache_retention", "reasoning", "safety_identifier", "service_tier", "store"),
    *("stream", "stream_options", "temperature", "text", "tool_choice", "tools", "top_logprobs"),
    *("top_p", "truncation", "user"),
}
_STREAMING = ("include_obfuscation",)
_TOOL_FIELDS = ("description", "parameters", "strict", "defer_loading", "output_schema")
# For each type of item: how its id starts, its required fields, and its others.
_ITEMS = {
    "message": ("msg", ("role", "content"), ("phase",)),
    "reasoning": ("rs", ("summary",), ("content", "encrypted_content")),
    "function_call": ("fc", ("call_id", "name", "arguments"), ("namespace", "caller")),
    "function_call_output": ("fc", ("call_id", "output"), ("name", "namespace", "caller")),
}
# replies/responses.py gives an item that reasoning led to the reasoning's id, and a suffix.
_LED_TO = re.compile(r"(?:fc|msg)_(\w{24})r\d+")


def faults(request):
    yield from _option_faults(request)
    calls, ids = Calls(), set()
    for position, item in enumerate(request.messages):
        at, kind = f"input[{position}]", item.get("type", "message")
        if kind not in _ITEMS:
            continue
        prefix, required, others = _ITEMS[kind]
        yield from field_faults(item, f"{at}.", required, ("type", "id", "status", *others))
        if id := item.get("id"):
            if not id.startswith(prefix):
                yield fault("bad_item_id", at=at, id=id, prefix=prefix)
            if id in ids:
                yield fault("repeated_item", id=id)
            if (led := _LED_TO.fullmatch(id)) and f"rs_{led[1]}" not in ids:
                yield fault("missing_reasoning", id=id, kind=kind, reasoning=f"rs_{led[1]}")
            ids.add(id)
        if kind == "message":
            yield from _message_faults(item, at)
        elif kind == "reasoning":
            yield from _reasoning_faults(request, item, position)
        elif kind == "function_call":
            yield from _call_faults(request, item, position)
            yield from calls.open(item["call_id"], at)
        else:
            yield from calls.answer(item["call_id"], at)
    yield from calls.close()
    yield from ending_faults(request)


def _option_faults(request):
    body = request.body
    yield from field_faults(body, "", ("model", "input"), _FIELDS)
    yield from field_faults(body.get("stream_options") or {}, "stream_options.", (), _STREAMING)
    yield from sampling_faults(body)
    if body.get("previous_response_id"):
        yield fault("previous_response")
    if (body.get("max_output_tokens") or 16) < 16:
        yield fault("small_output_limit", asked=body["max_output_tokens"])
    for number, tool in enumerate(body.get("tools") or []):
        if tool["type"] == "function":
            at = f"tools[{number}]"
            yield from field_faults(tool, f"{at}.", ("type", "name"), _TOOL_FIELDS)
            if schema := tool.get("parameters"):
                yield from tool_schema_faults(schema, at, tool["name"], tool.get("strict"))
    if request.option("text", "format", "type") == "json_schema":
        if "response_format" not in body:  # llama.cpp reads that field of Chat Completions.
            yield fault("json_schema")
        wanted = body["text"]["format"]
        yield from field_faults(wanted, "text.format.", ("name", "schema"))
        if wanted.get("strict"):
            yield from strict_schema_faults(wanted["schema"], wanted["name"])


def _message_faults(item, at):
    role, content = item["role"], item["content"]
    if role not in ("user", "assistant", "system", "developer"):
        yield fault("invalid_value", at=f"{at}.role", value=role)
    kinds = ("input_text", "input_image", "input_file")
    if role == "assistant":
        kinds = ("output_text", "refusal")
        if "type" not in item:
            yield fault("untyped_assistant")
    for number, part in enumerate([] if isinstance(content, str) else content):
        if part["type"] not in kinds:
            yield fault("invalid_value", at=f"{at}.content[{number}]", value=part["type"])
        elif not isinstance(url := part.get("image_url", ""), str):
            yield fault("invalid_value", at=f"{at}.content[{number}].image_url", value=type(url))


def _call_faults(request, item, position):
    at = f"input[{position}]"
    if len(item["call_id"]) > 64:
        yield fault("bad_call_id", at=at, id=item["call_id"])
    yield from argument_faults(item["arguments"], at, item["call_id"])
    if _LED_TO.fullmatch(item.get("id") or "") and "status" not in item:
        yield fault("changed_history", at=at)
    follows_reasoning = request.messages[position - 1].get("type") == "reasoning"
    if not follows_reasoning and came_with_reasoning(request, item["call_id"], position):
        yield fault("omitted_reasoning", at=at)


def _reasoning_faults(request, item, position):
    id = item.get("id")
    if not item.get("content"):
        problem = "empty" if item.get("content") == [] else "not an array"
        yield fault("no_reasoning_text", problem=problem)
    if sealed := item.get("encrypted_content"):
        if name := verify(request, sealed, "", position):
            yield fault(name, id=id, at=f"input[{position}]")
    elif request.body.get("store") is False:
        yield fault("unstored_item", id=id)
    following = request.messages[position + 1 : position + 2]
    led = _LED_TO.fullmatch(following[0].get("id") or "") if following else None
    if id and (not led or f"rs_{led[1]}" != id):
        yield fault("lone_reasoning", id=id)

"""The faults of a Chat Completions request."""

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
from tests.support.scripted_model.signatures import GEMINI_DUMMIES, came_with_reasoning, verify

_ROLES = ("system", "developer", "user", "assistant", "tool")
_PART_TYPES = ("text", "image_url", "input_audio", "file", "refusal")


def faults(request):
    yield from _option_faults(request)
    yield from _tool_faults(request)
    messages = request.messages
    turn_start = max((n for n, each in enumerate(messages) if each["role"] == "user"), default=0)
    calls, previous = Calls(), None
    for position, message in enumerate(messages):
        at, role = f"messages[{position}]", message["role"]
        yield from _message_faults(request, message, at, position)
        if role == "tool":
            yield from calls.answer(message["tool_call_id"], at)
        else:
            yield from calls.close()
        if (previous, role) == ("tool", "user"):
            yield fault("user_after_tool")
        if role == "assistant":
            for number, call in enumerate(message.get("tool_calls") or []):
                yield from _call_faults(request, call, f"{at}.tool_calls[{number}]")
                yield from calls.open(call["id"], at)
            yield from _reasoning_faults(request, message, position, position > turn_start)
        previous = role
    yield from calls.close()
    yield from ending_faults(request)
    if request.prompt.marks > 4:
        yield fault("cache_marks", count=request.prompt.marks)


def _option_faults(request):
    body = request.body
    yield from field_faults(body, "", ("model", "messages"), request.provider.chat_fields)
    if not body.get("messages"):
        yield fault("invalid_value", at="messages", value=[])
    yield from sampling_faults(body)
    for name in ("max_tokens", "max_completion_tokens"):
        if name in body:
            yield fault(name)
    if body.get("stream_options") and not body.get("stream"):
        yield fault("stream_options")
    if body.get("reasoning_effort") == "none":
        yield fault("no_effort")
    elif body.get("tools"):
        yield fault("chat_tools")
    if request.option("response_format", "type") == "json_schema":
        yield fault("json_schema")
        wanted = body["response_format"]["json_schema"]
        yield from field_faults(wanted, "response_format.json_schema.", ("name",))
        if wanted.get("strict"):
            yield from strict_schema_faults(wanted["schema"], wanted["name"])


def _tool_faults(request):
    for number, tool in enumerate(request.body.get("tools") or []):
        at = f"tools[{number}]"
        yield from field_faults(tool, f"{at}.", ("type", "function"))
        function = tool["function"]
        yield from field_faults(function, f"{at}.function.", ("name",))
        if schema := function.get("parameters"):
            yield from tool_schema_faults(schema, at, function["name"], function.get("strict"))


def _message_faults(request, message, at, position):
    role, content = message["role"], message.get("content")
    if role not in _ROLES:
        yield fault("invalid_value", at=f"{at}.role", value=role)
    if role == "developer":
        yield fault("developer_role", at=at)
    required = ("tool_call_id",) if role == "tool" else ()
    yield from field_faults(message, f"{at}.", required, request.provider.chat_message_fields)
    if message.get("tool_calls") == []:
        yield fault("empty_calls", at=at)
    if not content and not message.get("tool_calls"):
        if role == "assistant":
            yield fault("empty_assistant")
        if content is None:
            yield fault("null_content", at=at)
        if role != "tool":
            yield fault("empty_message", at=at, position=position, role=role)
    for number, part in enumerate([] if isinstance(content, str) else content or []):
        kind = part["type"]
        own = kind == "thinking" and request.provider.thoughts == "content_list"
        if not (kind in _PART_TYPES or own) or (kind == "image_url" and role != "user"):
            yield fault("invalid_value", at=f"{at}.content[{number}].type", value=kind)
        elif kind == "text" and not part["text"]:
            yield fault("empty_text")
        elif kind == "image_url":
            yield from field_faults(part[kind], f"{at}.content[{number}].image_url.", ("url",))


def _call_faults(request, call, at):
    known = request.provider.chat_message_fields and ("index",)
    yield from field_faults(call, f"{at}.", ("id", "type", "function"), known)
    yield from field_faults(call["function"], f"{at}.function.", ("name", "arguments"))
    if not re.fullmatch(request.provider.call_id_pattern, call["id"]):
        yield fault("bad_call_id", at=at, id=call["id"])
    yield from argument_faults(call["function"]["arguments"], f"{at}.function", call["id"])


def _reasoning_faults(request, message, position, in_present_turn):
    form, at = request.provider.thoughts, f"messages[{position}]"
    thinks = request.option("thinking", "type") != "disabled"
    if thinks and request.body.get("tools") and message.get("reasoning_content") is None:
        yield fault("no_reasoning_content", position=position)
    if form.endswith("_details"):
        yield from _detail_faults(request, message.get("reasoning_details") or [], position)
    if not (message.get("tool_calls") and in_present_turn):
        return
    call = message["tool_calls"][0]
    missing = fault("missing_reasoning", at=at, position=position, name=call["function"]["name"])
    if form == "call_signature":
        signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
        if not signature:
            yield missing
        elif signature not in GEMINI_DUMMIES and (name := verify(request, signature, "", position)):
            yield fault(name, at=at)
    elif came_with_reasoning(request, call["id"], position):
        if form.endswith("_details") and not message.get("reasoning_details"):
            yield missing
        elif form == "reasoning_content" and not message.get("reasoning_content"):
            yield fault("omitted_reasoning", at=at)
        elif form == "think_tags":
            kept = "<think>" in str(message.get("content")) or message.get("reasoning_details")
            if not kept:
                yield fault("omitted_reasoning", at=at)


def _detail_faults(request, details, position):
    for entry in details:
        name = None
        if entry["type"] == "reasoning.encrypted" and entry["data"] not in GEMINI_DUMMIES:
            name = verify(request, entry["data"], "", position)
        elif entry["type"] == "reasoning.text" and (
            entry.get("signature") or request.provider.thoughts == "signed_details"
        ):
            name = verify(request, entry.get("signature"), entry.get("text") or "", position)
        if name:
            yield fault(name, at=f"messages.{position}.content.0")

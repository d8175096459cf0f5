"""The faults of an Anthropic Messages request."""

import re

from tests.support.scripted_model.checks.common import (
    Calls,
    ending_faults,
    field_faults,
    sampling_faults,
    strict_schema_faults,
    tool_schema_faults,
)
from tests.support.scripted_model.request import fault
from tests.support.scripted_model.signatures import came_with_reasoning, verify

_FIELDS = {
    *("cache_control", "container", "diagnostics", "inference_geo", "metadata", "output_config"),
    *("service_tier", "speed", "stop_sequences", "stream", "system", "temperature", "thinking"),
    *("tool_choice", "tools", "top_k", "top_p"),
}
_BETA_FIELDS = _FIELDS | {"context_management", "mcp_servers", "output_format"}
_TOOL_FIELDS = {
    *("type", "description", "cache_control", "eager_input_streaming", "strict", "defer_loading"),
    *("input_examples", "allowed_callers"),
}
# For each type of block, its required fields and its others.
_BLOCKS = {
    "text": (("type", "text"), ("cache_control", "citations")),
    "image": (("type", "source"), ("cache_control",)),
    "document": (("type", "source"), None),
    "tool_reference": (("type",), None),
    "tool_use": (("type", "id", "name", "input"), ("cache_control", "caller", "toolset_name")),
    "tool_result": (("type", "tool_use_id"), ("cache_control", "content", "is_error", "status")),
    "thinking": (("type", "thinking", "signature"), ()),
    "redacted_thinking": (("type", "data"), ()),
}
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_THINKING = ("thinking", "redacted_thinking")
_BINDING_BETA = "thinking-binding-controls-2026-08-01"


def faults(request):
    yield from _option_faults(request)
    yield from _thinking_option_faults(request)
    for number, block in enumerate(_blocks(request.body.get("system"))):
        yield from _block_faults(block, f"system.{number}")
    calls, previous = Calls(), None
    for position, message in enumerate(request.messages):
        at = f"messages.{position}"
        yield from field_faults(message, f"{at}.", ("role", "content"), ())
        role, blocks = message["role"], _blocks(message["content"])
        if role not in ("user", "assistant", "system") or (role, position) == ("system", 0):
            yield fault("invalid_value", at=f"{at}.role", value=role)
        if not blocks:
            yield fault("empty_message", at=at)
        if role == "assistant" and previous != "assistant":
            yield from calls.close()
        for number, block in enumerate(blocks):
            yield from _block_faults(block, f"{at}.content.{number}")
            if block["type"] == "tool_use":
                yield from calls.open(block["id"], at)
            elif block["type"] == "tool_result":
                yield from calls.answer(block["tool_use_id"], f"{at}.content.{number}")
            elif role == "user":
                yield from calls.close()  # The results must come first.
        if role == "assistant":
            yield from _thinking_faults(request, blocks, position)
        previous = role
    yield from calls.close()
    yield from ending_faults(request)
    if request.prompt.marks > 4:
        yield fault("cache_marks", count=request.prompt.marks)


def _blocks(content):
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content or []


def _option_faults(request):
    body = request.body
    known = _BETA_FIELDS if "anthropic-beta" in request.headers else _FIELDS
    yield from field_faults(body, "", ("model", "messages", "max_tokens"), known)
    if not body.get("messages"):
        yield fault("invalid_value", at="messages", value=[])
    yield from sampling_faults(body)
    for number, tool in enumerate(body.get("tools") or []):
        if tool.get("type") in (None, "custom", "function"):
            at = f"tools.{number}"
            yield from field_faults(tool, f"{at}.custom.", ("name", "input_schema"), _TOOL_FIELDS)
            yield from tool_schema_faults(tool["input_schema"], at, at, tool.get("strict"))
    if request.option("output_config", "effort"):
        yield fault("effort")
    if wanted := request.option("output_config", "format"):
        yield fault("json_schema")
        yield from field_faults(wanted, "output_config.format.", ("type", "schema"), ())
        yield from strict_schema_faults(wanted["schema"], "output_config.format.schema")


def _thinking_option_faults(request):
    thinking = request.body.get("thinking") or {}
    if thinking.get("type") in ("enabled", "adaptive"):
        yield fault(f"thinking_{thinking['type']}")
    if thinking.get("type") == "enabled":
        yield from field_faults(thinking, "thinking.enabled.", ("budget_tokens",))
        if not 1024 <= thinking["budget_tokens"] < request.body["max_tokens"]:
            yield fault("thinking_budget")
    betas = request.headers.get("anthropic-beta", "")
    if "block_binding" in thinking and _BINDING_BETA not in betas:
        yield fault("unknown_field", at="thinking.block_binding")


def _block_faults(block, at):
    kind = block["type"]
    if kind not in _BLOCKS:
        yield fault("invalid_value", at=f"{at}.type", value=kind)
        return
    yield from field_faults(block, f"{at}.{kind}.", *_BLOCKS[kind])
    if kind == "text" and not block["text"].strip():
        yield fault("empty_text")
    elif kind == "image" and block["source"]["type"] == "base64":
        if (media_type := block["source"]["media_type"]) not in _IMAGE_TYPES:
            yield fault("invalid_value", at=f"{at}.image.source.media_type", value=media_type)
    elif kind == "tool_use":
        if not re.fullmatch("[A-Za-z0-9_-]{1,64}", block["id"]):
            yield fault("bad_call_id", at=at, id=block["id"])
        if not isinstance(block["input"], dict):
            yield fault("invalid_value", at=f"{at}.tool_use.input", value=block["input"])
    elif kind == "tool_result":
        yield from _result_faults(block, at)


def _result_faults(block, at):
    content = block.get("content")
    if block.get("is_error") and not content:
        yield fault("empty_error", at=at)
    for number, inner in enumerate(content if isinstance(content, list) else []):
        yield from _block_faults(inner, f"{at}.tool_result.content.{number}")
        if block.get("is_error") and inner["type"] != "text":
            yield fault("error_with_image", at=at)


def _thinking_faults(request, blocks, position):
    at = f"messages.{position}"
    drops = request.option("thinking", "block_binding", "prefix_mismatch_behavior") == "drop_block"
    for number, block in enumerate(blocks):
        if block["type"] in _THINKING:
            signature = block.get("signature") or block.get("data")
            name = verify(request, signature, block.get("thinking", ""), position)
            if name == "changed_history" and drops:
                name = "dropped_block"
            if name:
                yield fault(name, at=f"{at}.content.{number}")

    call = next((block for block in blocks if block["type"] == "tool_use"), None)
    is_latest = position == len(request.messages) - 2
    lacks_thinking = is_latest and call and blocks[0]["type"] not in _THINKING
    if lacks_thinking and came_with_reasoning(request, call["id"], position):
        if request.option("thinking", "type") == "enabled":
            yield fault("missing_reasoning", at=at)
        yield fault("omitted_reasoning", at=at)

"""Removes from a reply what llama.cpp leaves out of its versions of Responses and Messages."""

_EVENTS = ("ping", "response.function_call_arguments.done")
_FIELDS = ("output_index", "content_index", "sequence_number", "phase")
_COUNTS = ("output_tokens_details", "cache_creation_input_tokens", "cache_write_tokens")


def events(full):
    return [
        strip(event)
        for event in full
        if not (isinstance(event, dict) and event.get("type") in _EVENTS)
    ]


def strip(value):
    if isinstance(value, list):
        return [strip(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {
        name: each if name == "input" else strip(each)
        for name, each in value.items()
        if name not in _FIELDS + _COUNTS
    }
    match kept:
        case {"type": "function_call"}:
            del kept["id"]
        case {"type": "content_block_start", "content_block": {"type": "tool_use"} as block}:
            del block["input"]
        case {"type": "message_delta", "usage": {"output_tokens": count}}:
            kept["usage"] = {"output_tokens": count}
    return kept

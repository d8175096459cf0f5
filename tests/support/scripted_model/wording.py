"""The rules that several providers share, in the words of the API's maker.

The wording is that of the providers' errors as their users report them. Where no report is
known, it is a likely one: a client should not depend on more than its key phrase.
"""

from tests.support.scripted_model.provider import Rule


def silently(message):
    return Rule(message, status=200)


# For a provider that has no words of its own. Most need a trait to be set.
DEFAULTS = {
    "malformed": Rule("The request is not valid: {reason}"),
    "no_route": Rule("Invalid URL ({method} {path})", 404),
    "wrong_key": Rule("Incorrect API key provided.", 401, "invalid_api_key"),
    "loading": Rule("Loading model", 503, type="unavailable_error"),
    "unknown_model": Rule(
        "The model `{model}` does not exist or you do not have access to it.",
        404,
        "model_not_found",
    ),
    "image": Rule("Invalid content type. image_url is only supported by certain models."),
    "tools": Rule("tools is not supported in this model.", param="tools"),
    "reasoning": Rule(
        "Unsupported parameter: '{field}' is not supported with this model.",
        code="unsupported_parameter",
        param="{field}",
    ),
    "not_alternating": Rule("Conversation roles must alternate user/assistant/user/assistant/..."),
    "overflow": Rule(
        "This model's maximum context length is {limit} tokens. However, your messages resulted "
        "in {tokens} tokens. Please reduce the length of the messages.",
        code="context_length_exceeded",
        param="messages",
    ),
    "output_limit": Rule(
        "max_tokens is too large: {asked}. This model supports at most {limit} completion "
        "tokens, whereas you provided {asked}.",
        code="invalid_value",
        param="max_tokens",
    ),
    "minute_limit": Rule(
        "Request too large for {model} in organization org-scripted on tokens per min (TPM): "
        "Limit {limit}, Requested {tokens}. The input or output tokens must be reduced in order "
        "to run successfully.",
        429,
        "rate_limit_exceeded",
        "tokens",
    ),
    "unaffordable": Rule(
        "This request requires more credits, or fewer max_tokens. You requested up to {asked} "
        "tokens, but can only afford {limit}. To increase, visit "
        "https://openrouter.ai/settings/credits and upgrade to a paid account",
        402,
    ),
    "omitted_reasoning": silently("The reasoning of {at} was not sent back."),
}

_MISSING = Rule(
    "Missing required parameter: '{at}'.", code="missing_required_parameter", param="{at}"
)
_INVALID = Rule("Invalid value for '{at}': {value!r}.", code="invalid_value", param="{at}")

CHAT = {
    "missing_field": _MISSING,
    "invalid_value": _INVALID,
    "unanswered_call": Rule(
        "An assistant message with 'tool_calls' must be followed by tool messages responding to "
        "each 'tool_call_id'. The following tool_call_ids did not have response messages: {id}",
        param="{at}.role",
    ),
    "stray_result": Rule(
        "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
        "with 'tool_calls'.",
        param="{at}.role",
    ),
    "repeated_result": Rule(
        "Invalid parameter: Duplicate value for 'tool_call_id' of '{id}', in {at}.", param="{at}"
    ),
    "null_content": Rule(
        "Invalid value for 'content': expected a string, got null.", param="{at}.content"
    ),
}

RESPONSES = {
    "missing_field": _MISSING,
    "invalid_value": _INVALID,
    "unanswered_call": Rule("No tool output found for function call {id}.", param="input"),
    "stray_result": Rule(
        "No tool call found for function call output with call_id {id}.", param="input"
    ),
    "repeated_result": Rule("Duplicate tool output for call_id {id}.", param="input"),
    "bad_signature": Rule(
        "The encrypted content for item {id} could not be verified. Reason: Encrypted content "
        "could not be decrypted or parsed.",
        code="invalid_encrypted_content",
    ),
}

MESSAGES = {
    "missing_field": Rule("{at}: Field required"),
    "invalid_value": Rule("{at}: Input should be a valid value, not {value!r}"),
    "unanswered_call": Rule(
        "{at}: `tool_use` ids were found without `tool_result` blocks immediately after: {id}. "
        "Each `tool_use` block must have a corresponding `tool_result` block in the next message."
    ),
    "stray_result": Rule(
        "{at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each `tool_result` "
        "block must have a corresponding `tool_use` block in the previous message."
    ),
    "repeated_result": Rule(
        "{at}: each tool_use must have a single result. Found multiple `tool_result` blocks with "
        "id: {id}"
    ),
    "bad_signature": Rule("{at}: Invalid `signature` in `thinking` block"),
}

# What Claude refuses, on its own API and through a router.
CLAUDE = {
    "bad_signature": MESSAGES["bad_signature"],
    "changed_history": Rule(
        "{at}: Invalid `signature` in `thinking` block. The block is bound to a different "
        "conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` "
        'to "drop_block". That setting requires the `thinking-binding-controls-2026-08-01` value '
        "in the `anthropic-beta` header."
    ),
    "bad_call_id": Rule("{at}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"),
    "repeated_call_id": Rule("{at}: `tool_use` ids must be unique"),
    "empty_text": Rule("messages: text content blocks must be non-empty"),
    "empty_message": Rule(
        "{at}: all messages must have non-empty content except for the optional final assistant "
        "message"
    ),
    "last_assistant": Rule(
        "This model does not support assistant message prefill. The conversation must end with a "
        "user message."
    ),
    "cache_marks": Rule("A maximum of 4 blocks with cache_control may be provided. Found {count}."),
    "schema_root": Rule(
        "{at}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the "
        "top level"
    ),
    "temperature": Rule("`temperature` is deprecated for this model."),
}

NO_THOUGHT_SIGNATURE = Rule(
    "Function call is missing a thought_signature in functionCall parts. This is required for "
    "tools to work correctly, and missing thought_signature may lead to degraded model "
    "performance. Additional data, function call `default_api:{name}` , position {position}. "
    "Please refer to https://ai.google.dev/gemini-api/docs/thought-signatures for more details."
)

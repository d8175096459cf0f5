"""Each provider as data: its APIs, its dialect, and what it refuses in which words."""

import attrs

from tests.support.scripted_model.provider import Provider, Rule, Variant
from tests.support.scripted_model.wording import (
    CHAT,
    CLAUDE,
    MESSAGES,
    NO_THOUGHT_SIGNATURE,
    RESPONSES,
    silently,
)


def _names(text):
    return frozenset(text.split())


def _passed_on(upstream, rules):
    return {fault: attrs.evolve(rule, upstream=upstream) for fault, rule in rules.items()}


_COMMON_FIELDS = _names(
    "model messages stream stream_options tools tool_choice parallel_tool_calls temperature top_p "
    "max_tokens stop n presence_penalty frequency_penalty response_format reasoning_effort"
)
_MESSAGE_FIELDS = _names("role content name tool_calls tool_call_id")
_IGNORED_LIMIT = silently("max_completion_tokens was ignored: this server reads max_tokens.")
_CLAUDE_ID = "[A-Za-z0-9_-]{1,64}"
_CLAUDE_UP_TO_4_5 = r"claude-(3|\w+-4([-.][0-5](?!\d)|-\d{8}|$))"
_CLAUDE_GENERATIONS = (
    Variant(r"claude-(3|\w+-4|\w+-5(?![-.][1-9](?!\d)))", allows=("changed_history",)),
    Variant(
        rf"{_CLAUDE_UP_TO_4_5}|claude-\w+-4[-.]6",
        allows=("temperature", "thinking_enabled"),
        settings={"hides_thoughts": False},
    ),
    Variant(
        _CLAUDE_UP_TO_4_5,
        allows=("last_assistant",),
        rules={
            "thinking_adaptive": Rule("adaptive thinking is not supported on this model"),
            "effort": Rule("This model does not support the effort parameter."),
        },
    ),
)

GENERIC = Provider(
    name="generic",
    apis={"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES, "gemini": {}},
    key_headers=("authorization", "x-api-key", "x-goog-api-key"),
    server_header="scripted",
    counts_tokens=False,
    context=None,
)

OPENAI = Provider(
    name="openai",
    sample_models=("gpt-6-astra", "gpt-5.6", "text-embedding-3-small"),
    hides_thoughts=True,
    thoughts="hidden",
    call_id_pattern=".{1,40}",
    chat_fields=_COMMON_FIELDS
    | _names(
        "max_completion_tokens audio logit_bias logprobs top_logprobs metadata modalities "
        "prediction prompt_cache_key prompt_cache_options prompt_cache_retention seed store user "
        "safety_identifier service_tier verbosity web_search_options"
    ),
    rules={
        "no_key": Rule(
            "You didn't provide an API key. You need to provide your API key in an Authorization "
            "header using Bearer auth (i.e. Authorization: Bearer YOUR_KEY).",
            401,
        ),
        "unknown_field": Rule("Unknown parameter: '{at}'.", code="unknown_parameter", param="{at}"),
        "temperature": Rule(
            "Unsupported parameter: 'temperature' is not supported with this model.",
            param="temperature",
        ),
        "schema_root": Rule(
            "Invalid schema for function '{name}': schema must have type 'object' and not have "
            "'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.",
            code="invalid_function_parameters",
            param="{at}.parameters",
        ),
        "open_schema": Rule(
            "Invalid schema for '{name}': 'additionalProperties' is required to be supplied and "
            "to be false.",
            code="invalid_json_schema",
        ),
        "optional_property": Rule(
            "Invalid schema for '{name}': 'required' is required to be supplied and to be an "
            "array including every key in properties. Missing '{property}'.",
            code="invalid_json_schema",
        ),
    },
    apis={
        "chat": CHAT
        | {
            "chat_tools": Rule(
                "Function tools with reasoning_effort are not supported for {model} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set "
                "reasoning_effort to 'none'.",
                param="reasoning_effort",
            ),
            "no_effort": Rule(
                "Unsupported value: 'reasoning_effort' does not support 'none' with this model.",
                code="unsupported_value",
                param="reasoning_effort",
            ),
            "max_tokens": Rule(
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
                "'max_completion_tokens' instead.",
                code="unsupported_parameter",
                param="max_tokens",
            ),
            "bad_call_id": Rule(
                "Invalid '{at}.id': string too long. Expected a string with maximum length 40.",
                code="string_above_max_length",
                param="{at}.id",
            ),
            "empty_calls": Rule(
                "Invalid '{at}.tool_calls': empty array. Expected an array with minimum length 1, "
                "but got an empty array instead.",
                code="empty_array",
            ),
            "stream_options": Rule(
                "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
                param="stream_options",
            ),
        },
        "responses": RESPONSES
        | {
            "overflow": Rule(
                "Your input exceeds the context window of this model. Please adjust your input "
                "and try again.",
                code="context_length_exceeded",
                param="input",
            ),
            "small_output_limit": Rule(
                "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= "
                "16, but got {asked} instead.",
                code="integer_below_min_value",
                param="max_output_tokens",
            ),
            "bad_call_id": Rule(
                "Invalid '{at}.call_id': string too long. Expected a string with maximum length "
                "64.",
                code="string_above_max_length",
                param="{at}.call_id",
            ),
            "bad_item_id": Rule(
                "Invalid '{at}.id': '{id}'. Expected an ID that begins with '{prefix}'.",
                code="invalid_value",
                param="{at}.id",
            ),
            "repeated_item": Rule(
                "Duplicate item found with id {id}. Remove duplicate items from your input and "
                "try again.",
                param="input",
            ),
            "unstored_item": Rule(
                "Item with id '{id}' not found. Items are not persisted when `store` is set to "
                "false. Try again with `store` set to true, or remove this item from your input.",
                404,
                param="input",
            ),
            "lone_reasoning": Rule(
                "Item '{id}' of type 'reasoning' was provided without its required following item.",
                param="input",
            ),
            "missing_reasoning": Rule(
                "Item '{id}' of type '{kind}' was provided without its required 'reasoning' item: "
                "'{reasoning}'.",
                param="input",
            ),
            "changed_history": silently("The reasoning at {at} was dropped: its input changed."),
        },
    },
    variants=(
        Variant(r"^(o\d|gpt-([345]|6(?!\.[2-9])))", allows=("changed_history",)),
        Variant(r"^gpt-5", allows=("no_effort",)),
        Variant(r"^(o\d|gpt-([34]|5(?!\.[6-9])))", allows=("chat_tools",)),
        Variant(r"^gpt-[34]", allows=("temperature", "max_tokens"), settings={"reasoning": False}),
    ),
)

ANTHROPIC = Provider(
    name="anthropic",
    sample_models=("claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-4-5"),
    key_headers=("x-api-key", "authorization"),  # The official client sends a Bearer key.
    error_shape="anthropic",
    listing_shape="anthropic",
    cache="asked",
    hides_thoughts=True,
    buffers_arguments=True,
    max_output=64_000,
    thoughts="hidden",
    call_id="toolu_{token}",
    rules={
        "no_key": Rule("x-api-key header is required", 401),
        "wrong_key": Rule("invalid x-api-key", 401),
        "no_version": Rule("anthropic-version: header is required"),
        "no_route": Rule("Not found", 404),
        "unknown_model": Rule("model: {model}", 404),
        "overflow": Rule("prompt is too long: {tokens} tokens > {limit} maximum"),
        "output_limit": Rule(
            "max_tokens: {asked} > {limit}, which is the maximum allowed number of output tokens "
            "for {model}"
        ),
        "image": Rule("'{model}' does not support image input."),
        "reasoning": Rule("'{model}' does not support {field}."),
    },
    apis={
        "chat": CHAT,
        "messages": MESSAGES
        | CLAUDE
        | {
            "unknown_field": Rule("{at}: Extra inputs are not permitted"),
            "error_with_image": Rule(
                "{at}.tool_result: all content must be type `text` if `is_error` is true"
            ),
            "empty_error": Rule("{at}.tool_result: content cannot be empty if `is_error` is true"),
            "open_schema": Rule(
                "{name}: For 'object' type, 'additionalProperties' must be explicitly set to false"
            ),
            "thinking_enabled": Rule(
                '"thinking.type.enabled" is not supported for this model. Use '
                '"thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
            ),
            "thinking_budget": Rule(
                "`thinking.budget_tokens` must be at least 1024 and less than `max_tokens`."
            ),
            "missing_reasoning": Rule(
                "{at}.content.0.type: Expected `thinking` or `redacted_thinking`, but found "
                "`tool_use`. When `thinking` is enabled, a final `assistant` message must start "
                "with a thinking block."
            ),
            "dropped_block": silently("The thinking at {at} was dropped: the history changed."),
        },
    },
    variants=_CLAUDE_GENERATIONS,
)

OPENROUTER = Provider(
    name="openrouter",
    sample_models=("anthropic/claude-sonnet-5.6", "google/gemini-3-pro", "openai/gpt-6-astra"),
    error_shape="openrouter",
    listing_shape="openrouter",
    thoughts="signed_details",
    usage_place="extra_chunk",
    usage_shape="openrouter",
    comment="OPENROUTER PROCESSING",
    rules={
        "no_key": Rule("No cookie auth credentials found", 401),
        "wrong_key": Rule("User not found.", 401),
        "unknown_model": Rule("{model} is not a valid model ID"),
        "image": Rule("No endpoints found that support image input", 404),
        "tools": Rule(
            "No endpoints found that support tool use. To learn more about provider routing, "
            "visit: https://openrouter.ai/docs/guides/routing/provider-selection",
            404,
        ),
        "overflow": Rule(
            "This endpoint's maximum context length is {limit} tokens. However, you requested "
            "about {tokens} tokens. Please reduce the length of either one, or use the "
            '"middle-out" transform to compress your prompt automatically.'
        ),
    },
    apis={
        "chat": _passed_on(
            "Upstream",
            CHAT
            | {
                "bad_signature": MESSAGES["bad_signature"],
                "missing_reasoning": Rule(
                    "{at}: reasoning details must be preserved on a message with tool calls"
                ),
            },
        ),
        "responses": RESPONSES,
        "messages": MESSAGES,
    },
    variants=(
        Variant(
            "^anthropic/",
            rules=_passed_on("Anthropic", CLAUDE),
            settings={"cache": "asked", "call_id": "toolu_{token}", "call_id_pattern": _CLAUDE_ID},
        ),
        *(Variant(each.pattern, allows=each.allows) for each in _CLAUDE_GENERATIONS),
        Variant(
            "^google/",
            rules=_passed_on(
                "Google AI Studio",
                {
                    "missing_reasoning": NO_THOUGHT_SIGNATURE,
                    "bad_signature": Rule("Corrupted thought signature."),
                },
            ),
            settings={"thoughts": "encrypted_details"},
        ),
        Variant("^openai/", settings={"thoughts": "summary_details"}),
        Variant("^(deepseek|moonshotai|qwen|z-ai)/", settings={"thoughts": "plain_details"}),
    ),
)

GOOGLE = Provider(
    name="google",
    sample_models=("gemini-3-pro", "gemini-3-flash"),
    key_headers=("authorization", "x-goog-api-key"),
    error_shape="google",
    listing_shape="google",
    server_header="scaffolding on HTTPServer2",
    chat_fields=_COMMON_FIELDS - {"frequency_penalty"}
    | _names("max_completion_tokens extra_body modalities service_tier user"),
    thoughts="call_signature",
    call_id="function-call-{token}",
    whole_calls=True,
    call_index=False,
    call_finish="stop",
    usage_shape="google",
    rules={
        "no_key": Rule("Missing or invalid Authorization header."),
        "wrong_key": Rule("API key not valid. Please pass a valid API key."),
        "unknown_model": Rule(
            "models/{model} is not found for API version v1main, or is not supported for "
            "generateContent. Call ListModels to see the list of available models and their "
            "supported methods.",
            404,
        ),
        "overflow": Rule(
            "The input token count ({tokens}) exceeds the maximum number of tokens allowed "
            "({limit})."
        ),
    },
    apis={
        "gemini": {},
        "chat": CHAT
        | {
            "unknown_field": Rule(
                'Invalid JSON payload received. Unknown name "{at}": Cannot find field.'
            ),
            "unanswered_call": Rule(
                "Please ensure that the number of function response parts is equal to the number "
                "of function call parts of the function call turn."
            ),
            "empty_message": Rule(
                "Unable to submit request because it must have a text parameter."
            ),
            "broken_arguments": Rule("Request contains an invalid argument."),
            "missing_reasoning": NO_THOUGHT_SIGNATURE,
            "bad_signature": Rule("Corrupted thought signature."),
        },
    },
    variants=(Variant(r"gemini-[12]", allows=("missing_reasoning",)),),
)

DEEPSEEK = Provider(
    name="deepseek",
    sample_models=("deepseek-flash", "deepseek-v4-pro"),
    messages_path="/anthropic/v1/messages",
    call_id="call_00_{token}",
    usage_place="last_chunk",
    usage_shape="deepseek",
    comment="keep-alive",
    rules={
        "no_key": Rule("Authentication Fails (auth header format should be Bearer sk-...)", 401),
        "wrong_key": Rule("Authentication Fails, Your api key is invalid", 401),
        "unknown_model": Rule("Model Not Exist"),
        "image": Rule(
            "Failed to deserialize the JSON body into the target type: unknown variant "
            "`image_url`, expected `text`"
        ),
        "overflow": Rule(
            "This model's maximum context length is {limit} tokens. However, you requested "
            "{tokens} tokens. Please reduce the length of the messages or completion."
        ),
        "output_limit": Rule(
            "Invalid max_tokens value, the valid range of max_tokens is [1, {limit}]"
        ),
    },
    apis={
        "messages": MESSAGES,
        "chat": CHAT
        | {
            "max_completion_tokens": _IGNORED_LIMIT,
            "no_reasoning_content": Rule(
                "The `reasoning_content` in the thinking mode must be passed back to the API."
            ),
            "developer_role": Rule(
                "Failed to deserialize the JSON body into the target type: {at}.role: unknown "
                "variant `developer`, expected one of `system`, `user`, `assistant`, `tool`"
            ),
            "empty_calls": OPENAI.apis["chat"]["empty_calls"],
            "json_schema": Rule("This response_format type is unavailable now"),
        },
    },
)

MOONSHOT = Provider(
    name="moonshot",
    sample_models=("kimi-k3",),
    messages_path="/anthropic/v1/messages",
    call_id="functions.{name}:{number}",
    usage_place="choice",
    usage_shape="moonshot",
    rules={
        "no_key": Rule("Invalid Authentication", 401, type="invalid_authentication_error"),
        "wrong_key": Rule("Invalid Authentication", 401, type="invalid_authentication_error"),
        "unknown_model": Rule(
            "Not found the model {model} or Permission denied", 404, type="resource_not_found_error"
        ),
        "overflow": Rule(
            "Invalid request: Your request exceeded model token limit: {limit} (requested: "
            "{tokens})"
        ),
    },
    apis={
        "messages": MESSAGES,
        "chat": CHAT
        | {
            "max_completion_tokens": _IGNORED_LIMIT,
            "no_reasoning_content": Rule(
                "thinking is enabled but reasoning_content is missing in assistant tool call "
                "message at index {position}"
            ),
            "empty_message": Rule(
                "Invalid request: the message at position {position} with role '{role}' must not "
                "be empty"
            ),
            "developer_role": Rule("Invalid request: tokenization failed"),
        },
    },
)

MINIMAX = Provider(
    name="minimax",
    sample_models=("MiniMax-M2",),
    messages_path="/anthropic/v1/messages",
    error_shape="minimax",
    thoughts="think_tags",
    call_id="call_function_{token}",
    rules={
        "no_key": Rule(
            "login fail: Please carry the API secret key in the 'Authorization' field of the "
            "request header (1004)",
            401,
        ),
        "wrong_key": Rule("invalid api key (2049)", 401),
        "unknown_model": Rule("invalid params, unknown model '{model}' (2013)"),
        "overflow": Rule("invalid params, context window exceeds limit (2013)"),
    },
    apis={
        "messages": MESSAGES,
        "chat": CHAT
        | {
            "unanswered_call": Rule("invalid params, tool call and result not match (2013)"),
            "stray_result": Rule("invalid params, tool result's tool id({id}) not found (2013)"),
            "broken_arguments": Rule(
                "invalid params, invalid function arguments json string, tool_call_id: {id} (2013)"
            ),
            "developer_role": Rule("invalid params, invalid role: developer (2013)"),
        },
    },
)

_MISTRAL_ORDER = {"code": "3230", "type": "invalid_request_message_order"}
MISTRAL = Provider(
    name="mistral",
    sample_models=("mistral-large-latest", "magistral-medium-latest"),
    error_shape="mistral",
    listing_shape="mistral",
    cache=None,
    chat_fields=_COMMON_FIELDS
    | _names("random_seed safe_prompt prediction prompt_mode metadata prompt_cache_key"),
    chat_message_fields=_MESSAGE_FIELDS | {"prefix"},
    thoughts="content_list",
    call_id="{token:.9}",
    call_id_pattern="[A-Za-z0-9]{9}",
    whole_calls=True,
    usage_place="last_chunk",
    usage_shape="plain",
    rules={
        "no_key": Rule("Unauthorized", 401),
        "wrong_key": Rule("Unauthorized", 401),
        "unknown_model": Rule("Invalid model: {model}", code="1500", type="invalid_model"),
        "image": Rule("Image input is not enabled for this model", code="3051"),
        "overflow": Rule(
            "Prompt contains {tokens} tokens and 0 draft tokens, too large for model with {limit} "
            "maximum context length",
            code="3051",
            type="invalid_request_invalid_args",
        ),
    },
    apis={
        "chat": CHAT
        | {
            "unknown_field": Rule("Extra inputs are not permitted", 422, param="{at}"),
            "developer_role": Rule("Input tag 'developer' is not expected", 422, param="{at}"),
            "bad_call_id": Rule(
                "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.",
                code="3280",
                type="invalid_function_call",
            ),
            "unanswered_call": Rule(
                "Not the same number of function calls and responses", **_MISTRAL_ORDER
            ),
            "user_after_tool": Rule("Unexpected role 'user' after role 'tool'", **_MISTRAL_ORDER),
            "last_assistant": Rule(
                "Expected last role User or Tool (or Assistant with prefix True) for serving but "
                "got assistant",
                **_MISTRAL_ORDER,
            ),
            "empty_assistant": Rule(
                "Assistant message must have either content or tool_calls, but not none.",
                code="3240",
                type="invalid_request_assistant_message",
            ),
        }
    },
)

GROQ = Provider(
    name="groq",
    sample_models=("openai/gpt-oss-120b", "llama-3.3-70b-versatile"),
    listing_shape="groq",
    chat_fields=_COMMON_FIELDS
    | _names("max_completion_tokens reasoning_format include_reasoning seed service_tier user"),
    chat_message_fields=_MESSAGE_FIELDS | {"reasoning"},
    thoughts="reasoning",
    whole_calls=True,
    usage_place="x_groq",
    rules={
        "no_key": Rule("Invalid API Key", 401, "invalid_api_key"),
        "wrong_key": Rule("Invalid API Key", 401, "invalid_api_key"),
        "image": Rule("messages[{position}].content must be a string", param="messages"),
        "tools": Rule("`tool calling` is not supported with this model", param="tool calling"),
        "reasoning": Rule("`{field}` is not supported with this model", param="{field}"),
        "overflow": Rule(
            "Please reduce the length of the messages or completion.",
            code="context_length_exceeded",
            param="messages",
        ),
        "minute_limit": Rule(
            "Request too large for model `{model}` in organization `org_scripted` service tier "
            "`on_demand` on tokens per minute (TPM): Limit {limit}, Requested {tokens}, please "
            "reduce your message size and try again.",
            413,
            "rate_limit_exceeded",
            "tokens",
        ),
    },
    apis={
        "chat": CHAT | {"unknown_field": Rule("property '{at}' is unsupported")},
        "responses": RESPONSES,
    },
)

ZHIPU = Provider(
    name="zhipu",
    sample_models=("glm-5",),
    messages_path="/anthropic/v1/messages",
    error_shape="zhipu",
    whole_calls=True,
    usage_place="last_chunk",
    rules={
        "no_key": Rule("Authorization Token Missing", 401, "1001"),
        "wrong_key": Rule("token expired or incorrect", 401, "401"),
        "unknown_model": Rule("Unknown Model, please check the model code.", code="1211"),
        "image": Rule("Invalid API parameter, please check the documentation.", code="1210"),
        "overflow": Rule("Prompt exceeds max length", code="1261"),
    },
    apis={
        "messages": MESSAGES,
        "chat": CHAT
        | {
            "max_completion_tokens": _IGNORED_LIMIT,
            "developer_role": Rule("Incorrect role information", code="1214"),
        },
    },
)

OLLAMA = Provider(
    name="ollama",
    sample_models=("qwen3:8b",),
    listing_shape="ollama",
    server_header="",
    context=32_768,
    cache=None,
    thoughts="reasoning",
    whole_calls=True,
    usage_shape="plain",
    rules={
        "unknown_model": Rule("model '{model}' not found", 404, type="not_found_error"),
        "tools": Rule(
            "registry.ollama.ai/library/{model} does not support tools", type="api_error"
        ),
        "reasoning": Rule('"{model}" does not support thinking', type="api_error"),
        "image": Rule("this model is missing data required for image input", 500, type="api_error"),
        "overflow": silently("The prompt of {tokens} tokens was cut to fit {limit}."),
    },
    apis={
        "chat": CHAT
        | {
            "max_completion_tokens": _IGNORED_LIMIT,
            "broken_arguments": Rule("invalid tool call arguments"),
        },
        "responses": RESPONSES,
        "messages": MESSAGES,
    },
)

# tests/fakes/test_llama_server.py compares this one with the real server.
_LLAMA_CPP_ANY_API = {
    "invalid_value": CHAT["invalid_value"],
    "two_last_assistants": Rule("Cannot have 2 or more assistant messages at the end of the list."),
    "broken_arguments": Rule(
        "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101]", 500
    ),
    # The real server takes these two, and the model then reads a broken history.
    "unanswered_call": silently("The call {id} has no result."),
    "stray_result": silently("The result {id} has no call."),
}
_IGNORED_SCHEMA = silently("The schema for the output was ignored.")
LLAMA_CPP = Provider(
    name="llama.cpp",
    sample_models=("model.gguf",),
    error_shape="llama.cpp",
    listing_shape="llama.cpp",
    server_header="llama.cpp",
    context=32_768,
    call_id="{token}",
    usage_shape="llama.cpp",
    sparse_replies=True,
    closes_after_stream=True,
    rules={
        "unknown_model": None,
        "no_route": Rule("File Not Found", 404, type="not_found_error"),
        "tools": silently("The chat template dropped the tools."),
        "reasoning": None,
        "image": Rule(
            "image input is not supported - hint: if this is unexpected, you may need to provide "
            "the mmproj",
            500,
        ),
        "overflow": Rule(
            "request ({tokens} tokens) exceeds the available context size ({limit} tokens), try "
            "increasing it",
            type="exceed_context_size_error",
            facts={"n_prompt_tokens": "tokens", "n_ctx": "limit"},
        ),
        "not_alternating": Rule(
            "Unable to generate parser for this template. Automatic parser generation failed: \n"
            "------------\nWhile executing CallExpression at line 3, column 20 in source:\n...\n"
            "Error: Jinja Exception: Conversation roles must alternate "
            "user/assistant/user/assistant/..."
        ),
    },
    apis={
        "chat": _LLAMA_CPP_ANY_API
        | {
            "null_content": Rule("Assistant message must contain either 'content' or 'tool_calls'!")
        },
        "responses": _LLAMA_CPP_ANY_API
        | {
            "untyped_assistant": Rule("Cannot determine type of 'item'"),
            "no_reasoning_text": Rule("item['content'] is {problem}"),
            "previous_response": Rule("llama.cpp does not support 'previous_response_id'."),
            "json_schema": _IGNORED_SCHEMA,
        },
        "messages": _LLAMA_CPP_ANY_API | {"json_schema": _IGNORED_SCHEMA},
    },
)

PROVIDERS = {
    provider.name: provider
    for provider in (
        GENERIC,
        OPENAI,
        ANTHROPIC,
        OPENROUTER,
        GOOGLE,
        DEEPSEEK,
        MOONSHOT,
        MINIMAX,
        MISTRAL,
        GROQ,
        ZHIPU,
        OLLAMA,
        LLAMA_CPP,
    )
}

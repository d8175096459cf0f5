"""Everything that a server answers besides replies: its models, and what they can do."""

import json
from urllib.parse import unquote

from tests.support.scripted_model.checks.common import has_model
from tests.support.scripted_model.usage import tokens_read

_TRAINED_CONTEXT = 131_072  # What a local model could take, whatever its server was started with.


def answer(request, loaded):
    """Return the body for a request that asks for no reply. `loaded` has the models in use."""
    provider, path = request.provider, request.path
    models = list(provider.sample_models if provider.models is None else provider.models)
    if request.method == "POST" and path.endswith(("/count_tokens", ":countTokens")):
        count = tokens_read(request) if provider.counts_tokens else 10
        return {"input_tokens": count, "totalTokens": count}
    if provider.listing_shape == "llama.cpp" and path in ("/props", "/health", "/apply-template"):
        return _llama_cpp(request, models)
    if provider.listing_shape == "ollama" and path.startswith("/api/"):
        return _ollama(request, models, loaded)
    if request.method == "GET" and (models or provider.models is not None):
        if path.endswith("/models"):
            return _listing(request, models)
        if "/models/" in path and provider.listing_shape not in ("openrouter", "llama.cpp"):
            model = unquote(path.partition("/models/")[2])
            _require(request, model)
            return _entry(provider, model)
    raise request.refusal("no_route")


def _require(request, model):
    if not has_model(request.provider, model):
        raise request.refusal("unknown_model", model=model)


def _listing(request, models):
    if request.provider.listing_shape != "anthropic":
        return {"object": "list", "data": [_entry(request.provider, each) for each in models]}
    after = request.query.get("after_id")
    rest = models[models.index(after) + 1 :] if after in models else models
    page = rest[: int(request.query.get("limit", 20))]
    return {
        "data": [_entry(request.provider, each) for each in page],
        "has_more": len(rest) > len(page),
        "first_id": page[0] if page else None,
        "last_id": page[-1] if page else None,
    }


def _entry(provider, model):
    entry = {"id": model, "object": "model", "created": 1_790_000_000, "owned_by": provider.name}
    match provider.listing_shape:
        case "anthropic":
            return {
                "id": model,
                "type": "model",
                "display_name": model,
                "created_at": "2026-09-01T00:00:00Z",
                "lifecycle": "active",
                "max_tokens": provider.max_output,
                "max_input_tokens": provider.context,
                "capabilities": _claude_capabilities(provider.for_model(model)),
            }
        case "openrouter":
            supported = {"tools": provider.tools, "reasoning": provider.reasoning}
            return {
                "id": model,
                "name": model,
                "context_length": provider.context,
                "architecture": {"input_modalities": _names(text=True, image=provider.images)},
                "pricing": {"prompt": "0.000001", "completion": "0.000001"},
                "top_provider": {"max_completion_tokens": provider.max_output},
                "supported_parameters": _names(max_tokens=True, **supported),
            }
        case "google":
            return entry | {"id": f"models/{model}"}
        case "groq":
            limits = {"context_window": provider.context}
            return entry | limits | {"max_completion_tokens": provider.max_output or 32_768}
        case "mistral":
            able = {"function_calling": provider.tools, "vision": provider.images}
            return entry | {"max_context_length": provider.context, "capabilities": able}
        case "llama.cpp":
            meta = {"n_ctx": provider.context, "n_ctx_train": _TRAINED_CONTEXT}
            return entry | {"owned_by": "llamacpp", "meta": meta}
        case "ollama":
            return entry | {"owned_by": "library"}
    return entry


def _names(**flags):
    return [name for name, is_set in flags.items() if is_set]


def _claude_capabilities(provider):
    def support(**flags):
        return {name: {"supported": is_set} for name, is_set in flags.items()}

    def takes(fault):
        rules = provider.apis["messages"] | provider.rules
        return provider.reasoning and not rules.get(fault)

    kinds = support(adaptive=takes("thinking_adaptive"), enabled=takes("thinking_enabled"))
    efforts = support(**dict.fromkeys(("low", "medium", "high", "max"), takes("effort")))
    return support(image_input=provider.images, pdf_input=True, structured_outputs=True) | {
        "thinking": {"supported": provider.reasoning, "types": kinds},
        "effort": {"supported": takes("effort"), **efforts},
    }


def _ollama(request, models, loaded):
    provider = request.provider
    details = {"format": "gguf", "family": "llama", "parameter_size": "8B"}

    def entry(model):
        return {"name": model, "model": model, "size": 5_000_000_000, "details": details}

    match request.method, request.path:
        case "GET", "/api/version":
            return {"version": "0.20.0"}
        case "GET", "/api/tags":
            return {"models": [entry(model) for model in models]}
        case "GET", "/api/ps":
            # Only here does the context in force show, and only once the model is loaded.
            running = [entry(model) | {"context_length": provider.context} for model in loaded]
            return {"models": running}
        case "POST", "/api/show":
            _require(request, request.model)
            able = {"tools": provider.tools, "vision": provider.images}
            return {
                "details": details,
                "model_info": {
                    "general.architecture": "llama",
                    "llama.context_length": _TRAINED_CONTEXT,
                },
                "capabilities": _names(completion=True, thinking=provider.reasoning, **able),
            }
    raise request.refusal("no_route")


def _llama_cpp(request, models):
    provider = request.provider
    if request.path == "/health":
        return {"status": "ok"}
    if request.path == "/apply-template":
        tools = request.body.get("tools", []) if provider.tools else []
        lines = [json.dumps(tool) for tool in tools]
        lines += [f"{each['role']}\n{each.get('content') or ''}" for each in request.messages]
        return {"prompt": "\n".join(lines)}
    with_tools = ("tools", "tool_calls", "parallel_tool_calls", "object_arguments")
    caps = dict.fromkeys(with_tools, provider.tools)
    caps |= {"string_content": True, "system_role": True}
    caps |= {"preserve_reasoning": False, "typed_content": False}
    return {
        "default_generation_settings": {"n_ctx": provider.context},
        "model_alias": models[0],
        "modalities": {"vision": provider.images, "audio": False},
        "chat_template_caps": {f"supports_{name}": able for name, able in caps.items()},
    }

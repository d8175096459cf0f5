"""The body of an error, in each provider's shape."""

import json

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def error_body(request, rule):
    shape = request.provider.error_shape
    if request.api == "gemini":
        shape = "gemini"
    elif request.api == "messages" and shape != "llama.cpp":
        shape = "anthropic"
    return _SHAPES[shape](rule)


def _type(rule):
    return rule.type or ("server_error" if rule.status >= 500 else "invalid_request_error")


def _openai(rule):
    fields = {"message": rule.message, "type": _type(rule), "param": rule.param, "code": rule.code}
    return {"error": fields}


def _anthropic(rule):
    other = "api_error" if rule.status >= 500 else "invalid_request_error"
    kind = rule.type or _ANTHROPIC_TYPES.get(rule.status, other)
    return {"type": "error", "error": {"type": kind, "message": rule.message}}


def _gemini(rule):
    other = "INTERNAL" if rule.status >= 500 else "INVALID_ARGUMENT"
    status = rule.type or _GOOGLE_STATUSES.get(rule.status, other)
    return {"error": {"code": rule.status, "message": rule.message, "status": status}}


def _openrouter(rule):
    if rule.upstream is None:
        return {"error": {"message": rule.message, "code": rule.status}}
    inner = {"Anthropic": _anthropic, "Google AI Studio": _gemini}.get(rule.upstream, _openai)
    metadata = {"raw": json.dumps(inner(rule)), "provider_name": rule.upstream}
    fields = {"message": "Provider returned error", "code": rule.status, "metadata": metadata}
    return {"error": fields}


def _mistral(rule):
    if rule.status == 401:
        return {"detail": rule.message}
    message = rule.message
    if rule.status == 422 and rule.param:
        where = ["body", *rule.param.split(".")]
        message = {"detail": [{"type": "extra_forbidden", "loc": where, "msg": message}]}
    fields = {"message": message, "type": _type(rule), "param": None, "code": rule.code}
    return {"object": "error", **fields}


def _minimax(rule):
    kind = {400: "bad_request_error", 401: "authorized_error"}.get(rule.status, _type(rule))
    fields = {"type": kind, "message": rule.message, "http_code": str(rule.status)}
    return {"type": "error", "error": fields}


def _llama_cpp(rule):
    fields = {"code": rule.status, "message": rule.message, "type": _type(rule)}
    return {"error": fields | rule.facts}


_SHAPES = {
    "openai": _openai,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "google": lambda rule: [_gemini(rule)],
    "openrouter": _openrouter,
    "mistral": _mistral,
    "minimax": _minimax,
    "zhipu": lambda rule: {"error": {"code": rule.code or "1214", "message": rule.message}},
    "llama.cpp": _llama_cpp,
}

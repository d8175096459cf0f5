"""The checks that are the same on every API."""

import json

from tests.support.scripted_model.request import fault

_REASONING_FIELDS = ("reasoning", "reasoning_effort", "thinking")
_MAX_REPLY = 65_536


def access_faults(request):
    provider = request.provider
    if provider.loading:
        yield fault("loading")
    names = provider.key_headers
    if request.api == "messages":
        names = (*names, "x-api-key")
    elif request.api == "chat":
        names = (*names, "authorization")
    keys = {_key(name, request.headers.get(name, "")) for name in names} - {""}
    if not keys:
        yield fault("no_key")
    if provider.key and provider.key not in keys:
        yield fault("wrong_key")
    if request.api != "chat" and "anthropic-version" not in request.headers:
        yield fault("no_version")
    if request.api and not has_model(provider, request.model):
        yield fault("unknown_model")


def _key(header, value):
    if header != "authorization":
        return value
    scheme, _, key = value.partition(" ")
    return key if scheme == "Bearer" else ""


def has_model(provider, model):
    names = {model, model.removeprefix("models/"), f"{model}:latest"}
    return provider.models is None or not names.isdisjoint(provider.models)


def trait_faults(request):
    provider, prompt, asked = request.provider, request.prompt, request.output_limit
    if not provider.images:
        for position, parts in enumerate(prompt.messages):
            if any(part.images for part in parts):
                yield fault("image", position=position)
    if not provider.tools and prompt.tools:
        yield fault("tools")
    if not provider.reasoning:
        for field in _REASONING_FIELDS:
            if request.body.get(field):
                effort = field == "reasoning" and request.option(field, "effort")
                yield fault("reasoning", field="reasoning.effort" if effort else field)
    if provider.alternating and not _alternates(request.messages):
        yield fault("not_alternating")
    if provider.max_output and asked and asked > provider.max_output:
        yield fault("output_limit", asked=asked, limit=provider.max_output)
    largest = asked or provider.max_output or _MAX_REPLY
    if provider.affordable is not None and largest > provider.affordable:
        yield fault("unaffordable", asked=largest, limit=provider.affordable)
    reserved = prompt.tokens + (asked or 0)
    if provider.tokens_a_minute and reserved > provider.tokens_a_minute:
        yield fault("minute_limit", tokens=reserved, limit=provider.tokens_a_minute)
    if provider.context and prompt.tokens > provider.context:
        yield fault("overflow", tokens=prompt.tokens, limit=provider.context)


def _alternates(messages):
    """Say whether the user starts, and neither side speaks twice. A result is the user's turn."""
    roles = []
    for message in messages:
        role = message.get("role") or message.get("type")
        if role in ("tool", "function_call_output"):
            roles.append("tool")
        elif role == "function_call" and roles[-1:] != ["assistant"]:
            roles.append("assistant")
        elif role in ("user", "assistant"):
            if roles[-1:] == [role] or (not roles and role == "assistant"):
                return False
            roles.append(role)
    return True


def field_faults(value, at, required=(), known=None):
    """Check an object's keys. `at` is its path with a final dot, or empty for the body."""
    for name in required:
        if value.get(name) is None:
            yield fault("missing_field", at=at + name)
    if known is not None:
        for name in value:
            if name not in known and name not in required:
                yield fault("unknown_field", at=at + name)


def sampling_faults(body):
    if body.get("temperature") not in (None, 1):
        yield fault("temperature")


def argument_faults(arguments, at, id):
    if not isinstance(arguments, str):
        yield fault("invalid_value", at=f"{at}.arguments", value=arguments)
    try:
        json.loads(arguments)
    except (ValueError, TypeError):
        yield fault("broken_arguments", id=id)


def ending_faults(request):
    roles = [message.get("role") for message in request.messages[-2:]]
    if roles == ["assistant", "assistant"]:
        yield fault("two_last_assistants")
    if roles[-1:] == ["assistant"] and not request.follows_pause:
        yield fault("last_assistant")


def tool_schema_faults(schema, at, name, strict):
    if schema.keys() & {"anyOf", "oneOf", "allOf"} or schema.get("type") != "object":
        yield fault("schema_root", at=at, name=name)
    if strict:
        yield from strict_schema_faults(schema, name)


def strict_schema_faults(schema, name):
    """Check a schema that the output must follow exactly."""
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            yield fault("open_schema", name=name)
        for each in properties:
            if each not in schema.get("required", ()):
                yield fault("optional_property", name=name, property=each)
    nested = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for each in [*nested, schema.get("items")]:
        if isinstance(each, dict):
            yield from strict_schema_faults(each, name)


class Calls:
    """Pairs calls with their results."""

    def __init__(self):
        self._open = {}
        self._answered = set()

    def open(self, id, at):
        if id in self._open or id in self._answered:
            yield fault("repeated_call_id", id=id, at=at)
        self._open[id] = at

    def answer(self, id, at):
        if self._open.pop(id, None) is None:
            yield fault("repeated_result" if id in self._answered else "stray_result", id=id, at=at)
        self._answered.add(id)

    def close(self):
        """Report the calls whose results should have come by now."""
        while self._open:
            id, at = self._open.popitem()
            yield fault("unanswered_call", id=id, at=at)

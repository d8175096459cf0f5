"""Validates a request's body against the request types of the official Python packages.

The types are walked here because pydantic leaves `Iterable` fields unchecked until they are read,
and lets unknown keys pass. The packages take seconds to import, so that waits for the first check.
"""

import collections.abc
import functools
import importlib
import types
import typing

import typing_extensions

# By the end of the path: the module with the types, and the start of their names.
_TYPES = {
    "/messages": ("anthropic.types.message_create_params", "MessageCreateParams"),
    "/responses": ("openai.types.responses.response_create_params", "ResponseCreateParams"),
    "/chat/completions": ("openai.types.chat.completion_create_params", "CompletionCreateParams"),
}
# What the dialects of Chat Completions add, by the type that they add it to.
DIALECT_EXTRAS = {
    "CompletionCreateParams": {"cache_control", "reasoning", "reasoning_split", "thinking"},
    "ChatCompletionAssistantMessageParam": {"reasoning", "reasoning_content", "reasoning_details"},
    "ChatCompletionMessageFunctionToolCallParam": {"extra_content"},
    "ChatCompletionContentPartTextParam": {"cache_control"},
}
_SEQUENCES = (list, collections.abc.Iterable, collections.abc.Sequence)
_WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


class InvalidRequest(AssertionError):
    def __init__(self, path, problem):
        super().__init__(f"{'.'.join(map(str, ('body', *path)))}: {problem}")
        self.path = path


def check_request(path, body, extras=DIALECT_EXTRAS):
    """Raise InvalidRequest unless the body has the official type of the API at this path.

    Pass `extras={}` to allow no dialect.
    """
    found = [names for ending, names in _TYPES.items() if path.partition("?")[0].endswith(ending)]
    if not found:
        raise ValueError(f"No official request type is known for {path}.")
    module, stem = found[0]
    name = stem + ("Streaming" if body.get("stream") else "NonStreaming")
    extras = {**extras, name: extras.get(stem, ())}
    _check(body, getattr(importlib.import_module(module), name), (), extras)


def _check(value, kind, path, extras):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in _WRAPPERS:
        _check(value, arguments[0], path, extras)
    elif origin in (typing.Union, types.UnionType):
        _check_union(value, arguments, path, extras)
    elif origin in (typing.Literal, typing_extensions.Literal):
        if not any(value == each and type(value) is type(each) for each in arguments):
            raise InvalidRequest(path, f"{value!r} is not one of {arguments}")
    elif origin in _SEQUENCES:
        _check_class(value, list, path)
        for index, item in enumerate(value):
            _check(item, arguments[0], (*path, index), extras)
    elif origin is dict:
        _check_class(value, dict, path)
        for name, item in value.items():
            _check(item, arguments[1], (*path, name), extras)
    elif typing_extensions.is_typeddict(kind):
        _check_fields(value, kind, path, extras)
    else:
        _check_class(value, origin or kind, path)


def _check_class(value, kind, path):
    fits = kind is object or type(value) is kind or (kind is float and type(value) is int)
    if not fits:
        raise InvalidRequest(path, f"expected {kind.__name__}, not {value!r:.60}")


def _check_fields(value, kind, path, extras):
    _check_class(value, dict, path)
    fields = _fields(kind)
    for name, item in value.items():
        if name in fields:
            _check(item, fields[name], (*path, name), extras)
        elif name not in extras.get(kind.__name__, ()):
            raise InvalidRequest((*path, name), f"{kind.__name__} has no such field")
    for name, field in fields.items():
        if name not in value and typing.get_origin(field) is typing_extensions.Required:
            raise InvalidRequest((*path, name), f"{kind.__name__} requires it")


def _check_union(value, choices, path, extras):
    """Pass if any choice fits. Otherwise report the one that the value got deepest into."""
    errors = []
    for choice in [each for each in choices if _has_tags_of(value, each)] or choices:
        try:
            return _check(value, choice, path, extras)
        except InvalidRequest as error:
            errors.append(error)
    raise max(errors, key=lambda error: len(error.path))


def _has_tags_of(value, kind):
    """Say whether the value's `type` and `role` leave this choice open."""
    if not (isinstance(value, dict) and typing_extensions.is_typeddict(kind)):
        return True
    try:
        for name in value.keys() & _fields(kind).keys() & {"type", "role"}:
            _check(value[name], _fields(kind)[name], (), {})
    except InvalidRequest:
        return False
    return True


@functools.cache
def _fields(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)

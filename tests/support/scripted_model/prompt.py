"""A request's input as a row of parts, in the order that a model reads: tools, system, messages.

Two parts are equal if the model would see the same. Cache marks, the order of a message's keys
and the choice between a string and one text block make no difference. The order of the keys in a
schema or in a call's input does.
"""

import hashlib
import json
import math
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

CHARACTERS_A_TOKEN = 4
IMAGE_TOKENS = 1000
_IMAGES = ("image", "image_url", "input_image")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
_VERBATIM_FIELDS = ("input", "input_schema", "parameters")


class Part(NamedTuple):
    digest: int
    binding: int  # The digest without reasoning, which a client may remove. 0 if nothing is left.
    tokens: int
    marks: int
    images: int


def tokens_in(text):
    return math.ceil(len(text) / CHARACTERS_A_TOKEN)


def chain(before, digest):
    # Unlike that of a string, the hash of integers is the same in every process.
    return hash((before, digest))


class Prompt:
    def __init__(self, api, body, messages):
        split = api == "messages"  # There, a block is the unit of caching.
        system = body.get("system") or body.get("instructions")
        self.tools = [part for tool in body.get("tools") or [] for part in _parts(tool, False)]
        self.system = _parts({"role": "system", "content": system}, split) if system else []
        self.messages = [_parts(message, split) for message in messages]
        self.parts = self.tools + self.system + [part for each in self.messages for part in each]
        self.tokens = sum(part.tokens for part in self.parts)
        self.marks = sum(part.marks for part in self.parts) + bool(body.get("cache_control"))

    @cached_property
    def bindings(self):
        """The digest of all that comes before each message, and last that of the whole input."""

        def extend(digest, parts):
            for part in parts:
                if part.binding:
                    digest = chain(digest, part.binding)
            return digest

        return list(accumulate(self.messages, extend, initial=extend(0, self.tools + self.system)))


# A long conversation sends the same messages again with every request.
_measured = {}


def _parts(item, split):
    key = (repr(item), split)
    if (parts := _measured.get(key)) is None:
        if len(_measured) > 20_000:
            _measured.clear()
        if isinstance(item.get("content"), str):
            item = item | {"content": [{"type": "text", "text": item["content"]}]}
        pieces = [item]
        if split:
            pieces = [block | {"role": item.get("role")} for block in item.get("content") or []]
        parts = _measured[key] = [_measure(piece) for piece in pieces]
    return parts


def _measure(item):
    marks, images = [], []

    def canonical(value):
        if isinstance(value, list):
            return [canonical(each) for each in value]
        if not isinstance(value, dict):
            return value
        if value.get("cache_control"):
            marks.append(value)
        fields = {
            name: each if name in _VERBATIM_FIELDS else canonical(each)
            for name, each in sorted(value.items())
            if name != "cache_control" and each is not None
        }
        if value.get("type") in _IMAGES:
            images.append(value)
            return {"image": _digest(fields)}
        return fields

    seen = canonical(item)
    bare = {name: each for name, each in seen.items() if name not in _REASONING_FIELDS}
    return Part(
        digest=_digest(seen),
        binding=0 if item.get("type") in _REASONING_TYPES else _digest(bare),
        tokens=tokens_in(_words(seen)) + IMAGE_TOKENS * len(images),
        marks=len(marks),
        images=len(images),
    )


def _words(value):
    """Join the strings in a value, so that JSON's punctuation does not count as input."""
    if isinstance(value, dict):
        value = list(value.values())
    return " ".join(map(_words, value)) if isinstance(value, list) else str(value)


def _digest(value):
    return int.from_bytes(hashlib.sha256(json.dumps(value).encode()).digest()[:7], "big")

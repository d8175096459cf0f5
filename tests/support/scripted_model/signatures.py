"""Opaque data that any server of the same provider can verify, with no memory of having made it."""

import hashlib
import uuid

# Gemini takes these in place of a signature, for a call that it did not make.
GEMINI_DUMMIES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def _seal(request, *facts):
    text = repr((request.provider.name, request.model, *facts))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def sign(request, text=""):
    """Sign the reasoning of the reply to this request. The second half binds it to the input."""
    binding = request.prompt.bindings[-1]
    return f"{_seal(request, text)}+/{_seal(request, text, binding)}=="


def verify(request, signature, text, position):
    """Return the name of the fault in the signature of the message at `position`, or None."""
    own, _, bound = (signature or "").partition("+/")
    if own != _seal(request, text) or len(bound) != 26:
        return "bad_signature"
    if bound != f"{_seal(request, text, request.prompt.bindings[position])}==":
        return "changed_history"
    return None


def call_token(request, with_reasoning):
    """Return the random part of a call's id, which shows whether reasoning came with the call."""
    token = uuid.uuid4().hex[:24]
    if not with_reasoning:
        return token
    return token[:16] + _seal(request, token[:16], request.prompt.bindings[-1])[:8]


def came_with_reasoning(request, call_id, position):
    """Say whether this model made the call with reasoning that would still be valid."""
    nonce, mark = call_id[-24:-8], call_id[-8:]
    return mark == _seal(request, nonce, request.prompt.bindings[position])[:8]

"""Learning from a refusal how to ask a model.

No table can know every model behind every gateway, so linx asks in the way that suits current
models and reads what a server objects to. Each rule here returns changed Settings, or None. A
rule only ever takes something away or tries a thing once, so the retries come to an end. Options
that the user set are never changed.
"""

import re
from collections.abc import Iterator

import attrs

from linx.adapters.model.errors import MAX_TOKENS_FIELD, ApiError, TransientError
from linx.adapters.model.messages import DEFAULT_MAX_TOKENS
from linx.adapters.model.wire import RequestAttempt, Settings
from linx.domain.dialects import DIALECTS, Api
from linx.domain.errors import AgentFailure, FailureClass
from linx.ports.model import ContextOverflow, ModelRequest

# Fields that a request can do without: what shows one in a body, and what a refusal of it says.
OPTIONAL_FIELDS = {
    "stream_options": (rb'"stream_options":', r"stream_options|include_usage"),
    "cache_control": (rb'"cache_control":', r"cache_control"),
    "prompt_cache_key": (rb'"prompt_cache_key":', r"prompt_cache_key"),
    "eager_input_streaming": (rb'"eager_input_streaming":', r"eager_input_streaming"),
    "include": (rb'"include":', r"\binclude\b|encrypted content is not supported"),
    "summary": (
        rb'"summary": "auto"',
        r"reasoning(\.summary| summar)|parameter.{0,20}reasoning|support.{0,20}reasoning",
    ),
    "thinking": (rb'"type": "adaptive"', r"adaptive|thinking\.(type|display)|thinking: "),
    "schema": (rb'"type": "json_schema"', r"(\b|_)format\b|schema|structured output|grammar"),
    "reasoning_replay": (
        rb'"reasoning(_content|_details)?": ["\[]',
        r"(?=.*reasoning).*(unknown|unrecognized|unsupported|not permitted|not allowed)",
    ),
}
# Under this, a reply is too short to be of use.
LEAST_MAX_TOKENS = 1024
_IMAGES = r"image|vision|multi-?modal|mmproj|content must be a string|图片"


def adapt(attempt: RequestAttempt, error: ApiError, failure: AgentFailure) -> Settings | None:
    """Return changed Settings to retry a refused request with, or None if none would help.

    `failure` is what the error means if the request cannot be adapted.
    """
    if isinstance(failure, TransientError):
        return None
    if shorter := _shorter_reply(attempt, error, failure):
        return shorter
    is_invalid = failure.failure_class is FailureClass.INVALID_REQUEST
    if not is_invalid or isinstance(failure, ContextOverflow):
        return None
    rules = (_other_api, _other_dialect, _without_field, _without_images)
    changed = (rule(attempt, error) for rule in rules)
    return next((each for each in changed if each not in (None, attempt.settings)), None)


def degradation_warnings(request: ModelRequest, before: Settings, after: Settings) -> Iterator[str]:
    """Yield a warning for each change that a person would notice."""
    dropped = after.refused_images - before.refused_images
    images = (image for message in request.messages for image in message.images)
    if dropped and (names := dict.fromkeys(i.name for i in images if hash(i) in dropped)):
        yield (
            f"{request.model} refused the image {', '.join(names)}, so it goes on without. "
            "Pick a model that takes images, or attach a smaller one."
        )
    if after.max_tokens != before.max_tokens and after.api is not Api.MESSAGES:
        yield f"Your credit covers replies of only {after.max_tokens:,} tokens. Add some soon."


def _other_api(attempt: RequestAttempt, error: ApiError) -> Settings | None:
    """Return Settings for OpenAI's other API, if the error says that the model needs it.

    A request switches only once.
    """
    api = attempt.settings.api
    if attempt.api_is_fixed or api is not attempt.first_settings.api:
        return None
    if api is Api.CHAT and error.mentions(r"v1/responses|responses (api|endpoint)"):
        return attrs.evolve(attempt.settings, api=Api.RESPONSES)
    if api is Api.RESPONSES and error.mentions(r"not supported (with|in|by) the responses"):
        return attrs.evolve(attempt.settings, api=Api.CHAT)
    return None


def _other_dialect(attempt: RequestAttempt, error: ApiError) -> Settings | None:
    """Take on a known provider's rule when a gateway turns out to have that provider behind it."""
    dialect = attempt.settings.dialect
    if error.mentions(r"use .?max_completion_tokens"):
        dialect = attrs.evolve(dialect, max_tokens_field="max_completion_tokens")
    if error.mentions(r"reasoning_content.{0,60}(must be passed|missing)|missing .?reasoning_c"):
        dialect = attrs.evolve(dialect, reasoning_always=True)
    if error.mentions(r"roles must alternate|role .user. after role .tool."):
        dialect = attrs.evolve(dialect, strict_roles=True)
    if error.mentions(r"tool call id.{0,80}(length of 9|length 9)"):
        dialect = attrs.evolve(dialect, call_id_pattern=r"[A-Za-z0-9]{9}")
    if error.mentions(r"missing a thought_signature"):
        dialect = attrs.evolve(dialect, unsigned_call=DIALECTS["google"].unsigned_call)
    return attrs.evolve(attempt.settings, dialect=dialect)


def _shorter_reply(
    attempt: RequestAttempt, error: ApiError, failure: AgentFailure
) -> Settings | None:
    """Lower linx's own limit on a reply, to what the model can write or the credit covers."""
    settings = attempt.settings
    if attempt.request.options.max_tokens:
        return None
    sent = settings.max_tokens or (DEFAULT_MAX_TOKENS if settings.api is Api.MESSAGES else None)
    # The error usually names the most that is allowed.
    named = {int(number) for number in re.findall(r"\b\d{4,7}\b", error.message)} - {sent}
    if affordable := re.search(r"can only afford (\d+)", error.message):
        limit = int(affordable[1])
    elif not (sent and error.mentions(MAX_TOKENS_FIELD)):
        return None
    elif isinstance(failure, ContextOverflow):
        # A full context needs a summary. Only one that is smaller than the limit lowers it.
        context = max(named, default=sent)
        limit = context // 4 if context < sent else sent
    else:
        limit = max((number for number in named if number < sent), default=sent // 2)
    if limit < LEAST_MAX_TOKENS or (sent and limit >= sent):
        return None
    return attrs.evolve(settings, max_tokens=limit)


def _without_field(attempt: RequestAttempt, error: ApiError) -> Settings | None:
    refused = {
        name
        for name, (in_body, in_error) in OPTIONAL_FIELDS.items()
        if error.mentions(in_error) and re.search(in_body, attempt.body)
    }
    return attrs.evolve(attempt.settings, omitted=attempt.settings.omitted | refused)


def _without_images(attempt: RequestAttempt, error: ApiError) -> Settings | None:
    """Return Settings that leave out images, if the error is about images.

    Try without the newest images, then without the earlier ones, and only then without all.
    """
    # A model's name may itself hold "vision".
    said = error.message.replace(attempt.request.model, "")
    if not re.search(_IMAGES, f"{error.code} {said[:4000]}", re.IGNORECASE):
        return None
    known = attempt.first_settings.refused_images
    by_message = ({*map(hash, each.images)} - known for each in attempt.request.messages)
    sent = [images for images in by_message if images]
    suspects = ((), sent[-1:], sent[:-1], sent)
    trials = list(dict.fromkeys(known.union(*images) for images in suspects))
    later = trials[trials.index(attempt.settings.refused_images) + 1 :]
    return attrs.evolve(attempt.settings, refused_images=later[0]) if later else None

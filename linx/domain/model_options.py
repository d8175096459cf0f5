"""The options that a user can set on a model."""

import math
import re
from collections.abc import Mapping
from typing import Any

import attrs

from linx.domain.errors import BadInput


@attrs.frozen(kw_only=True)
class ModelOptions:
    """The reasoning effort, token limit and temperature of a model request.

    An option that is None is not sent, so the model uses its own default.
    """

    effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None


def clean_options(given: Mapping[str, object]) -> dict[str, Any]:
    """Return options as typed or configured, with the names and types of ModelOptions.

    An empty value becomes None, which switches the option off. Raise BadInput for a wrong one.
    """
    cleaned = {}
    for key, value in given.items():
        name, text = key.strip().lower().replace("-", "_"), str(value).strip()
        if name not in _READERS:
            raise BadInput(f"There is no model option `{key}`. Use one of: {', '.join(_READERS)}.")
        read, wanted = _READERS[name]
        try:
            cleaned[name] = None if value is None or not text else read(text)
        except ValueError:
            raise BadInput(f"The option {name} must be {wanted}, not `{text[:40]}`.") from None
    return cleaned


def _effort(text: str) -> str:
    # Each model has its own levels, so the provider judges the word.
    if not re.fullmatch(r"[A-Za-z]{1,20}", text):
        raise ValueError(text)
    return text.lower()


def _max_tokens(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def _temperature(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError(text)
    return number


_READERS = {
    "effort": (_effort, "a level such as low, medium or high"),
    "max_tokens": (_max_tokens, "a whole number above 0"),
    "temperature": (_temperature, "a number from 0 up"),
}

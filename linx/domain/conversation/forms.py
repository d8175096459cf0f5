"""Reading what a person typed as the value of a question's field."""

import math

from linx.domain.approval import FormField
from linx.domain.errors import BadInput

_NUMBERS = {"integer": (int, "a whole number"), "number": (float, "a number")}


def typed_value(field: FormField, typed: str) -> str | float | None:
    """For a field without choices. None leaves an optional field out."""
    text = typed.strip()
    if not text and field.required:
        raise BadInput(f"{field.label} is required.")
    if not text or field.type not in _NUMBERS:
        return text or None
    convert, wanted = _NUMBERS[field.type]
    try:
        number: float = convert(text)
        if math.isfinite(number):
            return number
    except (ValueError, OverflowError):
        pass
    raise BadInput(f"{field.label} takes {wanted}.")

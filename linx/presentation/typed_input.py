"""Reading what a person types: a field's value, a filter for a list, the files that it names."""

import heapq
import math
import re
from collections.abc import Sequence

from linx.domain.approval import FormField
from linx.domain.errors import BadInput
from linx.domain.thread import Attachment

_NUMBERS = {"integer": (int, "a whole number"), "number": (float, "a number")}


def typed_value(field: FormField, typed: str) -> str | float | None:
    """Convert typed text to the value of a field without choices, or raise BadInput.

    None leaves an optional field out.
    """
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


def has_words(typed: str, text: str) -> bool:
    """Whether every typed word is somewhere in the text, in any case."""
    folded = text.casefold()
    return all(word in folded for word in typed.casefold().split())


def best_paths(typed: str, paths: Sequence[str], limit: int) -> list[str]:
    """Return the paths that best match the text, with matches in a file's own name first.

    If none holds the text, take those with its letters in order: `usrv` finds `user/service.py`.
    """
    typed = typed.casefold().removeprefix("./")
    found = [path for path in paths if typed in path.casefold()]
    if not found:
        in_order = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, typed)), re.IGNORECASE)
        found = list(filter(in_order.match, paths))

    def rank(path: str) -> tuple[bool, bool, int, int]:
        name = path.rpartition("/")[2].casefold()
        return not name.startswith(typed), typed not in name, path.count("/"), len(path)

    return heapq.nsmallest(limit, found, key=rank)


def unmentioned(files: Sequence[Attachment], text: str) -> list[Attachment]:
    """Return the files that sending the text again would not attach by itself."""
    return [file for file in files if not re.search(f'@"?(\\./)?{re.escape(file.name)}', text)]

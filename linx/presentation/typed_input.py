"""Reading what a person types: a field's value, a filter for a list, the files that it names."""

import heapq
import math
import os
import re
from collections.abc import Sequence

from linx.domain.approval import FormField
from linx.domain.errors import BadInput
from linx.domain.thread import Attachment

_NUMBERS = {"integer": (int, "a whole number"), "number": (float, "a number")}
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# A word as a shell reads it, which starts as a whole path or a file's address does.
_DROPPED = r"""(?<!\S)(?=['"]?(?:~?/|file://))(?:'[^']*'|"[^"]*"|\\.|[^ \t\n\\'"])+"""
# A longer text is not searched for dropped files.
_LONGEST_DROP = 20_000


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


def dropped_images(text: str) -> tuple[list[str], str]:
    """Return the image files that the text names as terminals paste a drop, and the rest of it.

    That is by a whole path, which may be quoted or have backslashes, or by a `file://` address.
    """
    if len(text) > _LONGEST_DROP or not any(end in text.lower() for end in _IMAGE_SUFFIXES):
        return [], text.strip()
    import shlex

    if whole := _image_at(text.strip()):
        return [whole], ""
    paths: list[str] = []

    def take(word: re.Match[str]) -> str:
        if path := _image_at("".join(shlex.split(word[0]))):
            paths.append(path)
        return "" if path else word[0]

    return paths, re.sub(_DROPPED, take, text).strip()


def _image_at(place: str) -> str | None:
    """Return the path of the image file at a whole path or a `file://` address, if there is one."""
    if address := re.match(r"file://(?:localhost)?(?=/)", place):
        from urllib.parse import unquote

        place = unquote(place[address.end() :])
    path = os.path.expanduser(place) if place.startswith("~/") else place
    named = os.path.isabs(path) and path.lower().endswith(_IMAGE_SUFFIXES)
    return path if named and os.path.isfile(path) else None


def unmentioned(files: Sequence[Attachment], text: str) -> list[Attachment]:
    """Return the files that sending the text again would not attach by itself."""
    return [file for file in files if not re.search(f'@"?(\\./)?{re.escape(file.name)}', text)]

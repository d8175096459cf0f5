"""Finding the images in what a terminal pastes when files are dropped on its window."""

import os
import re
import shlex
from urllib.parse import unquote

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".ico")
# A word as a shell reads it, which starts as a whole path or a file's address does.
_PATH = r"""(?<!\S)(?=['"]?(?:~?/|file://))(?:'[^']*'|"[^"]*"|\\.|[^ \t\n\\'"])+"""
# A longer text is not searched.
_MAX_PASTE_LENGTH = 20_000


def dropped_images(text: str) -> tuple[list[str], str]:
    """Return the image files that the text names as terminals paste a drop, and the rest of it.

    That is by a whole path, which may be quoted or have backslashes, or by a `file://` address.
    """
    if len(text) > _MAX_PASTE_LENGTH:
        return [], text.strip()
    if whole := _image_at(text.strip()):
        return [whole], ""
    paths: list[str] = []

    def take(word: re.Match[str]) -> str:
        try:
            path = _image_at("".join(shlex.split(word[0])))
        except ValueError:  # A quote that is never closed.
            path = None
        if path:
            paths.append(path)
        return "" if path else word[0]

    rest = re.sub(_PATH, take, text).strip()
    return paths, rest


def _image_at(place: str) -> str | None:
    """Return the path of the image file at a whole path or a `file://` address, if there is one."""
    if address := re.match(r"file://(?:localhost)?(?=/)", place):
        place = unquote(place[address.end() :])
    path = os.path.expanduser(place) if place.startswith("~/") else place
    named = os.path.isabs(path) and path.lower().endswith(_SUFFIXES)
    return path if named and os.path.isfile(path) else None

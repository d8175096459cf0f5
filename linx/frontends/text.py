"""Making other people's text safe to print: no secret in it, and nothing that a terminal obeys."""

import re
from collections.abc import Callable, Collection
from typing import Any

# Tab and newline pass. Other controls become their Unicode pictures, or an escape where there is
# none. So do the marks that reorder text, which could disguise a command in an approval.
_SHOWN: dict[int, str | None] = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"},
    0x7F: "\u2421",
    **{code: f"\\x{code:02x}" for code in range(0x80, 0xA0)},
    **{code: f"\\u{code:04x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))},
}


# The keys of ids and folders. A program that reads one acts on it, so masking would break it.
_ACTED_ON = frozenset({"id", "sessionId", "repo", "project", "workspace", "folder", "cwd"})
# Under these an agent or a person chooses the keys.
_FREE_FORM = ("arguments", "rawInput", "content")


class _Masking:
    """What replaces known secrets in all that this process prints or draws."""

    mask: Callable[[str], str] = str


def mask_with(mask: Callable[[str], str]) -> None:
    """Have `masked` use this from now on. A command calls it once its App is open."""
    _Masking.mask = mask


def masked(text: str) -> str:
    return _Masking.mask(text)


def masked_json(data: Any, whole: Collection[str] = _ACTED_ON) -> Any:
    """Mask each string in JSON data, but for the values of the keys in `whole`."""
    if isinstance(data, dict):
        return {
            masked(key): value
            if key in whole and isinstance(value, str)
            else masked_json(value, () if key in _FREE_FORM else whole)
            for key, value in data.items()
        }
    if isinstance(data, list | tuple):
        return [masked_json(item, whole) for item in data]
    return masked(data) if isinstance(data, str) else data


def escape_controls(text: str) -> str:
    """Return the text with nothing in it that a terminal would obey."""
    return text.replace("\r\n", "\n").translate(_SHOWN).encode(errors="replace").decode()


def uncoloured(text: str) -> str:
    """Remove colour codes from a program's output. Shown as symbols, they would bury it."""
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def one_line(text: str) -> str:
    """Return the text on one line, safe for a terminal."""
    return escape_controls(" ".join(text.split()))

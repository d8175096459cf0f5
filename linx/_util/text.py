"""Small functions on text that people read or type."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_YES = ("y", "yes", "ok", "确认", "是", "继续", "好的")


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def headline(text: str) -> str:
    """Return the first line of a text, in at most 300 characters."""
    return shortened(text.strip().partition("\n")[0], 300)


def title_of(text: str, limit: int = 80) -> str:
    return shortened(" ".join(text.lstrip()[: limit * 4].split()), limit)


def whole_characters(text: str) -> str:
    """Join the halves of characters, and replace a lone one. JSON can hold it, and no file can."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    """Write a cost, with enough digits to show a fraction of a cent."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"


def columns(rows: Iterable[Sequence[str]]) -> str:
    """Lay rows out as a table. The last column is not padded, so it may hold wide characters."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in table)
    return "\n".join(line.rstrip() for line in lines)


def is_yes(answer: str) -> bool:
    return normalized_answer(answer) in _YES


def normalized_answer(answer: str) -> str:
    """Return an answer in lower case, without the full-width letters of a Chinese input method."""
    return unicodedata.normalize("NFKC", answer).strip().lower()


def decode_mostly_utf8(data: bytes) -> str | None:
    """Decode UTF-8, with U+FFFD for each stray byte. None if it is binary or in another encoding.

    A log may hold a Latin-1 name, or a character that was cut in two. In GBK, UTF-16 and binary
    data the bad bytes come in long runs or beside NULs, and replacing them would leave nonsense.
    """
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        runs = re.findall("[\udc80-\udcff]{2,}", data.decode(errors="surrogateescape"))
    if b"\0" in data or sum(map(len, runs)) > len(data) / 10:
        return None
    return data.decode("utf-8-sig", errors="replace")


class HeadAndTail:
    """Collects text, and keeps only its start and its end, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._limit, self._kept, self._dropped = limit, bytearray(), 0

    def __bool__(self) -> bool:
        return bool(self._kept)

    def add(self, text: str) -> None:
        self._kept += text.encode()
        if (extra := len(self._kept) - self._limit) > 0:
            middle = self._limit // 2
            del self._kept[middle : middle + extra]
            self._dropped += extra

    def text(self, *, whole_lines: bool = False) -> str:
        if not self._dropped:
            return self._kept.decode()
        head, tail = self._kept[: self._limit // 2], self._kept[self._limit // 2 :]
        if whole_lines:
            head, tail = head.rpartition(b"\n")[0], tail.partition(b"\n")[2]
        gap = f"[… {self._dropped + len(self._kept) - len(head) - len(tail)} bytes left out …]"
        return "\n".join([head.decode(errors="ignore"), gap, tail.decode(errors="ignore")])


def truncate_middle(text: str, limit: int) -> str:
    """Return the text, without its middle if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"

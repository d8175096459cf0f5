"""The start and the end of an output that may have no end."""


class BothEnds:
    """Keeps `limit` bytes."""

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

"""The log, for what a person need not see but a bug report needs."""

from typing import Protocol


class Log(Protocol):
    def write(self, event: str, *, error: BaseException | None = None, **facts: object) -> None:
        """Keep one entry, with the error's traceback and with secrets masked. It never fails."""

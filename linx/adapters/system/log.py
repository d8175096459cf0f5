"""The log in `$LINX_HOME/logs/`: one JSON entry a line, one file a day."""

import contextlib
import os
from pathlib import Path

from linx.adapters.system.files import private_folder, writing
from linx.domain.errors import StorageError
from linx.domain.masking import Secrets
from linx.ports.clock import Clock


class FileLog:
    """The Log port on files. It masks each entry whole, after any traceback is rendered."""

    def __init__(self, folder: Path, secrets: Secrets, clock: Clock) -> None:
        self._folder, self._secrets, self._clock = folder, secrets, clock

    @property
    def path(self) -> Path:
        return self._folder / f"linx-{self._clock.now():%Y-%m-%d}.log"

    def write(self, event: str, *, error: BaseException | None = None, **facts: object) -> None:
        # On a full disk, the entry about a failure must not become a second one.
        with contextlib.suppress(StorageError):
            self.append(event, error=error, **facts)

    def append(self, event: str, *, error: BaseException | None = None, **facts: object) -> None:
        """Write an entry like `write`, but raise StorageError if it could not be kept."""
        # Imported here because most runs log nothing, and structlog is slow to load.
        import structlog
        from structlog import processors

        steps: list[structlog.typing.Processor] = [
            processors.TimeStamper(fmt="iso"),
            processors.format_exc_info,
            lambda _logger, _level, entry: self._secrets.mask_all(entry),
            processors.JSONRenderer(default=lambda value: self._secrets.mask(str(value))),
        ]
        private_folder(self._folder)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with writing(self.path), open(os.open(self.path, flags, 0o600), "a") as file:
            logger = structlog.BoundLogger(structlog.WriteLogger(file), steps, {})
            logger.info(event, exc_info=error, pid=os.getpid(), **facts)

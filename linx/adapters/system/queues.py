"""A copy on disk of the messages that wait in a Conversation, so that a crash loses none."""

import json
from collections.abc import Sequence
from pathlib import Path

from linx._util.paths import path_digest
from linx.adapters.system.files import private_folder, write_atomically, writing
from linx.domain.conversation import QueuedMessage
from linx.domain.errors import StorageError
from linx.domain.masking import Secrets
from linx.protocols.codec import from_json, to_json


class QueueFiles:
    """`ports.session.QueueStore`. A Session has a file only while something waits."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets

    def save(self, session_id: str, messages: Sequence[QueuedMessage]) -> None:
        file = self._file(session_id)
        if not messages:
            with writing(file):
                file.unlink(missing_ok=True)
            return
        private_folder(self._folder)
        text = json.dumps([to_json(self._secrets.mask_all(each)) for each in messages])
        # The screen waits for this, so it must not wait for the disk.
        write_atomically(file, text, durable=False)

    def load(self, session_id: str) -> Sequence[QueuedMessage]:
        file = self._file(session_id)
        with writing(file):
            try:
                return [from_json(each, QueuedMessage) for each in json.loads(file.read_bytes())]
            except FileNotFoundError:
                return []
            except (ValueError, TypeError, KeyError) as error:
                aside = file.replace(file.with_suffix(".damaged"))
                raise StorageError(
                    f"The messages that were queued when linx crashed cannot be read. See {aside}."
                ) from error

    def _file(self, session_id: str) -> Path:
        return self._folder / f"queue-{path_digest(session_id)[:32]}.json"

"""The IssueFiles port."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from linx._util.paths import path_digest
from linx.adapters.system.files import private_folder, read_bytes, read_text, write_atomically
from linx.domain.config import Homes
from linx.domain.errors import StorageError
from linx.domain.forge import ForgeIssue
from linx.protocols.codec import from_json, to_json


class LocalIssueFiles:
    """Keeps each doc where agents can read it, and its record in the linx home, where they cannot.

    A doc is not in the repo, since a run on a branch leaves the user's folder alone.
    """

    def __init__(self, homes: Homes, env: Mapping[str, str]) -> None:
        state = env.get("XDG_STATE_HOME", "")
        state = state if os.path.isabs(state) else str(homes.user / ".local" / "state")
        self._docs = Path(os.path.realpath(state), "linx", "issues")
        self._records = homes.linx / "loop" / "issues"

    def path_of(self, url: str) -> str:
        repo, _, number = url.partition("://")[2].rpartition("/issues/")
        name = re.sub(r"[^\w.-]+", "-", repo.rpartition("/")[2])
        return str(self._docs / f"{name}-{path_digest(repo)[:12]}" / f"issue-{int(number)}.md")

    def saved(self, path: str) -> ForgeIssue | None:
        record = self._record_of(path)
        try:
            return from_json(json.loads(read_text(record)), ForgeIssue) if record.exists() else None
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(f"{record} is damaged. Delete it, and use --issue again.") from error

    def save(self, issue: ForgeIssue, text: str) -> None:
        doc = Path(self.path_of(issue.url))
        private_folder(self._records), private_folder(doc.parent)
        write_atomically(self._record_of(str(doc)), json.dumps(to_json(issue)))
        # After a kill, the time of the last write tells whether the docs were edited since.
        if not doc.exists() or read_bytes(doc) != text.encode():
            write_atomically(doc, text)

    def _record_of(self, path: str) -> Path:
        return self._records / f"{path_digest(path)}.json"

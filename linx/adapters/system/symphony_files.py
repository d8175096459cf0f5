"""`$LINX_HOME/symphony/`: a copy of Symphony's records that can be read without linx."""

import json
from pathlib import Path

from linx.adapters.masked import masked_for_storage
from linx.adapters.system.files import private_folder, write_atomically
from linx.domain.masking import Secrets
from linx.domain.record import Record
from linx.protocols.codec import to_json

_FOLDERS = {"issue": "issues", "task": "tasks", "delivery": "deliveries", "session": "sessions"}


def keep_copy(folder: Path, secrets: Secrets, record: Record) -> None:
    """Write a record as JSON, masked as in the store, into a folder of its own."""
    own = private_folder(folder / _FOLDERS[record.kind] / record.id.replace("/", "%2F"))
    masked = masked_for_storage(secrets, record)
    text = json.dumps(to_json(masked), indent=2, ensure_ascii=False) + "\n"
    write_atomically(own / f"{record.kind}.json", text, durable=False)

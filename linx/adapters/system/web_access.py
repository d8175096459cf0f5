"""The WebAccess port on one private JSON file, which holds hashes and never a token."""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import attrs

from linx.adapters.system.files import lock, private_folder, read_text, write_atomically, writing
from linx.domain.errors import NotFound, StorageError
from linx.ports.clock import Clock
from linx.ports.web_access import AccessKey
from linx.protocols.codec import from_json, to_json

ADDRESS_SECONDS = 24 * 3600
DEVICE_SECONDS = 90 * 24 * 3600
# Of addresses, and of devices. The oldest makes way for a new one.
MAX_KEYS = 100


@attrs.define
class _AccessFile:
    cookie: str = attrs.field(factory=lambda: f"linx-{secrets.token_hex(4)}")
    keys: list[AccessKey] = attrs.field(factory=list)


class FileWebAccess:
    """Keeps the keys in `path`, and reads it again only when it has changed."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self._path, self._clock = path, clock
        self._cached, self._version = _AccessFile(), (0, 0, 0)

    def cookie_name(self) -> str:
        return self._read().cookie

    def current(self) -> Sequence[AccessKey]:
        now = self._clock.now()
        return [key for key in self._read().keys if key.expires > now]

    def new_address(self) -> str:
        with self._editing() as keys:
            return self._add(keys, ADDRESS_SECONDS)

    def sign_in(self, token: str, name: str) -> str | None:
        if self._find(token, is_device=False) is None:
            return None
        with self._editing() as keys:
            # Under the lock now, so that a revocation cannot come in between.
            address = self._find(token, is_device=False)
            return self._add(keys, DEVICE_SECONDS, name, address.id) if address else None

    def device(self, token: str) -> AccessKey | None:
        return self._find(token, is_device=True)

    def revoke(self, id: str) -> Sequence[AccessKey]:
        id = id.strip().lower()
        with self._editing() as keys:
            gone = [key for key in keys if id and id in ("all", key.id, key.address_id)]
            if not gone and id != "all":
                raise NotFound(f"No address or device has the id {id}. See `linx web --list`.")
            keys[:] = [key for key in keys if key not in gone]
        return gone

    def _find(self, token: str, *, is_device: bool) -> AccessKey | None:
        digest = _digest(token)
        found = (key for key in self.current() if secrets.compare_digest(key.digest, digest))
        return next((key for key in found if key.is_device == is_device), None)

    def _add(self, keys: list[AccessKey], seconds: int, name: str = "", address: str = "") -> str:
        token, now = secrets.token_urlsafe(24), self._clock.now()
        key = AccessKey(
            id=secrets.token_hex(4),
            digest=_digest(token),
            created=now,
            expires=now + timedelta(seconds=seconds),
            name=name,
            address_id=address,
        )
        keys.append(key)
        for oldest in [each for each in keys if each.is_device == key.is_device][:-MAX_KEYS]:
            keys.remove(oldest)
        return token

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[AccessKey]]:
        """Lock the file's folder, give the keys to change, and write them back."""
        with writing(self._path):
            folder = os.open(private_folder(self._path.parent), os.O_RDONLY)
        try:
            lock(folder)
            edited = _AccessFile(self.cookie_name(), list(self.current()))
            yield edited.keys
            write_atomically(self._path, json.dumps(to_json(edited), indent=2))
        finally:
            os.close(folder)

    def _read(self) -> _AccessFile:
        try:
            status = self._path.stat()
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
                self._cached = from_json(json.loads(read_text(self._path)), _AccessFile)
                self._version = version
        except FileNotFoundError:
            return _AccessFile(self._cached.cookie)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise StorageError(
                f"{self._path} is damaged ({error}). Delete it, which signs every device out."
            ) from error
        return self._cached


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()

"""A repo's `.mcp.json`, and what the user has said to the servers in it."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from linx.adapters.system.config import CONFIG_LIMIT, read_object, read_settings
from linx.adapters.system.files import key_of, private_folder, write_atomically
from linx.domain.config import McpServer
from linx.domain.errors import BadInput
from linx.domain.mcp import RepoServers

REPO_SERVERS_LIMIT = 32
# A person must be able to read all that they agree to.
REPO_ENTRY_LIMIT = 2000
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_TRANSPORTS = {"stdio": "http", "http": "http", "streamable-http": "http", "sse": "sse"}


class RepoFile:
    """One `.mcp.json`. The answer is kept in linx's home, with a digest of what was shown."""

    def __init__(self, file: Path, linx_home: Path) -> None:
        self._file, self._consent_file = file, linx_home / "mcp" / f"{key_of(file.parent)}.json"

    def read(self) -> RepoServers:
        """Return its servers as they are now, or raise BadInput."""
        entries = read_settings(self._file, _entries, limit=CONFIG_LIMIT)
        answer = read_object(self._consent_file)
        agreed = answer.get("agreed") is True if answer.get("digest") == _digest(entries) else None
        return RepoServers(file=str(self._file), entries=entries, agreed=agreed)

    def remember(self, servers: RepoServers, *, agreed: bool) -> None:
        private_folder(self._consent_file.parent)
        answer = {"file": servers.file, "digest": _digest(servers.entries), "agreed": agreed}
        write_atomically(self._consent_file, json.dumps(answer, indent=2) + "\n")


def server_of(entry: str, env: Mapping[str, str]) -> McpServer:
    """Return an entry's server, with `${NAME}` and `${NAME:-default}` filled in."""

    def value_of(found: re.Match[str]) -> str:
        if (value := env.get(found[1]) or found[2]) is None and found[1] not in env:
            raise BadInput(f"needs the variable {found[1]}. Set it, and start linx again")
        return value or ""

    def filled(text: str) -> str:
        return _VARIABLE.sub(value_of, text)

    keys = json.loads(entry)
    command = [keys["command"], *keys.get("args", ())] if "command" in keys else []
    return McpServer(
        command=tuple(map(filled, command)),
        env={name: filled(value) for name, value in keys.get("env", {}).items()},
        url=filled(keys["url"]) if "url" in keys else None,
        headers={name: filled(value) for name, value in keys.get("headers", {}).items()},
        transport=_TRANSPORTS.get(keys.get("type", "http"), keys.get("type")),
    )


def _digest(entries: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(sorted(entries.items())).encode()).hexdigest()


def _entries(keys: dict[str, Any]) -> dict[str, str]:
    servers = keys.get("mcpServers", {})
    if not isinstance(servers, dict) or len(servers) > REPO_SERVERS_LIMIT:
        raise _wrong(f"`mcpServers` must be an object with at most {REPO_SERVERS_LIMIT} servers")
    return {name: _entry(name, entry) for name, entry in servers.items()}


def _entry(name: str, entry: object) -> str:
    """Return the keys that linx uses as one line of JSON, in which no character is hidden."""
    if not (name.isprintable() and 0 < len(name) <= 100 and isinstance(entry, dict)):
        raise _wrong(f"{name[:100]!a} must be a short name for an object")
    shapes = {"type": str, "command": str, "args": list, "env": dict, "url": str, "headers": dict}
    used = {key: entry[key] for key in shapes if entry.get(key) is not None}
    for key, value in used.items():
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, shapes[key]) or not all(isinstance(each, str) for each in items):
            raise _wrong(f"`{key}` of {name} has the wrong type")
        if isinstance(value, dict):
            used[key] = dict(sorted(value.items()))
    text = json.dumps(used, ensure_ascii=False)
    if len(text) > REPO_ENTRY_LIMIT:
        raise _wrong(f"the entry of {name} is over the limit of {REPO_ENTRY_LIMIT:,} characters")
    return text if text.isprintable() else json.dumps(used)


def _wrong(what: str) -> BadInput:
    return BadInput(f"In .mcp.json, {what}. Correct it.")

"""The plugin that lets a coding agent's own CLI, the host, start the loop."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import attrs

HOSTS = ("codex", "claude", "gemini")


@attrs.frozen(kw_only=True)
class HostChange:
    host: str
    folder: str
    changed: bool


class HostPlugins(Protocol):
    """Installs and removes the plugin.

    `homes` maps each host to its home folder, or to None for the usual one. Every host file is
    read first, and an invalid one is BadInput with nothing changed.
    """

    def install(
        self, homes: Mapping[str, str | None], *, force: bool = False
    ) -> Sequence[HostChange]:
        """Write the plugin and register it. Replacing one that is there needs `force`."""

    def uninstall(self, homes: Mapping[str, str | None]) -> Sequence[HostChange]:
        """Remove what `install` added. The host's own settings keep every byte."""

    def missing(self, host: str, home: str | None) -> Sequence[str]:
        """Return the plugin's absent or outdated files, and the registries that lack it."""

    def command(self) -> str:
        """Return the command that the plugin calls, or raise LinxError if none is installed."""

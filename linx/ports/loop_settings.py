"""The user's own settings for the loop."""

from typing import Protocol

from linx.domain.loop.settings import LoopSettings


class SettingsFile(Protocol):
    @property
    def path(self) -> str: ...

    def read(self) -> LoopSettings:
        """Return the settings, or defaults if there is no file. BadInput names any damage."""

    def remember_engine(self, engine: str, repo: str) -> None:
        """Save the choice, and keep every other key as it is."""

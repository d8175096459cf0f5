"""The port that finds out what a Request would do."""

from typing import Protocol

from linx.domain.approval import Request
from linx.domain.rules.acts import Acts


class Inspector(Protocol):
    def inspect(self, request: Request, workspace: str, seen_at: str | None = None) -> Acts:
        """Parse the command and resolve the paths, links too. Runs nothing, and never raises.

        With `seen_at`, the request comes from a sandbox that shows the workspace at that path.
        """

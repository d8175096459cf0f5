"""Whether work is confined, and whether the sandbox can start on this machine."""

import contextlib
from collections.abc import Callable

import attrs

from linx.domain.approval import Decision, Request
from linx.domain.config import SandboxConfig
from linx.domain.events import SessionNote
from linx.domain.sandbox import EnvironmentPolicy, SandboxUnavailable
from linx.ports.environment import OpenEnvironment


@attrs.frozen(kw_only=True)
class SandboxSetup:
    """The user's `[sandbox]` settings, and a trial start before anything relies on them."""

    config: Callable[[], SandboxConfig]
    _open_environment: OpenEnvironment
    # Yields a folder that is gone after the block.
    empty_folder: Callable[[], contextlib.AbstractContextManager[str]]
    # Writes `enabled` to config.toml, and keeps the rest of the file as it is.
    remember: Callable[[bool], None]

    async def require(self, folder: str | None = None) -> None:
        """Raise SandboxUnavailable unless the sandbox starts: in this folder, if one is given."""
        with contextlib.nullcontext(folder) if folder else self.empty_folder() as place:
            policy = EnvironmentPolicy(folder=place, sandbox=True, read_only=True)
            environment = self._open_environment(policy, _TrialApprover())
            try:
                await environment.start()
            finally:
                await environment.close()

    async def problem(self, folder: str | None = None) -> str:
        """Return why the sandbox cannot start, with the remedy, or nothing if it can."""
        try:
            await self.require(folder)
        except SandboxUnavailable as error:
            return str(error)
        return ""

    def describe(self) -> str:
        """Say in a line what is confined, and what the user has listed."""
        return (
            "writes only to the work folder; the home is hidden; reaches only the model and your "
            f"package registries; listed: {self.config().listed or 'nothing more'}"
        )

    async def examine(self) -> str:
        """Try the sandbox, and describe its state for `linx doctor`.

        Raise SandboxUnavailable only if it is enabled and cannot start.
        """
        enabled, problem = self.config().enabled, await self.problem()
        if problem and enabled:
            raise SandboxUnavailable(problem)
        if problem:
            return f"off. {problem}"
        state = "on" if enabled else "off, and works with --sandbox"
        return f"{state}: {self.describe()}"


class _TrialApprover:
    """The HostApprover of a trial start. The real start that follows repeats any note."""

    async def approve(self, request: Request) -> Decision:
        raise AssertionError("A trial start reaches no host.")

    def forbids(self, request: Request) -> bool:
        return True

    def emit(self, event: SessionNote) -> None:
        pass

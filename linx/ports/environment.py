"""Where agents, commands, checks, MCP servers and file tools act: the machine, or a sandbox."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from linx.domain.approval import Decision, Request
from linx.domain.events import SessionNote
from linx.domain.sandbox import Access, EnvironmentPolicy
from linx.ports.commands import CommandResult, Transport

if TYPE_CHECKING:
    from linx.domain.providers import Connection
    from linx.ports.folders import Folders
    from linx.ports.text_files import TextFiles


class HostApprover(Protocol):
    """Whom an Environment asks about a host that is not listed, and tells what it blocked."""

    async def approve(self, request: Request) -> Decision: ...

    def forbids(self, request: Request) -> bool:
        """Return whether a deny rule covers the request. Nothing is asked or recorded."""

    def emit(self, event: SessionNote) -> None: ...


class Environment(Protocol):
    """One Session's or one check's way to programs and files. Whoever opens it closes it.

    Every path is as its programs see it. They share a temp folder and loopback ports. A call that
    starts a program raises SandboxUnavailable if the sandbox fails, and the program has not run.
    """

    policy: EnvironmentPolicy

    @property
    def workspace(self) -> str:
        """The path at which its programs see `policy.folder`."""

    @property
    def folders(self) -> "Folders": ...

    @property
    def files(self) -> "TextFiles": ...

    async def start(self) -> None:
        """Find out now whether it can run anything. Otherwise its first program does."""

    def grant_access(self, access: Access) -> None:
        """Let the programs that start from now on have this too."""

    def ignore_hosts(self, is_ignored_host: Callable[[str], bool]) -> None:
        """Refuse an unlisted host with no question and no note, if the function says so."""

    async def proxied_connection(self, connection: "Connection") -> "Connection":
        """Return how a program here reaches a provider. In a sandbox that holds no real key."""

    def inherited_env(self, env: Mapping[str, str], keep: Collection[str] = ()) -> dict[str, str]:
        """Return what an agent or a server gets of the user's variables.

        That is none with a forge's token that is in use, and in a sandbox none with any secret.
        Those named in `keep` are the exception.
        """

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        timeout: float,
        output_limit: int,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[str], None] | None = None,
    ) -> CommandResult:
        """Do as `CommandRunner.run`, and pass both streams to `on_output`, masked, as they come.

        If a failed command met the sandbox, `stderr` ends with what `explain` says. It also
        names any file that the command wrote and the sandbox took away.
        """

    async def launch(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        on_stderr: Callable[[str], None],
    ) -> Transport:
        """Do as `Launcher.launch`."""

    async def run_attached(self, argv: Sequence[str]) -> int:
        """Run a program in the workspace on linx's own stdio, and return its exit code."""

    def explain(self, output: str) -> Sequence[str]:
        """Return a sentence for each sign in a program's output that the sandbox blocked it."""

    async def close(self) -> None:
        """Release what it holds. Its programs have been ended by those who started them."""


OpenEnvironment = Callable[[EnvironmentPolicy, HostApprover], Environment]

"""The Environment that confines nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from linx.adapters.system.children import CANNOT_START, Child, Children, ProcessRunner
from linx.domain.config import Homes
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.sandbox import Access, EnvironmentPolicy
from linx.ports.commands import CommandResult, Transport

if TYPE_CHECKING:
    from linx.domain.providers import Connection
    from linx.ports.folders import Folders
    from linx.ports.text_files import TextFiles


class Machine:
    """Runs programs as the user would. `ports.environment.Environment` has the promises.

    Every program starts through `spawn`, which is what a sandbox replaces.
    """

    def __init__(
        self,
        policy: EnvironmentPolicy,
        *,
        children: Children,
        env: Mapping[str, str],
        homes: Homes,
        secrets: Secrets,
    ) -> None:
        self.policy, self._children = policy, children
        self._env, self._homes, self._secrets = env, homes, secrets

    @property
    def workspace(self) -> str:
        return self.policy.folder

    @property
    def folders(self) -> "Folders":
        from linx.adapters.system.folders import LocalFolders

        return LocalFolders(self._homes.user)

    @property
    def files(self) -> "TextFiles":
        from linx.adapters.system.folders import DiskTextFiles

        return DiskTextFiles()

    async def spawn(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stdin: int | None
    ) -> Child:
        return await self._children.spawn(argv, cwd=cwd, env=env, stdin=stdin)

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
        return await ProcessRunner(self, self.inherited_env(self._env), self._secrets).run(
            argv, cwd=cwd, timeout=timeout, output_limit=output_limit, env=env, on_output=on_output
        )

    async def launch(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        on_stderr: Callable[[str], None],
    ) -> Transport:
        from linx.adapters.acp.transports import ProcessLauncher

        launcher = ProcessLauncher(self, self._secrets)
        return await launcher.launch(argv, cwd=cwd, env=env, on_stderr=on_stderr)

    async def run_attached(self, argv: Sequence[str]) -> int:
        env = self.inherited_env(self._env)
        try:
            child = await self.spawn(argv, cwd=self.workspace, env=env, stdin=None)
        except FileNotFoundError:
            return CANNOT_START
        except (OSError, ValueError) as error:
            raise BadInput(f"Cannot start {argv[0]}: {error}. Check the command.") from error
        try:
            await child.wait()
        finally:
            await child.close()
        code = child.exit_code or 0
        return code if code >= 0 else 128 - code

    def inherited_env(self, env: Mapping[str, str], keep: Collection[str] = ()) -> dict[str, str]:
        return self._secrets.for_agents(env) | {name: env[name] for name in keep if name in env}

    async def proxied_connection(self, connection: "Connection") -> "Connection":
        return connection

    def explain(self, output: str) -> Sequence[str]:
        return ()

    def grant_access(self, access: Access) -> None:
        """Do nothing, as everything is within reach."""

    def ignore_hosts(self, is_ignored_host: Callable[[str], bool]) -> None:
        """Do nothing, as no host is asked about."""

    async def start(self) -> None:
        """Do nothing, as the machine is running."""

    async def close(self) -> None:
        """Do nothing, as it holds nothing."""

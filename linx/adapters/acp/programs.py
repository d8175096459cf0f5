"""Builds the command line and the environment that start a backend."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs

from linx._util.ids import short_id
from linx.adapters.acp.connection import AgentConnection, Program
from linx.domain.masking import Secrets
from linx.ports.acp import Launcher
from linx.ports.agent import AgentOptions
from linx.protocols.backends import HOST_VARIABLES
from linx.protocols.backends.backend import Backend, BackendNotInstalled, LaunchOptions


@attrs.frozen(kw_only=True)
class Programs:
    """Finds backends' programs, and prepares each start of one."""

    launcher: Launcher
    env: Mapping[str, str]
    secrets: Secrets
    linx_version: str
    # Where each of an agent's own files led before any confined agent could replace it by a link.
    real_paths: dict[str, str] = attrs.field(factory=dict)
    # By backend, for those that start one at a time.
    starting: Mapping[str, asyncio.Lock] = attrs.field(factory=lambda: defaultdict(asyncio.Lock))

    def find(self, backend: Backend, options: AgentOptions) -> tuple[str, ...] | None:
        """Return the first of its commands that is installed, with the program's full path."""
        env = self._environment(backend, options)
        for program, *arguments in backend.commands:
            if path := self.launcher.find(program, env):
                return (path, *arguments)
        return None

    def program(
        self,
        backend: Backend,
        options: AgentOptions,
        launch_options: LaunchOptions,
        arguments: Sequence[str] = (),
        grant_access: Callable[[Sequence[str], LaunchOptions], LaunchOptions] | None = None,
    ) -> Program:
        """Return what to run for this provider, model and folder, or raise BackendNotInstalled.

        `grant_access` tells a sandbox what the command needs, and returns its options there.
        """
        if (command := self.find(backend, options)) is None:
            raise BackendNotInstalled(backend)
        launch_options = attrs.evolve(
            launch_options,
            executable=options.executable,
            env=self._environment(backend, options),
            read_file=read_settings,
            nonce=short_id(32),
        )
        if grant_access is not None:
            launch_options = grant_access([*command, *arguments], launch_options)
        env, cwd = launch_options.env, launch_options.cwd
        launch = backend.launch(launch_options)
        wanted = {**env, **launch.env}
        changed = {name: value for name, value in wanted.items() if value is not None}
        argv = (*command, *launch.args, *arguments)
        return Program(argv=argv, cwd=cwd, env=changed, asking_mode=launch.asking_mode)

    def new_connection(self, archive: Callable[[str, str], None]) -> AgentConnection:
        return AgentConnection(
            archive=archive,
            mask=self.secrets.mask,
            linx_version=self.linx_version,
        )

    def _environment(self, backend: Backend, options: AgentOptions) -> dict[str, str]:
        users = self.secrets.for_agents(self.env)
        inherited = {name: value for name, value in users.items() if name not in HOST_VARIABLES}
        return {**inherited, **backend.env, **options.env}


def read_settings(path: str) -> str:
    """Return the text of an agent's settings file, or "" if it is no file that can be read."""
    file = Path(path).expanduser()
    try:
        return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    except OSError:
        return ""  # The agent cannot read it either, and says so if that matters.

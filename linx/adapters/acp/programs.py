"""Builds the command line and the environment that start a backend."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs

from linx._util.ids import short_id
from linx.adapters.acp.connection import AgentConnection, Program
from linx.domain.masking import Secrets
from linx.domain.providers import Connection
from linx.ports.acp import Launcher
from linx.ports.agent import AgentOptions
from linx.ports.environment import Environment
from linx.protocols.backends import HOST_VARIABLES
from linx.protocols.backends.backend import Backend, BackendNotInstalled, LaunchOptions


@attrs.frozen(kw_only=True)
class Programs:
    """Finds backends' programs, and prepares each start of one."""

    launcher: Launcher
    env: Mapping[str, str]
    secrets: Secrets
    linx_version: str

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
        environment: Environment | None,
        arguments: Sequence[str] = (),
        connection: Connection | None = None,
        model: str | None = None,
    ) -> Program:
        """Return what to run for this provider and model, or raise BackendNotInstalled.

        With no `environment`, it is only to say its version, and works on nothing.
        """
        if (command := self.find(backend, options)) is None:
            raise BackendNotInstalled(backend)
        cwd = environment.workspace if environment else "/"
        env = self._environment(backend, options, environment)
        launch_options = LaunchOptions(
            connection=connection,
            model=model,
            executable=options.executable,
            env=env,
            cwd=cwd,
            read_file=_read_settings,
            nonce=short_id(32),
        )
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

    def _environment(
        self, backend: Backend, options: AgentOptions, environment: Environment | None = None
    ) -> dict[str, str]:
        users = environment.inherit(self.env) if environment else self.env
        inherited = {name: value for name, value in users.items() if name not in HOST_VARIABLES}
        return {**inherited, **backend.env, **options.env}


def _read_settings(path: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""  # The agent cannot read it either, and says so if that matters.

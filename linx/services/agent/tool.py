"""Where tools work, and what a tool is."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.homes import Homes
from linx.domain.masking import Secrets
from linx.domain.rules.risk import is_secrets_file
from linx.domain.tools import ToolKind
from linx.ports.agent import AgentHost
from linx.ports.commands import CommandResult, CommandRunner
from linx.ports.folders import Folders
from linx.ports.model import ToolSpec
from linx.ports.text_files import TextFiles

# The most that one call gives the model: characters of a file, or bytes of each stream.
OUTPUT_LIMIT = 50_000


@attrs.frozen(kw_only=True)
class ToolServices:
    """What the tools touch the world with. `env` is added to a command's environment."""

    folders: Folders
    files: TextFiles
    runner: CommandRunner
    homes: Homes
    secrets: Secrets
    env: Mapping[str, str]


@attrs.frozen
class ToolContext:
    means: ToolServices
    host: AgentHost

    @property
    def root(self) -> PurePath:
        return self.resolve(".")

    def resolve(self, path: str) -> PurePath:
        return self.means.folders.resolve(path, PurePath(self.host.record.workspace))

    def named(self, path: str) -> str:
        """The path for a Request. Links stay in it, so that a deny rule on one holds."""
        if "\0" in path or not path:
            raise BadInput("That is not a path. Give one relative to the workspace.")
        return str(self.resolve(path)) if path.startswith("~") else path

    def may_show(self, path: str, within: PurePath) -> bool:
        """Whether leave to read the folder `within` is also leave to read this file."""
        file, homes = self.resolve(path), self.means.homes
        private = (self.resolve(str(home)) for home in (homes.linx, homes.solid))
        return (
            file.is_relative_to(within)
            and not is_secrets_file(path)
            and not is_secrets_file(str(file))
            and not any(file.is_relative_to(h) and not within.is_relative_to(h) for h in private)
            and not self.host.forbids(Request(kind=ToolKind.READ, title=path, paths=(path,)))
        )

    async def run(
        self, argv: Sequence[str], *, timeout: float, output_limit: int = OUTPUT_LIMIT
    ) -> CommandResult:
        return await self.means.runner.run(
            argv,
            cwd=self.host.record.workspace,
            timeout=timeout,
            output_limit=output_limit,
            env=self.means.env,
        )


@attrs.frozen
class Action:
    """`perform` runs once the request is allowed. Its BadInput is what the model is told."""

    request: Request
    perform: Callable[[], Awaitable[str]]


@attrs.frozen
class Tool:
    """`prepare` takes the Workplace and the call's arguments by name. It changes nothing."""

    spec: ToolSpec
    kind: ToolKind
    prepare: Callable[..., Action]


def spec(name: str, description: str, required: str, **fields: tuple[str, str]) -> ToolSpec:
    """Each field is a JSON type and what it means."""
    properties: dict[str, Any] = {
        field: {"type": kind, "description": about} for field, (kind, about) in fields.items()
    }
    parameters = {"type": "object", "properties": properties, "required": required.split()}
    return ToolSpec(name=name, description=description, parameters=parameters)

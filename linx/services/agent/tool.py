"""What a tool is, where it works, and reading the arguments that a model wrote for it."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from linx._util.json_data import from_json_text, is_deeper
from linx.domain.approval import Request
from linx.domain.config import Homes
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.rules.risk import may_hold_secret
from linx.domain.tools import Attachment, ToolKind
from linx.ports.agent import AgentHost
from linx.ports.clock import Clock
from linx.ports.commands import CommandResult
from linx.ports.folders import Folders
from linx.ports.model import ToolSpec
from linx.ports.text_files import TextFiles

# The most that one call gives the model: characters of a file, or bytes of each stream.
OUTPUT_LIMIT = 50_000


@attrs.frozen(kw_only=True)
class ToolServices:
    """What tools need besides their Session's Environment. `env` is added to a command's."""

    homes: Homes
    secrets: Secrets
    env: Mapping[str, str]
    # Names the user's variables that commands do not get, given whether they are confined.
    withheld: Callable[[bool], Sequence[str]]
    # Takes a name and an image's bytes. It may take a second, so it is called in a thread.
    fit_image: Callable[[str, bytes], Attachment]
    clock: Clock
    # The operating system, in words.
    system: str
    # Where the user's own skills are. Only they are read through `own_folders` and `own_files`.
    skill_places: Sequence[PurePath]
    own_folders: Folders
    own_files: TextFiles


@attrs.frozen
class ToolContext:
    """The workspace of one Session, as a tool sees it."""

    services: ToolServices
    host: AgentHost
    # Shows a running call's output so far. The last one is kept if the turn is stopped.
    show: Callable[[str], None] = lambda output: None

    @property
    def folders(self) -> Folders:
        return self.host.environment.folders

    @property
    def files(self) -> TextFiles:
        return self.host.environment.files

    @property
    def root(self) -> PurePath:
        return self.resolve(".")

    def resolve(self, path: str) -> PurePath:
        return self.folders.resolve(path, PurePath(self.host.environment.workspace))

    def request_path(self, path: str) -> str:
        """Return the path for a Request. Links stay in it, so that a deny rule on one holds."""
        if "\0" in path or not path:
            raise BadInput("That is not a path. Give one relative to the workspace.")
        return str(self.resolve(path)) if path.startswith("~") else path

    def may_show(self, path: str, within: PurePath) -> bool:
        """Return whether permission to read the folder `within` also covers this file."""
        file, homes = self.resolve(path), self.services.homes
        private = (self.resolve(str(home)) for home in (homes.linx, homes.solid))
        return (
            file.is_relative_to(within)
            and not may_hold_secret(
                path, file, within=within, user_home=self.resolve("~"), homes=private
            )
            and not self.host.forbids(Request(kind=ToolKind.READ, title=path, paths=(path,)))
        )

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        output_limit: int = OUTPUT_LIMIT,
        on_output: Callable[[str], None] | None = None,
    ) -> CommandResult:
        return await self.host.environment.run(
            argv,
            cwd=self.host.environment.workspace,
            timeout=timeout,
            output_limit=output_limit,
            env=self.services.env,
            on_output=on_output,
        )


@attrs.frozen
class ToolOutput:
    """A result that may hold images. Each comes from `ToolServices.fit_image`."""

    text: str
    images: tuple[Attachment, ...] = ()


@attrs.frozen
class Action:
    """A prepared call: the request to approve, and what to do once it is allowed.

    If `perform` raises BadInput, the model is told its message.
    """

    request: Request
    perform: Callable[[], Awaitable[str | ToolOutput]]
    needs_approval: bool = True


@attrs.frozen
class Tool:
    """A tool of the built-in agent.

    `prepare` takes the ToolContext and the call's arguments by name, and changes nothing.
    """

    spec: ToolSpec
    kind: ToolKind
    prepare: Callable[..., Action]


def spec(name: str, description: str, required: str, /, **fields: tuple[str, str]) -> ToolSpec:
    """Describe a tool to the model. Each field is given as its JSON type and its meaning."""
    properties: dict[str, Any] = {
        field: {"type": kind, "description": about} for field, (kind, about) in fields.items()
    }
    parameters = {"type": "object", "properties": properties, "required": required.split()}
    return ToolSpec(name=name, description=description, parameters=parameters)


NESTING_LIMIT = 32
_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def parsed(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text, strict=False)
        if not isinstance(arguments, dict) or is_deeper(arguments, NESTING_LIMIT):
            raise ValueError("it is no object, or nested too deeply")
        # Half a character or a NaN could be neither stored nor sent back.
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The arguments are not one JSON object ({error}). Call again.") from error
    return arguments


def valid_arguments_json(text: str) -> str:
    """Return a call's arguments as valid JSON for the history, unchanged if they are valid."""
    try:
        arguments = parsed(text)
    except BadInput:
        return "{}"
    # `parsed` forgives a raw line break in a string, and servers do not.
    return text if from_json_text(text) is not None else json.dumps(arguments, ensure_ascii=False)


def checked(arguments: Mapping[str, Any], spec: ToolSpec) -> dict[str, Any]:
    """Return the arguments that the tool takes, each of its type. A null is one left out."""
    fields, taken = spec.parameters["properties"], {}
    for name in fields.keys() & {name for name, value in arguments.items() if value is not None}:
        value, kind = arguments[name], fields[name]["type"]
        if isinstance(value, str) and kind != "string":
            with contextlib.suppress(ValueError, RecursionError):
                value = json.loads(value.lower())
        if type(value) not in _TYPES[kind]:
            raise BadInput(f"`{name}` must be of the type {kind}. Call again.")
        taken[name] = value
    if missing := [name for name in spec.parameters["required"] if name not in taken]:
        raise BadInput(f"{spec.name} also needs: {', '.join(missing)}. Call again.")
    return taken

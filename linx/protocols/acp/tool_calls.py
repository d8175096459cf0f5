"""A tool call, put together from partial updates, and the Request that it amounts to."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import accumulate

import attrs

from linx._util.text import HeadAndTail
from linx.domain.approval import Request
from linx.domain.events import ToolUpdate
from linx.domain.tools import Diff, ToolKind, ToolStatus
from linx.protocols.backends.backend import Backend, McpCall
from linx.protocols.jsonrpc import Json, as_count, as_object, as_text, at, objects, text_of

_KINDS = {
    "execute": ToolKind.COMMAND,
    "edit": ToolKind.EDIT,
    "delete": ToolKind.EDIT,
    "move": ToolKind.EDIT,
    "read": ToolKind.READ,
    "search": ToolKind.READ,
    "fetch": ToolKind.FETCH,
}
_STATUSES = {status.value: status for status in ToolStatus}
_PATH_KEYS = ("path", "file_path", "filePath", "notebook_path", "source", "destination")
_FOLDER_KEYS = ("cwd", "workdir", "dir_path", "directory")
_OUTPUT_KEYS = ("formatted_output", "aggregated_output", "output", "stdout")
_SYSTEM_SHELL = re.compile(r"(/usr)?(/bin/)?(ba|z)?sh")
# Each report repeats the output, so a running command's is only its end.
_RUNNING_OUTPUT = 2000
STREAMED_LIMIT = 2**20
_NO_PLAN = "The agent has written no plan."


class ToolCallState:
    """All that an agent has said about one tool call. `use` is its latest state."""

    def __init__(
        self,
        call_id: str,
        backend: Backend,
        read_file: Callable[[str], str] = lambda path: "",
    ) -> None:
        self._backend, self._read_file = backend, read_file
        self._mcp: McpCall | None = None
        # Agents repeat a diff, also once the file has changed.
        self._located: dict[Diff, Diff] = {}
        self._fields: Json = {}
        self._paths: dict[str, None] = {}
        self._streamed = HeadAndTail(STREAMED_LIMIT)
        self.use = ToolUpdate(id=call_id, name="tool")

    def merge(self, update: Json) -> None:
        """Apply a partial update. A field that is left out or null keeps its value."""
        fields = self._fields
        fields.update({key: value for key, value in update.items() if value is not None})
        arguments = self.use.arguments
        if update.get("title") or update.get("rawInput"):
            given = as_object(fields.get("rawInput")) or arguments
            arguments = {**given, **self._backend.correct_input(fields)}
        diffs = tuple(self._locate(diff, update) for diff in _diffs(update)) or self.use.diffs
        self._paths.update(dict.fromkeys(filter(None, _paths(update, diffs))))
        if piece := as_text(at(update, "_meta", "terminal_output_delta", "data")):
            self._streamed.add(piece)
        status = _STATUSES.get(as_text(fields.get("status")), ToolStatus.PENDING)
        if status is ToolStatus.PENDING and self._streamed:
            status = ToolStatus.IN_PROGRESS
        self.use = attrs.evolve(
            self.use,
            name=as_text(fields.get("name")) or as_text(fields.get("kind")) or "tool",
            title=as_text(fields.get("title")),
            kind=_KINDS.get(as_text(fields.get("kind")), ToolKind.OTHER),
            status=status,
            arguments=arguments,
            diffs=diffs,
            output=self._output(update, status, piece),
        )
        # A later update may no longer say which tool it is.
        self._mcp = self._backend.mcp_call(fields) or self._mcp
        if mcp := self._mcp:
            given = dict(arguments) if mcp.arguments is None else mcp.arguments
            title = mcp.tool.removeprefix("/")
            self.use = attrs.evolve(self.use, kind=ToolKind.OTHER, title=title, arguments=given)

    def request(self) -> Request:
        """Return the call as a Request for the approval path."""
        use, arguments = self.use, dict(self.use.arguments)
        if self._mcp:
            named = Request(kind=use.kind, title=use.title, tool=self._mcp.tool)
            return attrs.evolve(named, tool_call_id=use.id, arguments=arguments)
        kind, command = use.kind, _command(arguments)
        # Agents label a command by what they think it does, but any tool may have such an argument.
        if command and (kind in (ToolKind.READ, ToolKind.FETCH) or "kind" not in self._fields):
            kind = ToolKind.COMMAND
        deletes = self._fields.get("kind") == "delete" or any_deletion(arguments.get("changes"))
        request = Request(
            kind=kind, title=use.title or use.name, tool_call_id=use.id, deletes=deletes
        )
        plan = as_text(arguments.get("plan"))
        is_plan = plan or use.name == self._backend.plan_tool
        if self._fields.get("kind") == "switch_mode" and is_plan:
            return attrs.evolve(request, arguments=arguments, plan=plan or _NO_PLAN)
        if kind is ToolKind.COMMAND and command:
            folder = next(filter(None, (as_text(arguments.get(key)) for key in _FOLDER_KEYS)), None)
            return attrs.evolve(request, command=command, cwd=folder)
        if kind in (ToolKind.EDIT, ToolKind.READ) and self._paths:
            described = {} if use.diffs else arguments
            paths = tuple(self._paths)
            return attrs.evolve(request, paths=paths, diffs=use.diffs, arguments=described)
        if kind is ToolKind.FETCH and (url := as_text(arguments.get("url"))):
            return attrs.evolve(request, url=url)
        # Its kind stays, so that a deny rule of that kind is still in doubt about it.
        return attrs.evolve(request, arguments=arguments, diffs=use.diffs)

    def _locate(self, diff: Diff, update: Json) -> Diff:
        """Return the diff with its place in the file, as agents send only the changed part."""
        if diff.old is not None and diff not in self._located:
            places = objects(update.get("locations"))
            hints = [as_count(each.get("line")) for each in places if each.get("path") == diff.path]
            line = _first_line(diff, self._read_file(diff.path), next(filter(None, hints), 1))
            self._located[diff] = attrs.evolve(diff, line=line)
        return self._located.get(diff, diff)

    def _output(self, update: Json, status: ToolStatus, piece: str) -> str:
        # Before it runs, a call's content is a description.
        if status is ToolStatus.PENDING:
            return self.use.output
        texts = (_shown(item.get("content")) for item in objects(update.get("content")))
        given = self._backend.correct_output("\n".join(filter(None, texts)))
        if status is not ToolStatus.IN_PROGRESS:
            # Cut between lines, as below.
            streamed = self._streamed.text(whole_lines=True)
            whole = given or streamed or _raw_output(update.get("rawOutput"))
            return whole or self.use.output
        if not piece:
            return given or self.use.output
        recent = self.use.output + piece
        # Cut between lines, as half a secret would not be masked.
        return recent[-_RUNNING_OUTPUT:].partition("\n")[2] if recent[_RUNNING_OUTPUT:] else recent


def any_deletion(changes: object) -> bool:
    """Return whether any of the changes deletes a file.

    They are keyed by path, each with its kind as `type` or as its one key.
    """
    kinds = map(as_object, as_object(changes).values())
    return any(kind.get("type") == "delete" or "delete" in kind for kind in kinds)


def _command(arguments: Json) -> str:
    command = arguments.get("command", arguments.get("cmd"))
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        is_script = len(command) == 3 and command[1] in ("-c", "-lc")
        return (
            command[2] if is_script and _SYSTEM_SHELL.fullmatch(command[0]) else shlex.join(command)
        )
    extra = arguments.get("args")
    if as_text(command) and isinstance(extra, list):
        return f"{command} {shlex.join(map(str, extra))}".rstrip()
    return as_text(command)


def _diffs(update: Json) -> Iterator[Diff]:
    for item in objects(update.get("content")):
        if item.get("type") == "diff":
            old = as_text(item.get("oldText")) or None
            yield Diff(path=as_text(item.get("path")), old=old, new=as_text(item.get("newText")))


def _first_line(diff: Diff, text: str, hint: int) -> int:
    """Return where a diff begins in a file's text, which may be from before or after the change.

    `hint` is the line that the agent named, which picks among equal places.
    """
    parts = [part.replace("\r\n", "\n") for part in (diff.old, diff.new) if part]
    # The rarer one is the surer.
    part = min((part for part in parts if part in text), key=text.count, default=None)
    if part is None:
        return hint
    lines = accumulate(piece.count("\n") for piece in text.split(part)[:-1])
    height = part.count("\n")
    starts = (1 + above + number * height for number, above in enumerate(lines))
    return min(starts, key=lambda line: abs(line - hint))


def _paths(update: Json, diffs: tuple[Diff, ...]) -> Iterator[str]:
    """Yield every path that is named anywhere, since each needs to be allowed."""
    yield from (as_text(place.get("path")) for place in objects(update.get("locations")))
    yield from (diff.path for diff in diffs)
    yield from (as_text(at(update, "rawInput", key)) for key in _PATH_KEYS)
    for path, change in as_object(at(update, "rawInput", "changes")).items():
        yield from (path, as_text(at(change, "move_path")))


def _shown(block: object) -> str:
    """Return the text of a block of a result. An image is only named: the agent has seen it."""
    if at(block, "type") != "image":
        return text_of(block)
    kind = as_text(at(block, "mimeType")) or as_text(at(block, "source", "media_type"))
    return f"[An image, {kind}]" if kind else "[An image]"


def _raw_output(output: object) -> str:
    if output is None or isinstance(output, str):
        return output or ""
    known = [text for key in _OUTPUT_KEYS if isinstance(text := at(output, key), str)]
    blocks = "\n".join(filter(None, map(_shown, objects(output))))
    return known[0] if known else blocks or json.dumps(output, ensure_ascii=False)

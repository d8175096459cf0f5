"""Taking a Request apart: its command by the shell's grammar, its paths by the disk."""

from urllib.parse import unquote, urlsplit

from linx.adapters.inspector.findings import Findings
from linx.adapters.inspector.paths import PathResolver
from linx.adapters.inspector.urls import fetch_of
from linx.domain.approval import Request
from linx.domain.homes import Homes
from linx.domain.rules.acts import UNKNOWN, Act, Acts
from linx.domain.tools import ToolKind


class ShellInspector:
    def __init__(self, homes: Homes) -> None:
        self._homes = homes

    def inspect(self, request: Request, workspace: str) -> Acts:
        found = Findings(PathResolver(self._homes, workspace))
        try:
            _take_apart(request, found)
        except (OSError, ValueError):
            # No system takes such a path or URL, as one with a NUL, so nothing is known of it.
            found.understood = False
        return found.acts()


def _take_apart(request: Request, found: Findings) -> None:
    folder = found.places.start(request.cwd)
    if request.command is not None:
        from linx.adapters.inspector.commands import follow

        follow(request.command, folder, found)
    if request.url is not None:
        _add_url(request.url, folder, found)
    for diff in request.diffs:
        found.parts += _tool_paths(ToolKind.EDIT, diff.path, folder, found)
    # Some agents call a command a read, and list the files that they think it reads.
    only_hints = request.command is not None and request.kind is not ToolKind.EDIT
    for path in request.paths:
        if only_hints or request.kind not in (ToolKind.EDIT, ToolKind.READ):
            found.implied += _tool_paths(ToolKind.READ, path, folder, found)
        else:
            found.parts += _tool_paths(request.kind, path, folder, found)
    if request.kind is ToolKind.OTHER:
        found.parts.append(Act(kind=ToolKind.OTHER, target=request.title))
        found.places.look_through(str(dict(request.arguments)))
    elif not only_hints and not any(part.kind is request.kind for part in found.parts):
        found.parts.append(Act(kind=request.kind, target=UNKNOWN))
        found.understood = False


def _tool_paths(kind: ToolKind, path: str, folder: str, found: Findings) -> list[Act]:
    """A tool may or may not take `~` for the home folder, so both readings count."""
    readings = [path, f"./{path}"] if path.startswith("~") else [path]
    return [found.places.act(kind, reading or UNKNOWN, folder) for reading in readings]


def _add_url(url: str, folder: str, found: Findings) -> None:
    address = urlsplit(url)
    if address.scheme == "file":
        found.parts.append(found.places.act(ToolKind.READ, unquote(address.path), folder))
    fetch, plain = fetch_of(url)
    found.parts.append(fetch)
    found.understood &= plain

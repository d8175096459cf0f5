"""The Inspector: it finds the commands, paths and URLs in a Request, and runs nothing.

`ShellInspector` handles a tool's paths and URL here. A command goes through these modules, which
are loaded only then:

- `script` parses the text with tree-sitter into a flat row of simple commands and operators.
- `words` reads each of those into words and redirections, as the shell would.
- `commands` walks the row. It follows `cd`, wrappers such as `env`, substitutions and `sh -c`,
  and notes the builtins that can run text unseen.

`paths` resolves each path on the disk, and collects the `Findings`, which become the `Acts` that
`linx.domain.rules` judges. Whatever a shell might read in another way marks them as not
`understood`, and then no rule but `*` can allow the Request.
"""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from linx._util.paths import expand_home
from linx.adapters.inspector.paths import Findings, PathResolver
from linx.domain.approval import Request
from linx.domain.config import Homes
from linx.domain.rules.acts import UNKNOWN, Act, Acts
from linx.domain.tools import ToolKind

_USUAL_PORTS = {"http": 80, "https": 443}
_READ_IN_SEVERAL_WAYS = re.compile(r"[\x00-\x20\\]")
_MAX_TOOL_NAME = 256
_HOST = re.compile(r"[a-z0-9_.:-]+")


class ShellInspector:
    """The Inspector that reads commands by bash's grammar, and paths on this machine's disk."""

    def __init__(self, homes: Homes, plan_folders: Iterable[str] = ()) -> None:
        self._homes = homes
        self._plan_folders = [expand_home(folder, str(homes.user)) for folder in plan_folders]

    def inspect(self, request: Request, workspace: str, seen_at: str | None = None) -> Acts:
        found = Findings(PathResolver(self._homes, workspace, seen_at))
        try:
            _inspect(request, found)
        except (OSError, ValueError):
            # No system takes such a path or URL, as one with a NUL, so nothing is known of it.
            found.understood = False
        return found.acts(plan_folders=tuple(map(os.path.realpath, self._plan_folders)))


def _inspect(request: Request, found: Findings) -> None:
    folder = found.resolver.start(request.cwd)
    if request.command is not None:
        from linx.adapters.inspector.commands import inspect_script

        inspect_script(request.command, folder, found)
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
        found.parts.append(_tool_act(request.tool))
        found.resolver.scan_for_homes(str(dict(request.arguments)))
    elif not only_hints and not any(part.kind is request.kind for part in found.parts):
        found.parts.append(Act(kind=request.kind, target=UNKNOWN))
        found.understood = False


def _tool_act(tool: str | None) -> Act:
    """Return the act for a call of `SERVER/TOOL`. A tool with no such name could be any."""
    if not tool:
        return Act(kind=ToolKind.OTHER, target=UNKNOWN)
    server, _, joined = tool.partition("/")
    gaps = () if server else re.finditer("_", joined[:_MAX_TOOL_NAME])
    readings = (f"{joined[: gap.start()]}/{joined[gap.end() :].lstrip('_')}" for gap in gaps)
    return Act(kind=ToolKind.OTHER, target=tool, aliases=tuple(readings))


def _tool_paths(kind: ToolKind, path: str, folder: str, found: Findings) -> list[Act]:
    """Return the acts for a path that a tool names.

    A tool may or may not take `~` for the home folder, so both readings count.
    """
    readings = [path, f"./{path}"] if path.startswith("~") else [path]
    return [found.resolver.act(kind, reading or UNKNOWN, folder) for reading in readings]


def _add_url(url: str, folder: str, found: Findings) -> None:
    address = urlsplit(url)
    if address.scheme == "file":
        found.parts.append(found.resolver.act(ToolKind.READ, unquote(address.path), folder))
    fetch, plain = _fetch_act(url)
    found.parts.append(fetch)
    found.understood &= plain


def _fetch_act(url: str) -> tuple[Act, bool]:
    """Return a URL's act, and whether every client would take it to mean the same place."""
    address = urlsplit(url if "://" in url else f"https://{url}")
    name = (address.hostname or "").removesuffix(".")
    host = f"[{name}]" if ":" in name else name
    usual = address.port in (None, _USUAL_PORTS.get(address.scheme))
    origin = host if usual else f"{host}:{address.port}"
    rest = (address.path or "/") + (f"?{address.query}" if address.query else "")
    target = f"{address.scheme}://{origin}{rest}"
    bare = (f"{address.scheme}://{origin}", origin) if rest == "/" else ()
    act = Act(
        kind=ToolKind.FETCH,
        target=target,
        spellings=(origin + rest, *bare),
        aliases=(host, host + unquote(rest), f"{address.scheme}://{host}{unquote(rest)}"),
    )
    climbs = ".." in unquote(address.path).split("/")
    return act, bool(_HOST.fullmatch(name)) and not climbs and not _READ_IN_SEVERAL_WAYS.search(url)

"""The tool `search`, which runs `grep` as a command so that it can stop it."""

import itertools
from collections.abc import Sequence
from pathlib import PurePath

from linx._util.paths import SKIPPED_FOLDERS
from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.rules.globs import compiled
from linx.domain.tools import ToolKind
from linx.services.agent.tool import Action, Tool, ToolContext, spec

HIT_LIMIT = 200
SECONDS = 60
_LINE_WIDTH = 240
_BATCH = 1000
_LISTING_LIMIT = 64 * 2**20


def _search(
    context: ToolContext,
    pattern: str = "",
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
) -> Action:
    path = context.request_path(path or ".")
    top = context.resolve(path)
    grep = ["grep", "-EIsH", "-e", pattern]
    if ignore_case:
        grep.append("-i")

    async def perform() -> str:
        is_file = context.folders.is_file(top)
        files = [str(top)] if is_file else await _files(context, top, glob)
        hits: list[str] = []
        for start in range(0, len(files), _BATCH):
            found = files[start : start + _BATCH]
            if pattern:
                found = (await _output(context, [*grep, "-l", "--null", "--", *found])).split("\0")
            shown = (file for file in found if file and (is_file or context.may_show(file, top)))
            found = list(itertools.islice(shown, HIT_LIMIT + 1))
            if pattern and found:
                lines = await _output(context, [*grep, "-n", f"-m{HIT_LIMIT + 1}", "--", *found])
                found = lines.removesuffix("\n").split("\n", HIT_LIMIT + 1)
            hits += (hit.removeprefix(f"{context.root}/")[:_LINE_WIDTH].rstrip() for hit in found)
            if len(hits) > HIT_LIMIT:
                return "\n".join([*hits[:HIT_LIMIT], "[There is more. Narrow the search.]"])
        return "\n".join(hits) or "Nothing was found."

    title = f"Search {path} for {pattern or glob or 'files'}"
    return Action(Request(kind=ToolKind.READ, title=title, paths=(path,)), perform)


async def _files(context: ToolContext, top: PurePath, glob: str) -> list[str]:
    """List the files that git does not ignore, or all where git knows of none."""
    if not context.folders.is_folder(top):
        raise BadInput(f"{top} does not exist.")
    # A repo's own settings could name a program as its file monitor.
    git = ["git", "-C", str(top), "-c", "core.fsmonitor=false", "ls-files", "-zco"]
    listed = await context.run(
        [*git, "--exclude-standard"], timeout=SECONDS, output_limit=_LISTING_LIMIT
    )
    names = listed.stdout
    if listed.exit_code != 0 or not names:
        skip = [word for name in SKIPPED_FOLDERS for word in ("-name", name, "-prune", "-o")]
        names = await _output(context, ["find", str(top), *skip, "-type", "f", "-print0"])
    files = sorted({name.removeprefix(f"{top}/") for name in names.split("\0") if name})
    matches = compiled(f"**/{glob.removeprefix('./')}").matches
    return [str(top / file) for file in files if not glob or matches(file)]


async def _output(context: ToolContext, argv: Sequence[str]) -> str:
    """Run a program and return its output. Exit code 1 is only no match, or a closed folder."""
    result = await context.run(argv, timeout=SECONDS, output_limit=_LISTING_LIMIT)
    if result.exit_code is None:
        raise BadInput(f"The search took over {SECONDS} s. Narrow it.")
    if result.exit_code > 1 and result.stderr and not result.stdout:
        raise BadInput(result.stderr.strip())
    return result.stdout


SEARCH = Tool(
    spec(
        "search",
        "Find lines in files, or with no pattern list the files. Files that git ignores, and "
        "secrets files, are left out.",
        "",
        pattern=("string", "A POSIX extended regular expression, as for `grep -E`."),
        path=("string", "A folder or a file; the workspace by default."),
        glob=("string", "Only files like this, such as `*.py` or `src/**/test_*`."),
        ignore_case=("boolean", "Match letters of either case."),
    ),
    ToolKind.READ,
    _search,
)

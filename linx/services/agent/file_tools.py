"""The tools `read`, `write` and `edit`."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import PurePath

from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.masking import MASK
from linx.domain.tools import Diff, ToolKind, image_type
from linx.ports.folders import Folders
from linx.ports.text_files import TextFiles
from linx.services.agent.tool import (
    OUTPUT_LIMIT,
    Action,
    Tool,
    ToolContext,
    ToolOutput,
    ToolServices,
    spec,
)

LINE_LIMIT = 2000
# Of a longer file, the record keeps only the lines around a change.
WHOLE_DIFF_LIMIT = 100_000
_DIFF_CONTEXT_LINES = 3
_BOM = "\ufeff"
_UNSEEN = "(whatever the file holds now, which is not shown)\n"
_PATH = ("string", "Relative to the workspace, or absolute.")


def _read(context: ToolContext, path: str, offset: int = 1, limit: int = LINE_LIMIT) -> Action:
    path = context.request_path(path)
    file = context.resolve(path)

    async def perform() -> ToolOutput:
        return await read_path(
            context.services, context.folders, context.files, file, offset, limit
        )

    return Action(Request(kind=ToolKind.READ, title=f"Read {path}", paths=(path,)), perform)


async def read_path(
    services: ToolServices,
    folders: Folders,
    files: TextFiles,
    path: PurePath,
    offset: int = 1,
    limit: int = LINE_LIMIT,
) -> ToolOutput:
    """Return an image, or a page of a text file or of a folder's names."""
    if folders.is_folder(path):
        listing = folders.list(path)
        text = "\n".join([*(f"{name}/" for name in listing.folders), *listing.files])
    elif (data := files.read_bytes(path)) is None:
        raise _missing(path)
    elif image_type(data):
        image = await asyncio.to_thread(services.fit_image, path.name, data)
        return ToolOutput(f"[The image {path.name}]", (image,))
    else:
        try:
            text = services.secrets.mask(_plain(data.decode()))
        except UnicodeDecodeError as error:
            raise BadInput(f"{path} is not UTF-8 text, nor an image. Convert it.") from error
    return ToolOutput(_page(text, max(offset, 1), min(max(limit, 1), LINE_LIMIT)))


def _page(text: str, first: int, count: int) -> str:
    lines = text.removesuffix("\n").split("\n")
    if first > len(lines):
        raise BadInput(f"There are only {len(lines)} lines. Give a smaller offset.")
    page = "\n".join(lines[first - 1 : first - 1 + count])
    if len(page) > OUTPUT_LIMIT:
        end = page.rfind("\n", 0, OUTPUT_LIMIT)
        page = page[:end] if end >= 0 else f"{page[:OUTPUT_LIMIT]} [The line is cut here.]"
    last = first + page.count("\n")
    more = f"\n[Lines {first} to {last} of {len(lines)}. Go on with offset={last + 1}.]"
    return page + (more if last < len(lines) else "")


def _write(context: ToolContext, path: str, content: str) -> Action:
    path = context.request_path(path)
    file, before = context.resolve(path), None
    exists = context.folders.is_file(file)
    if exists and context.may_show(path, context.root):
        # A file that is not text can still be replaced.
        with contextlib.suppress(BadInput):
            before = context.files.read(file)

    def changed() -> str:
        same = before is None or context.files.read(file) == before
        if not same or exists != context.folders.is_file(file):
            raise BadInput(f"{path} changed while the request waited. Read it again.")
        return content

    unseen = Diff(path=path, old=_UNSEEN if exists else None, new=content)
    diff = unseen if before is None else _diff(path, before, content)
    return _change(context, f"Write {path}", diff, changed)


def _edit(context: ToolContext, path: str, old: str, new: str, all: bool = False) -> Action:
    path = context.request_path(path)
    file = context.resolve(path)
    if not old:
        raise BadInput("`old` is empty. Give the text to replace, or use `write`.")
    if old == new:
        raise BadInput("`old` and `new` are the same, so nothing was changed. Give the new text.")

    def changed() -> str:
        return _replaced(_existing(context, file), old, new, everywhere=all)

    # Even whether `old` is in a guarded file is not told before the request is allowed.
    diff = Diff(path=path, old=old, new=new)
    if context.may_show(path, context.root):
        diff = _diff(path, _existing(context, file), changed())
    return _change(context, f"Edit {path}", diff, changed)


def _change(context: ToolContext, title: str, diff: Diff, changed: Callable[[], str]) -> Action:
    file = context.resolve(diff.path)

    async def perform() -> str:
        text = changed()
        present = _present_text(context, file)
        if text == present:
            return f"{diff.path} already holds exactly this text, so nothing was changed."
        if MASK in text and _would_save_mask(context, present or "", text):
            raise BadInput(
                f"{MASK} stands for a key in this file, and saving it would lose the key. "
                "Use `edit`, and leave those lines alone."
            )
        context.files.write(file, text)
        return f"Saved {diff.path}."

    request = Request(kind=ToolKind.EDIT, title=title, paths=(diff.path,), diffs=(diff,))
    return Action(request, perform)


def _present_text(context: ToolContext, file: PurePath) -> str | None:
    """Return the file's text, or None if it is missing or is not text."""
    try:
        return context.files.read(file)
    except BadInput:
        return None


def _would_save_mask(context: ToolContext, old: str, new: str) -> bool:
    """Return whether saving would put the mask in place of a real key.

    The model reads the file masked and the person sees the diff masked, so neither can tell.
    """
    return context.services.secrets.mask(old) != old and new.count(MASK) > old.count(MASK)


def _replaced(text: str, old: str, new: str, *, everywhere: bool) -> str:
    """Replace `old` by `new`. The model saw plain line ends, and the file keeps its own."""
    with_crlf = [_plain(each).replace("\n", "\r\n") for each in (old, new)]
    if "\r\n" in text and with_crlf[0] in text:
        old, new = with_crlf
    count = text.count(old)
    if count == 0:
        raise BadInput("`old` is not in the file. Read the file, and copy the text exactly.")
    if count > 1 and not everywhere:
        raise BadInput(f"`old` is in the file {count} times. Give more of it, or set `all`.")
    return text.replace(old, new)


def _diff(path: str, before: str, after: str) -> Diff:
    if len(before) <= WHOLE_DIFF_LIMIT:
        return Diff(path=path, old=before, new=after)
    old, new = before.split("\n"), after.split("\n")
    left_out = []
    for _ in ("start", "end"):
        same = next(
            (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b),
            min(len(old), len(new)),
        )
        left_out.append(max(same - _DIFF_CONTEXT_LINES, 0))
        old, new = (lines[left_out[-1] :][::-1] for lines in (old, new))
    return Diff(path=path, old="\n".join(old), new="\n".join(new), line=left_out[0] + 1)


def _existing(context: ToolContext, file: PurePath) -> str:
    text = context.files.read(file)
    if text is None:
        raise _missing(file)
    return text


def _missing(file: PurePath) -> BadInput:
    return BadInput(f"{file} does not exist. Find the path with `search`.")


def _plain(text: str) -> str:
    return text.removeprefix(_BOM).replace("\r\n", "\n")


READ = Tool(
    spec(
        "read",
        f"Read up to {LINE_LIMIT} lines of a text file, look at an image, or list a folder.",
        "path",
        path=_PATH,
        offset=("integer", "The first line, counted from 1."),
        limit=("integer", "How many lines."),
    ),
    ToolKind.READ,
    _read,
)
WRITE = Tool(
    spec(
        "write",
        "Create a file, with any missing folders, or replace all of one.",
        "path content",
        path=_PATH,
        content=("string", "The whole text."),
    ),
    ToolKind.EDIT,
    _write,
)
EDIT = Tool(
    spec(
        "edit",
        "Replace text in a file.",
        "path old new",
        path=_PATH,
        old=("string", "The exact text to replace. It must occur once, unless `all` is set."),
        new=("string", "What takes its place."),
        all=("boolean", "Replace every occurrence."),
    ),
    ToolKind.EDIT,
    _edit,
)

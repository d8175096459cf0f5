"""Input history, file names, `$EDITOR` and the clipboard of this machine."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import attrs

from linx._util.paths import SKIPPED_FOLDERS
from linx.adapters.system.attachments import read_attachment
from linx.adapters.system.files import private_folder, read_text, write_atomically, writing
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.thread import Attachment
from linx.ports.commands import CommandRunner
from linx.presentation.typed_input import mentions

MOST_HISTORY = 1_000
MOST_FILES = 100_000
_LONGEST_REMEMBERED = 20_000
_MENTIONED_BYTES = 100_000
_LIST_FILES = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
# Each with a variable that is set where it can work.
_CLIPBOARDS = (
    ("HOME", ("pbcopy",)),
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
)


class LocalEditorServices:
    def __init__(
        self,
        home: Path,
        env: Mapping[str, str],
        secrets: Secrets,
        runner: Callable[[], CommandRunner],
    ) -> None:
        self._history, self._way = home / "input-history", home / "way-to-start"
        self._env, self._secrets, self._runner = env, secrets, runner

    def history(self) -> Sequence[str]:
        if not self._history.exists():
            return []
        with writing(self._history):
            *entries, _ = self._history.read_bytes().decode(errors="replace").split("\0")
        if len(entries) > 2 * MOST_HISTORY:
            write_atomically(self._history, "\0".join([*entries[-MOST_HISTORY:], ""]))
        return entries[-MOST_HISTORY:]

    def remember(self, text: str) -> None:
        if len(text) > _LONGEST_REMEMBERED or "\0" in text:
            return
        private_folder(self._history.parent)
        # One appending write for each entry, so that several windows can share the file.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with writing(self._history), open(os.open(self._history, flags, 0o600), "wb", 0) as file:
            file.write(self._secrets.mask(text).encode(errors="replace") + b"\0")

    def way_to_start(self) -> str | None:
        return read_text(self._way).strip() if self._way.exists() else None

    def remember_way_to_start(self, way: str) -> None:
        private_folder(self._way.parent)
        write_atomically(self._way, way + "\n", durable=False)

    async def files(self, folder: str) -> Sequence[str]:
        listed = await self._runner().run(_LIST_FILES, cwd=folder, timeout=10, output_limit=2**24)
        if listed.exit_code == 0:
            return list(dict.fromkeys(listed.stdout.split("\0")[:-1]))[:MOST_FILES]
        return await asyncio.to_thread(lambda: list(islice(_walk(folder), MOST_FILES)))

    async def mentioned(self, text: str, folder: str) -> Sequence[Attachment]:
        names = mentions(text)
        known = set(await self.files(folder)) if names else set()
        found: list[Attachment] = []
        room = _MENTIONED_BYTES
        for name in filter(known.__contains__, names):
            path = Path(folder, name)
            # What cannot go along stays a path in the message, for the agent's own tools.
            with contextlib.suppress(BadInput, OSError):
                fits = path.is_file() and not path.is_symlink() and path.stat().st_size <= room
                if fits and not (file := read_attachment(path)).is_image:
                    found.append(attrs.evolve(file, name=name))
                    room -= path.stat().st_size
        return found

    async def edit(self, text: str) -> str:
        editor = self._env.get("VISUAL") or self._env.get("EDITOR") or "vi"
        with tempfile.TemporaryDirectory(prefix="linx-") as folder:
            draft = Path(folder, "message.md")
            write_atomically(draft, text, durable=False)
            # Through the shell, as git does: the variable may hold options.
            shell = ("/bin/sh", "-c", f'exec {editor} "$1"', "sh", draft)
            process = await asyncio.create_subprocess_exec(*shell, env=self._env)
            if code := await _ended(process):
                raise BadInput(
                    f"{editor} ended with {code}; the draft is as it was. Check $EDITOR."
                )
            return read_text(draft).replace("\r\n", "\n").removesuffix("\n")

    async def copy(self, text: str) -> None:
        for variable, command in _CLIPBOARDS:
            if self._env.get(variable) and shutil.which(command[0], path=self._env.get("PATH")):
                pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
                process = await asyncio.create_subprocess_exec(
                    *command, stdin=pipe, stdout=nowhere, stderr=nowhere, env=self._env
                )
                await process.communicate(text.encode(errors="replace"))
                if process.returncode:
                    raise BadInput(f"{command[0]} could not copy. Select the text with Shift held.")
                return


async def _ended(process: asyncio.subprocess.Process) -> int:
    try:
        return await process.wait()
    except asyncio.CancelledError:
        # The editor must give the terminal back before linx restores it.
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        raise


def _walk(folder: str) -> Iterator[str]:
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in SKIPPED_FOLDERS]
        inside = os.path.relpath(place, folder)
        yield from names if inside == "." else (f"{inside}/{name}" for name in names)

"""Input history, file names, `$EDITOR` and the clipboard of this machine."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from linx._util.paths import SKIPPED_FOLDERS
from linx.adapters.system.attachments import ATTACHMENT_LIMIT, fit_image
from linx.adapters.system.files import private_folder, read_text, write_atomically, writing
from linx.domain.errors import BadInput
from linx.domain.masking import Secrets
from linx.domain.thread import Attachment
from linx.ports.commands import CommandRunner

MAX_HISTORY = 1_000
MAX_FILES = 100_000
_MAX_ENTRY_LENGTH = 20_000
# A repository that a confined agent has just made could name a program as its file monitor.
_LIST_FILES = ("git", "-c", "core.fsmonitor=false", "ls-files", "-zco", "--exclude-standard")
# Each with a variable that is set where it can work.
_CLIPBOARDS = (
    ("HOME", ("pbcopy",)),
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
)
# The programs that give the clipboard's image as a PNG, each with its variable as above.
_IMAGE_CLIPBOARDS = (
    ("WAYLAND_DISPLAY", ("wl-paste", "--no-newline", "--type", "image/png")),
    ("DISPLAY", ("xclip", "-selection", "clipboard", "-target", "image/png", "-out")),
    ("HOME", ("pngpaste", "-")),
    ("HOME", ("osascript", "-e", "the clipboard as «class PNGf»")),
)
_CLIPBOARD_SECONDS = 10
_PNG = b"\x89PNG\r\n\x1a\n"


class LocalEditorServices:
    def __init__(
        self,
        home: Path,
        env: Mapping[str, str],
        secrets: Secrets,
        runner: Callable[[], CommandRunner],
    ) -> None:
        self._history, self._setup_choice_file = home / "input-history", home / "way-to-start"
        self._env, self._secrets, self._runner = env, secrets, runner

    def history(self) -> Sequence[str]:
        if not self._history.exists():
            return []
        with writing(self._history):
            *entries, _ = self._history.read_bytes().decode(errors="replace").split("\0")
        if len(entries) > 2 * MAX_HISTORY:
            write_atomically(self._history, "\0".join([*entries[-MAX_HISTORY:], ""]))
        return entries[-MAX_HISTORY:]

    def remember(self, text: str) -> None:
        if len(text) > _MAX_ENTRY_LENGTH or "\0" in text:
            return
        private_folder(self._history.parent)
        # One appending write for each entry, so that several windows can share the file.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with writing(self._history), open(os.open(self._history, flags, 0o600), "wb", 0) as file:
            file.write(self._secrets.mask(text).encode(errors="replace") + b"\0")

    def last_setup_choice(self) -> str | None:
        return (
            read_text(self._setup_choice_file).strip() if self._setup_choice_file.exists() else None
        )

    def remember_setup_choice(self, choice: str) -> None:
        private_folder(self._setup_choice_file.parent)
        write_atomically(self._setup_choice_file, choice + "\n", durable=False)

    async def files(self, folder: str) -> Sequence[str]:
        listed = await self._runner().run(
            _LIST_FILES, cwd=folder, timeout=10, output_limit=2**24, env=self._safe_path(folder)
        )
        if listed.exit_code == 0:
            return list(dict.fromkeys(listed.stdout.split("\0")[:-1]))[:MAX_FILES]
        return await asyncio.to_thread(lambda: list(islice(_walk(folder), MAX_FILES)))

    async def edit(self, text: str) -> str:
        editor = self._env.get("VISUAL") or self._env.get("EDITOR") or "vi"
        with tempfile.TemporaryDirectory(prefix="linx-") as folder:
            draft = Path(folder, "message.md")
            write_atomically(draft, text, durable=False)
            # Through the shell, as git does: the variable may hold options.
            shell = ("/bin/sh", "-c", f'exec {editor} "$1"', "sh", draft)
            process = await asyncio.create_subprocess_exec(*shell, env=self._safe_env)
            if code := await _ended(process):
                raise BadInput(
                    f"{editor} ended with {code}; the draft is as it was. Check $EDITOR."
                )
            return read_text(draft).replace("\r\n", "\n").removesuffix("\n")

    async def copy(self, text: str) -> None:
        text = self._secrets.mask(text)
        for variable, command in _CLIPBOARDS:
            if self._can_run(variable, command[0]):
                pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
                process = await asyncio.create_subprocess_exec(
                    *command, stdin=pipe, stdout=nowhere, stderr=nowhere, env=self._safe_env
                )
                await process.communicate(text.encode(errors="replace"))
                if process.returncode:
                    raise BadInput(f"{command[0]} could not copy. Select the text with Shift held.")
                return

    async def clipboard_image(self) -> Attachment:
        commands = [
            words for variable, words in _IMAGE_CLIPBOARDS if self._can_run(variable, words[0])
        ]
        if not commands:
            raise BadInput(
                "There is no clipboard to read here: that takes wl-paste or xclip, and a display. "
                "Drop the image's file on the window, or name it with @."
            )
        for command in commands:
            # xclip answers with the clipboard's text when it has no image.
            if (data := await self._read_clipboard(command)).startswith(_PNG):
                return await asyncio.to_thread(fit_image, "clipboard.png", data)
        raise BadInput("The clipboard holds no image. Copy one, or drop its file on the window.")

    def _can_run(self, variable: str, program: str) -> bool:
        env = self._safe_env
        return bool(env.get(variable) and shutil.which(program, path=env["PATH"]))

    @property
    def _safe_env(self) -> dict[str, str]:
        return {**self._env, **self._safe_path(self._env.get("PWD", "/"))}

    def _safe_path(self, folder: str) -> dict[str, str]:
        """Return PATH without the project's folders, where an agent at work may put a program."""
        from linx.adapters.system.untrusted import split_at_project

        outside, _ = split_at_project(self._env, Path(folder))
        return {"PATH": os.pathsep.join(outside) or os.defpath}

    async def _read_clipboard(self, command: Sequence[str]) -> bytes:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        # osascript prints each byte as two digits.
        in_hex = command[0] == "osascript"
        limit = 2 * ATTACHMENT_LIMIT if in_hex else ATTACHMENT_LIMIT
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=nowhere, stdout=pipe, stderr=nowhere, env=self._safe_env
            )
        except OSError as failure:
            raise BadInput(f"Cannot run {command[0]}: {failure.strerror}. Reinstall it.") from None
        assert process.stdout is not None
        try:
            await asyncio.wait_for(process.stdout.readexactly(limit + 1), _CLIPBOARD_SECONDS)
        except asyncio.IncompleteReadError as whole:
            digits = re.search(rb"PNGf([0-9A-F]+)", whole.partial) if in_hex else None
            return bytes.fromhex(digits[1].decode()) if digits else whole.partial
        except TimeoutError:
            raise BadInput(f"{command[0]} did not answer. Copy the image again.") from None
        finally:
            if not process.stdout.at_eof():
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
            await process.communicate()
        raise BadInput(
            f"The clipboard holds over {ATTACHMENT_LIMIT >> 20} MiB. Copy a smaller image."
        )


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

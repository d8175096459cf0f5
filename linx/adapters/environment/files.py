"""The built-in agent's files and folders, as a process inside the sandbox sees them."""

import base64
import json
import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

import attr

import linx
from linx.domain.errors import BadInput
from linx.domain.sandbox import SandboxUnavailable
from linx.ports.folders import Listing

PYTHON = (os.path.realpath(sys.executable), "-I", "-S", "-B")
INSIDE = Path(__file__).resolve().with_name("inside")
_PACKAGES = [Path(package.__file__ or "").resolve().parent for package in (linx, attr)]
# What the process needs to see in order to start.
NEEDS = (sys.base_prefix, *map(str, _PACKAGES), str(_PACKAGES[1].with_name("attrs")))
_ANSWER_SECONDS = 30


class FileProcess:
    """The confined process. It starts with the first call, and again after it has failed.

    Calls block, as those on the plain machine do.
    """

    def __init__(
        self,
        start: Callable[[Sequence[str]], subprocess.Popen[bytes]],
        home: Path,
        explain: Callable[[str], Sequence[str]],
    ) -> None:
        self._start, self._home, self.explain = start, home, explain
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, name: str, path: PurePath, *arguments: str) -> Any:
        if self._process is None:
            folders = [str(package.parent) for package in _PACKAGES]
            program = str(INSIDE / "serve_files.py")
            self._process = self._start([*PYTHON, program, str(self._home), *folders])
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(json.dumps([name, str(path), *arguments]).encode() + b"\n")
            process.stdin.flush()
        except BrokenPipeError:
            pass  # Its stderr, below, says why it ended.
        if not select.select([process.stdout], [], [], _ANSWER_SECONDS)[0]:
            self.close()
            raise BadInput(f"{path} gave no answer in {_ANSWER_SECONDS} s. Name a regular file.")
        if not (line := process.stdout.readline()):
            cause = process.stderr.read().decode(errors="replace").strip()[-600:]
            self.close()
            raise SandboxUnavailable(f"The file tools cannot start in the sandbox: {cause}")
        reply = json.loads(line)
        if "error" in reply:
            raise BadInput(" ".join([reply["error"], *self.explain(reply["error"])]))
        return reply["result"]

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            process.kill()
            process.communicate()


class ConfinedFolders:
    """The Folders port, answered from inside."""

    def __init__(self, process: FileProcess) -> None:
        self._call = process.call

    def resolve(self, path: str, base: PurePath) -> PurePath:
        return PurePath(self._call("resolve", base, path))

    def is_file(self, path: PurePath) -> bool:
        return bool(self._call("is_file", path))

    def is_folder(self, path: PurePath) -> bool:
        return bool(self._call("is_folder", path))

    def list(self, folder: PurePath) -> Listing:
        files, folders = self._call("list", folder)
        return Listing(files=tuple(files), folders=tuple(folders))

    def walk(self, folder: PurePath) -> Iterator[PurePath]:
        return map(PurePath, self._call("walk", folder))

    def size(self, file: PurePath) -> int:
        return int(self._call("size", file))

    def modified(self, file: PurePath) -> int | None:
        nanoseconds: int | None = self._call("modified", file)
        return nanoseconds

    def read(self, file: PurePath) -> str:
        return str(self._call("read_plain", file))


class ConfinedFiles:
    """The TextFiles port, answered from inside."""

    def __init__(self, process: FileProcess) -> None:
        self._call = process.call

    def read(self, file: PurePath) -> str | None:
        text: str | None = self._call("read", file)
        return text

    def read_bytes(self, file: PurePath) -> bytes | None:
        encoded: str | None = self._call("read_bytes", file)
        return None if encoded is None else base64.b64decode(encoded)

    def write(self, file: PurePath, text: str) -> None:
        self._call("write", file, text)

"""Calling git, finding the repository that a folder is in, and running that work in a thread."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, ParamSpec, Self, TypeVar

import attrs

from linx.adapters.system.files import lock, private_folder
from linx.adapters.system.untrusted import split_at_project
from linx.domain.delivery.tree import TreeError, WriteFailed

P = ParamSpec("P")
T = TypeVar("T")
Stamp = tuple[int, int, int] | None

# linx may itself have been started from a hook or an alias, where these name some other place.
_LOCATION_VARIABLES = (
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_LITERAL_PATHSPECS",
    "GIT_DIFF_OPTS",
)
_MAX_TRIES = 10
_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_UNKNOWN_OBJECT = ("fatal: not a valid object name", "fatal: bad object", "fatal: ambiguous arg")
# In the system's words and in git's, which does not always name the cause.
_FAILED_WRITE = (
    *("no space left", "quota exceeded", "out of diskspace"),
    *("couldn't write", "unable to write", "failed to write"),
)
LINX_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "linx"), ("EMAIL", "linx@localhost"))
}


class GitFailed(TreeError):
    def __init__(self, command: str, folder: Path, stderr: bytes) -> None:
        self.stderr = " ".join(stderr.decode(errors="replace").split())[:400].rstrip(".")
        super().__init__(
            f"The repository in {folder} has no such checkpoint: it was removed, or made before "
            "there was git. Work with the files by hand."
            if self.stderr.startswith(_UNKNOWN_OBJECT)
            else f"git {command} failed in {folder}: {self.stderr}. "
            "Put that right, then run the command again."
        )


@attrs.frozen
class Git:
    """Runs git in one folder, with fixed settings and environment."""

    folder: Path
    env: Mapping[str, str]
    settings: tuple[str, ...] = _NO_PROGRAMS

    def at(self, folder: Path, **env: object) -> Self:
        """Return a Git for another folder, with these variables added."""
        added = {name: str(value) for name, value in env.items()}
        return attrs.evolve(self, folder=folder, env={**self.env, **added})

    def using(self, *settings: str) -> Self:
        """Return a Git with these `key=value` settings added."""
        added = (word for setting in settings for word in ("-c", setting))
        return attrs.evolve(self, settings=(*self.settings, *added))

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        ok: tuple[int, ...] = (),
        into: IO[bytes] | None = None,
        warnings: list[str] | None = None,
        timeout: float | None = None,
    ) -> bytes:
        """Run a command and return its output. `ok` has other exit codes that are answers."""
        for _ in range(_MAX_TRIES):
            done = subprocess.run(
                ["git", *self.settings, *args],
                cwd=self.folder,
                env=self.env,
                input=stdin,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Out of reach of Ctrl+C, which would leave its lock files behind.
                start_new_session=True,
                timeout=timeout,
                check=False,
            )
            # Whatever uses an index may map a file that is as new as it, and dies if that shrinks.
            if done.returncode != -signal.SIGBUS or "GIT_INDEX_FILE" not in self.env:
                break
            Path(self.env["GIT_INDEX_FILE"] + ".lock").unlink(missing_ok=True)
        if done.returncode not in (0, *ok):
            raise GitFailed(args[0], self.folder, done.stderr)
        if warnings is not None:
            warnings += os.fsdecode(done.stderr).splitlines()
        return done.stdout or b""

    async def transfer(
        self, *args: str, pass_fds: Sequence[int] = ()
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command that talks to a remote. Cancelling it ends git and its ssh or helper."""
        argv = ["git", *self.settings, *args]
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        try:
            stdout, stderr = await process.communicate()
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
            exit_code = await process.wait()
        return subprocess.CompletedProcess(argv, exit_code, stdout, stderr)

    def line(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = ()) -> str:
        """Run a command and return its output as text, without the last newline."""
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def fields(
        self, command: str, *args: str, ok: tuple[int, ...] = (), warnings: list[str] | None = None
    ) -> list[str]:
        """Run a command with `-z`, and return the fields of its output."""
        output = self.run(command, "-z", *args, ok=ok, warnings=warnings)
        return os.fsdecode(output).split("\0")[:-1]

    def resolve(self, name: str) -> str | None:
        return self.line("rev-parse", "--quiet", "--verify", name, ok=(1,)) or None

    def update_index(self, *options: str, entries: Iterable[str]) -> None:
        if stdin := b"".join(os.fsencode(entry) + b"\0" for entry in entries):
            self.run("update-index", "-z", *options, stdin=stdin)


@attrs.frozen(kw_only=True)
class RepoPaths:
    """Where the user's repository is. `prefix` leads from its root to the workspace."""

    git: Git
    prefix: str
    own_dir: Path
    common_dir: Path
    hash_name: str

    @property
    def root(self) -> Path:
        return self.git.folder


def git_in(folder: Path, env: Mapping[str, str]) -> Git | None:
    """Return the user's git for a folder, or None if it is not installed.

    Folders on PATH that lie in the project come last, so that an agent's `git` there is not run.
    """
    kept = {name: value for name, value in env.items() if name not in _LOCATION_VARIABLES}
    outside, inside = split_at_project(env, folder)
    path = os.pathsep.join([*outside, *inside])
    if not shutil.which("git", path=path):
        return None
    return Git(folder, kept | {"PATH": path, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"})


def find_repository(workspace: Path, env: Mapping[str, str]) -> RepoPaths | None:
    """Return the repository that a workspace is in.

    That is None if git is not installed, knows nothing of the folder, or is told to ignore it.
    """
    if (git := git_in(workspace, env)) is None:
        return None
    asked = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
    try:
        answers = git.line("rev-parse", *asked, "--show-prefix")
    except GitFailed as error:
        if "not a git repository (or any" in error.stderr:
            return None
        raise
    root, own_dir, common_dir, hash_name, prefix = answers.split("\n")
    if prefix and git.run("check-ignore", ".", ok=(1,)):
        return None
    return RepoPaths(
        git=git.at(Path(root)),
        prefix=prefix,
        own_dir=Path(own_dir),
        common_dir=(workspace / common_dir).resolve(),
        hash_name=hash_name,
    )


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run blocking work in a thread. Cancelling waits for it, so no file changes afterwards."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *args, **kwargs))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
    except OSError as error:
        raise TreeError(
            f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. "
            "Put that right, then run the command again."
        ) from error


@contextlib.contextmanager
def naming_failed_writes() -> Iterator[None]:
    """Raise WriteFailed in place of a TreeError that a full disk has caused."""
    try:
        yield
    except TreeError as error:
        if any(words in str(error).lower() for words in _FAILED_WRITE):
            raise WriteFailed(str(error)) from error
        raise


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder against other threads and processes, waiting if need be."""
    with (private_folder(folder) / "lock").open("ab") as file:
        lock(file.fileno())
        yield


def stamp_of(file: Path) -> Stamp:
    """Return a value that changes whenever git writes one of its own files."""
    try:
        info = file.stat()
    except FileNotFoundError:
        return None
    return info.st_ino, info.st_mtime_ns, info.st_size

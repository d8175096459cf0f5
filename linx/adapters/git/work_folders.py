"""The folders in which a cluster's worker has its copies of repos. They end with the worker."""

import os
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from linx.adapters.git.git import LINX_IDENTITY, Git, git_in, in_thread, locked
from linx.adapters.git.objects import RAW_ATTRIBUTES
from linx.adapters.system.files import private_folder, remove_folder, try_lock
from linx.adapters.system.untrusted import lies_in
from linx.domain.cluster import Handover
from linx.domain.delivery.tree import Snapshot, TreeError

_SHA256_LENGTH = 64


class WorkFolders:
    """Makes WorkFolders under a folder that this process locks, and clears up after dead ones."""

    def __init__(self, cache: Path, env: Mapping[str, str]) -> None:
        self._cache, self._env = cache.resolve(), env
        self._lock: int | None = None

    async def new(self, commit: str) -> "GitWorkFolder":
        """Return a folder whose repository can hold commits with names like this one's."""
        return await in_thread(self._new, "sha256" if len(commit) == _SHA256_LENGTH else "sha1")

    async def close(self) -> None:
        if self._lock is not None:
            await in_thread(remove_folder, self._own)
            os.close(self._lock)

    @cached_property
    def _own(self) -> Path:
        for other in filter(Path.is_dir, self._cache.iterdir()):
            descriptor = os.open(other, os.O_RDONLY)
            if try_lock(descriptor):
                remove_folder(other)
            os.close(descriptor)
        own = Path(tempfile.mkdtemp(prefix="", dir=self._cache))
        self._lock = os.open(own, os.O_RDONLY)
        try_lock(self._lock)
        return own

    def _new(self, hash_name: str) -> "GitWorkFolder":
        with locked(self._cache):
            place = Path(tempfile.mkdtemp(prefix="", dir=self._own))
        if (git := git_in(private_folder(place / "fetched"), self._env)) is None:
            raise TreeError("A worker needs git. Install it.")
        git.run("init", "--quiet", f"--object-format={hash_name}")
        # This machine's own ignore rules would take files out of the run.
        git.run("config", "core.excludesFile", os.devnull)
        return GitWorkFolder(place, git)


class GitWorkFolder:
    """`ports.cluster.WorkFolder` says what each method promises."""

    def __init__(self, place: Path, git: Git) -> None:
        self._place, self._git = place, git

    @property
    def repository(self) -> str:
        return str(self._git.folder)

    @property
    def home(self) -> str:
        return str(self._place / "linx")

    async def check_out(self, handover: Handover, tip: str, files: Snapshot) -> Mapping[str, str]:
        return await in_thread(self._check_out, handover, tip, files)

    async def remove(self) -> None:
        await in_thread(remove_folder, self._place)

    def _check_out(self, handover: Handover, tip: str, files: Snapshot) -> dict[str, str]:
        # Some tools go by the folder's name.
        name = Path(handover.project.removesuffix(f"/{handover.prefix}".rstrip("/"))).name
        root = self._git.folder.rename(private_folder(self._place / "files") / (name or "repo"))
        git = self._git = self._git.at(root)
        git.run("config", "--", "core.autocrlf", handover.autocrlf)
        tip = tip or git.at(root, **LINX_IDENTITY).line("commit-tree", "-m", "Start", files)
        own_branch = handover.plan.options.branch
        if branch := own_branch or handover.head.branch:
            git.run("update-ref", f"refs/heads/{branch}", tip)
        if branch and not own_branch:
            git.run("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        else:
            git.run("update-ref", "--no-deref", "HEAD", tip)
        attributes = private_folder(root / ".git" / "info") / "attributes"
        attributes.write_text(RAW_ATTRIBUTES)
        git.run("read-tree", "--reset", "-u", files)
        attributes.unlink()
        # A file of the run that is ignored by now stays in the snapshots only if it is staged.
        ignored = git.fields("ls-files", "--stage", "--cached", "--ignored", "--exclude-standard")
        git.run("read-tree", "--reset", tip)
        git.update_index("--add", "--index-info", entries=ignored)
        return self._write_docs(handover, root / handover.prefix)

    def _write_docs(self, handover: Handover, project: Path) -> dict[str, str]:
        plan, outside = handover.plan, self._place / "docs"
        named = (*plan.doc_paths, *plan.docs.outside, *handover.docs)
        paths = {
            path: f"{outside}{path}"
            for path in named
            if path.startswith("/") and not Path(path).is_relative_to(handover.project)
        }
        project.mkdir(parents=True, exist_ok=True)
        for path, text in handover.docs.items():
            file = Path(paths.get(path) or project / Path(path).relative_to(handover.project))
            if not lies_in(file, outside if path in paths else project):
                raise TreeError(f"The doc {path} would be written outside of the run's folder.")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode(errors="replace"))
        return paths | {handover.project: str(project)}

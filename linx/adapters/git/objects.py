"""linx's own git directory beside the user's: where snapshots are made, compared and merged.

It reads the user's objects and has none of their settings. So a snapshot holds each file byte
for byte, whatever the repository says about line ends and filters, and nothing is written to
the repository until a checkpoint is kept.
"""

import contextlib
import functools
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from linx.adapters.git.git import LINX_IDENTITY, Git, GitFailed, RepoPaths, locked
from linx.adapters.system.files import private_folder, write_atomically
from linx.domain.delivery.tree import ChangeKind, FileChange, Merge, Snapshot, TreeError

ABSENT, LINK, EXECUTABLE, SUBMODULE = "000000", "120000", "100755", "160000"
MAX_TEXT_BYTES = 2**20
RAW_ATTRIBUTES = "* -text -filter -ident !working-tree-encoding !diff !conflict-marker-size\n"
_INHERITED = r"^core\.(filemode|symlinks|ignorecase|precomposeunicode|excludesfile)$"
_SIDES = ("linx/present", "linx/incoming")
_MARKER = f"^[<>]{{7,}} ({'|'.join(_SIDES)})"
# git checks out no such path: it leads out of the folder, or into `.git` on some file system.
_FORBIDDEN_PATH = re.compile(r"(^|/)(\.{0,2}|\.git)(/|\Z)", re.IGNORECASE)
_IGNORED_BY_HFS = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_OBJECT_FILE = re.compile(r"[0-9a-f]+|pack-.*")


@attrs.frozen
class Version:
    """One file as git stores it."""

    mode: str
    blob: str

    @property
    def exists(self) -> bool:
        return self.mode != ABSENT


@attrs.frozen
class Difference:
    """One file that differs between two snapshots. `path` starts at the repository's root."""

    path: str
    old: Version
    new: Version

    @property
    def kind(self) -> ChangeKind:
        if not self.old.exists:
            return ChangeKind.ADDED
        return ChangeKind.MODIFIED if self.new.exists else ChangeKind.DELETED


class Objects:
    """Compares, merges and reads snapshots in linx's own git directory, `folder`."""

    def __init__(self, repo: RepoPaths, folder: Path) -> None:
        self.repo = repo
        self.folder = folder
        # Snapshots never change, and a Task's review, proof and landing compare the same two.
        self._compare = functools.lru_cache(maxsize=8)(self._diff_trees)

    @functools.cached_property
    def git(self) -> Git:
        """The Git for linx's own directory, which the first use creates."""
        users, repo = self.repo.git, self.repo
        with locked(self.folder):
            self._create_git_dir()
        inherited = users.fields("config", "--get-regexp", _INHERITED, ok=(1,))
        return users.at(
            repo.root,
            GIT_DIR=self.folder,
            GIT_WORK_TREE=repo.root,
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM=1,
            **LINX_IDENTITY,
        ).using(*(setting.replace("\n", "=", 1) for setting in inherited))

    def differences(self, before: Snapshot, after: Snapshot) -> list[Difference]:
        return [] if before == after else list(self._compare(before, after))

    def _diff_trees(self, before: Snapshot, after: Snapshot) -> list[Difference]:
        before, after = (name or self.git.line("mktree") for name in (before, after))
        fields = self.git.fields("diff-tree", "-r", before, after, *self._workspace)
        found = []
        for info, path in zip(fields[::2], fields[1::2], strict=True):
            # A snapshot may come from another machine, and a fetch does not look at its paths.
            if _FORBIDDEN_PATH.search(_IGNORED_BY_HFS.sub("", path)):
                raise TreeError(f"A snapshot has the path {path}, which no repository may hold.")
            old_mode, new_mode, old, new, _ = info[1:].split()
            found.append(Difference(path, Version(old_mode, old), Version(new_mode, new)))
        return found

    def changes(self, before: Snapshot, after: Snapshot) -> list[FileChange]:
        differences = self.differences(before, after)
        if not differences:
            return []
        diff = self.git.using("core.bigFileThreshold=1m").run(
            "diff-tree", "-p", before, after, *self._workspace
        )
        return [
            FileChange(
                path=difference.path.removeprefix(self.repo.prefix),
                kind=difference.kind,
                patch=patch,
                note="" if patch else _why_no_patch(difference, header),
            )
            for difference, (header, patch) in zip(differences, _patches(diff), strict=True)
        ]

    def read(self, snapshot: Snapshot, path: str) -> str | None:
        """Return the text of a small file. A link is followed as far as the snapshot goes."""
        name = os.fsencode(f"{snapshot}:{os.path.normpath(self.repo.prefix + path)}")
        if b"\n" in name or b"\0" in name:
            return None
        options = ("--batch-check", "--follow-symlinks")
        match self.git.line("cat-file", *options, stdin=name + b"\n", ok=(128,)).split():
            case [blob, "blob", size] if size.isdigit() and int(size) <= MAX_TEXT_BYTES:
                return self.git.run("cat-file", "blob", blob).decode(errors="replace")
        return None

    def overlay(self, onto: Snapshot, source: Snapshot, paths: Collection[str]) -> Snapshot:
        wanted = {self.repo.prefix + path for path in paths}
        taken = [d for d in self.differences(onto, source) if d.path in wanted] if wanted else []
        return self.with_versions(onto, {d.path: d.new for d in taken})

    def with_versions(self, onto: Snapshot, versions: Mapping[str, Version]) -> Snapshot:
        if not versions:
            return onto
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            git = self.git.at(self.repo.root, GIT_INDEX_FILE=Path(scratch, "index"))
            git.run("read-tree", onto or "--empty")
            entries = (f"{new.mode} {new.blob}\t{path}" for path, new in versions.items())
            git.update_index("--index-info", entries=entries)
            return git.line("write-tree")

    def commit(self, snapshot: Snapshot, message: str, *parents: str | None) -> str:
        options = (word for parent in parents if parent for word in ("-p", parent))
        return self.git.line("commit-tree", *options, snapshot, stdin=as_message(message))

    def merge(self, *, base: Snapshot, result: Snapshot, onto: Snapshot) -> Merge:
        if result in (base, onto):
            return Merge(snapshot=onto)
        merged, *conflicts = [result] if base == onto else self._three_way(base, result, onto)
        conflicts += self.git.fields("diff-tree", "-r", "--name-only", f"-G{_MARKER}", onto, merged)
        paths = {path.removeprefix(self.repo.prefix) for path in conflicts}
        return Merge(snapshot=merged, conflicts=tuple(sorted(paths)))

    def contents(self, versions: Sequence[Version]) -> Iterator[Iterator[bytes]]:
        """Yield each version's bytes, in blocks. All are fetched before the first is handed out."""
        if not versions:
            return
        stdin = "".join(f"{version.blob}\n" for version in versions).encode()
        with tempfile.TemporaryFile(dir=self.folder) as spool:
            self.git.run("cat-file", "--batch=%(objectsize)", stdin=stdin, into=spool)
            spool.seek(0)
            for version in versions:
                if not (size := spool.readline().strip()).isdigit():
                    raise TreeError(f"git has lost the object {version.blob}. Run `git fsck`.")
                whole, rest = divmod(int(size), 2**20)
                yield map(spool.read, [2**20] * whole + [rest])
                spool.read(1)

    def publish(self) -> None:
        """Move what was made here into the user's repository, so that a ref may point to it."""
        theirs = self.repo.common_dir / "objects"
        with locked(self.folder):
            for folder in os.scandir(self.folder / "objects"):
                # Backwards, a pack comes before its index, without which git does not see it.
                for name in sorted(filter(_OBJECT_FILE.fullmatch, os.listdir(folder)))[::-1]:
                    (place := theirs / folder.name).mkdir(exist_ok=True)
                    source = Path(folder, name)
                    if not (place / name).exists():
                        temp_file = shutil.copy(
                            source, place / f"tmp_obj_linx{os.urandom(4).hex()}"
                        )
                        os.replace(temp_file, place / name)
                    source.unlink()

    @property
    def _workspace(self) -> list[str]:
        return ["--", f":(literal){self.repo.prefix}"] if self.repo.prefix else []

    def _three_way(self, base: Snapshot, result: Snapshot, onto: Snapshot) -> list[str]:
        ancestor = self.commit(base, "base")
        commits = [self.commit(side, "side", ancestor) for side in (onto, result)]
        with locked(self.folder):
            # git labels conflict markers with these names, by which they are known again.
            for side, commit in zip(_SIDES, commits, strict=True):
                (self.folder / "refs" / side).write_text(commit + "\n")
            try:
                options = ("--write-tree", "--name-only", "--no-messages")
                return self.git.fields("merge-tree", *options, *_SIDES, ok=(1,))
            except GitFailed as error:
                if error.stderr.startswith("usage"):
                    raise TreeError("Merging needs git 2.38 or later. Update git.") from error
                raise

    def _create_git_dir(self) -> None:
        files = {
            "HEAD": "ref: refs/heads/none\n",
            "config": (
                "[core]\nrepositoryFormatVersion = 1\nlooseCompression = 1\n"
                f"[extensions]\nobjectFormat = {self.repo.hash_name}\n"
                "[merge]\ndirectoryRenames = false\n[index]\nskipHash = true\n"
            ),
            "info/attributes": RAW_ATTRIBUTES,
            "objects/info/alternates": f"{self.repo.common_dir / 'objects'}\n",
        }
        private_folder(self.folder / "refs" / "linx")
        for name, text in files.items():
            private_folder((self.folder / name).parent)
            write_atomically(self.folder / name, text, durable=False)
        with contextlib.suppress(FileExistsError):
            (self.folder / "info/exclude").symlink_to(self.repo.common_dir / "info/exclude")


def as_message(text: str) -> bytes:
    return text.replace("\0", "").strip().encode(errors="replace") + b"\n"


def _patches(diff: bytes) -> Iterator[tuple[str, str]]:
    """Yield each file's header and hunks. A file that became a link comes as two sections."""
    sections = re.split(r"(?m)^diff --git ", diff.decode(errors="replace"))[1:]
    for _, group in itertools.groupby(sections, key=lambda section: section.partition("\n")[0]):
        parts = [section.partition("\n@@") for section in group]
        yield parts[0][0], "".join("@@" + hunks for _, _, hunks in parts if hunks)


def _why_no_patch(difference: Difference, header: str) -> str:
    if "\nBinary files " in header:
        return "binary, or over 1 MiB"
    if difference.kind is ChangeKind.MODIFIED:
        return "now executable" if difference.new.mode == EXECUTABLE else "no longer executable"
    return "empty"

"""What snapshots and commits hold. `ports.tree.RepoContents` says what each method promises."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence

from linx.adapters.git.git import in_thread
from linx.adapters.git.objects import Objects, Version
from linx.domain.delivery.tree import Snapshot

# A whole history is read in parts of about this size, as each part passes through a file.
_BYTES_AT_ONCE = 64 * 2**20


class GitContents:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._repo = objects, objects.repo

    async def paths(self, snapshot: Snapshot) -> Sequence[str]:
        listing = ("ls-tree", "-r", "--full-tree", "--name-only", snapshot)
        found = await in_thread(lambda: self._objects.git.fields(*listing))
        return [self._from_workspace(path) for path in found]

    async def present(self, snapshots: Collection[Snapshot]) -> set[Snapshot]:
        found = await in_thread(self._describe, "%(objectname) %(objecttype)", snapshots)
        return {line.split()[0] for line in found if line.endswith(" tree")}

    async def search(
        self, tips: Collection[str], test: Callable[[str], bool] | None
    ) -> tuple[set[str], set[str]]:
        return await in_thread(self._search, tips, test)

    async def filtered(self, paths: Sequence[str]) -> Sequence[str]:
        return await in_thread(self._filtered, paths)

    async def ignored(self, paths: Sequence[str]) -> Sequence[str]:
        found = await in_thread(self._ask_about, paths, "check-ignore")
        return [self._from_workspace(path) for path in found]

    async def is_shallow(self) -> bool:
        partial = ("config", "--get-regexp", r"^remote\..*\.promisor$", "true")
        is_partial = await in_thread(self._repo.git.line, *partial, ok=(1,))
        return bool(is_partial) or (self._repo.common_dir / "shallow").exists()

    async def autocrlf(self) -> str:
        asked = ("config", "--type=bool-or-str", "--default=false", "core.autocrlf")
        return await in_thread(self._repo.git.line, *asked)

    async def commits(self, tip: str, *, after: str) -> Sequence[tuple[str, str]]:
        options = ("--first-parent", "--reverse", "--no-show-signature", "--encoding=UTF-8")
        log = ("log", *options, "--format=%H%x00%B", f"{after}..{tip}", "--")
        fields = await in_thread(self._repo.git.fields, *log)
        return list(zip(fields[::2], fields[1::2], strict=True))

    def _search(
        self, tips: Collection[str], test: Callable[[str], bool] | None
    ) -> tuple[set[str], set[str]]:
        stdin = "".join(f"{tip}\n" for tip in tips).encode()
        listed = self._objects.git.line("rev-list", "--objects", "--stdin", stdin=stdin)
        columns = "%(objecttype) %(objectname) %(objectsize) %(rest)"
        files, names, sizes = set(), {}, {}
        for line in self._describe(columns, listed.split("\n") if listed else ()):
            kind, id, size, path = line.split(" ", 3)
            if kind == "blob":
                files.add(path := self._from_workspace(path))
            if kind != "tree":
                names[id], sizes[id] = path or f"the message of commit {id[:10]}", int(size)
        found = set()
        for ids in _in_parts(sizes) if test else ():
            contents = self._objects.contents([Version("", id) for id in ids])
            for id, blocks in zip(ids, contents, strict=True):
                if test and test(b"".join(blocks).decode(errors="replace")):
                    found.add(names[id])
        return files, found

    def _filtered(self, paths: Sequence[str]) -> list[str]:
        asked = ("config", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$")
        settings = self._repo.git.fields(*asked, ok=(1,))
        drivers = {key.removeprefix("filter.").rpartition(".")[0] for key in settings}
        fields = self._ask_about(paths, "check-attr", "filter") if drivers else []
        filters = zip(fields[::3], fields[2::3], strict=True)
        return [self._from_workspace(path) for path, driver in filters if driver in drivers]

    def _ask_about(self, paths: Sequence[str], command: str, *args: str) -> list[str]:
        """Run a command of the user's git that reads paths, and return the fields of its answer."""
        whole = (posixpath.normpath(self._repo.prefix + path) for path in paths)
        stdin = b"".join(os.fsencode(f"./{path}\0") for path in whole)
        answer = self._repo.git.line(command, "-z", "--stdin", *args, stdin=stdin, ok=(1,))
        return answer.split("\0")[:-1]

    def _describe(self, columns: str, lines: Collection[str]) -> list[str]:
        stdin = b"".join(os.fsencode(f"{line}\n") for line in lines)
        answer = self._objects.git.line("cat-file", f"--batch-check={columns}", stdin=stdin)
        return answer.split("\n") if answer else []

    def _from_workspace(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self._repo.prefix}")


def _in_parts(sizes: dict[str, int]) -> Iterator[list[str]]:
    part, total = [], 0
    for id, size in sizes.items():
        part.append(id)
        if (total := total + size) >= _BYTES_AT_ONCE:
            yield part
            part, total = [], 0
    yield part

"""A cluster's git remote. `ports.cluster.RunRemote` says what each method promises.

Each commit of a chain has its texts as files and its snapshots as folders. Its first parent is the
commit before it, and any other parent is a commit of the user's project that it carries along.
"""

import io
import re
import time
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from linx.adapters.git.git import Git, find_repository, git_in, in_thread
from linx.adapters.system.files import private_folder
from linx.domain.cluster import RUN_REFS, ClusterUnavailable, RefMoved
from linx.domain.delivery.tree import Snapshot, TreeError

ENTRY_SIZE_LIMIT = 256 * 2**20
_PUSH = (
    *("push", "--porcelain", "--atomic", "--no-verify", "--no-signed"),
    *("--no-follow-tags", "--recurse-submodules=no"),
)
_FETCH = (
    *("fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head"),
    *("--no-auto-maintenance", "--recurse-submodules=no", f"--negotiation-tip={RUN_REFS}/*"),
)
# Without these, a remote that has gone silent would hold a transfer up for good.
_SSH = "ssh -o BatchMode=yes -o ConnectTimeout=15 -o ServerAliveInterval=15"
_HTTP = ("http.lowSpeedLimit=1", "http.lowSpeedTime=60")
_NON_FAST_FORWARD = re.compile(r"\[rejected\] \((fetch first|non-fast-forward)")
_CHECKPOINT = re.compile(r"refs/linx/[\w-]+")
_SCRATCH = f"{RUN_REFS}/scratch"


class GitRunRemote:
    def __init__(self, url: str, folder: Path, env: Mapping[str, str], *, bare: bool) -> None:
        """Reach `url` from the repository that `folder` is in, or from a `bare` one made there."""
        self._url, self._folder, self._env, self._bare = url, folder, env, bare

    async def prefix(self) -> str:
        return await in_thread(lambda: self._git.line("rev-parse", "--show-prefix"))

    async def write(
        self,
        texts: Mapping[str, str],
        snapshots: Sequence[Snapshot],
        *,
        parent: str = "",
        commits: Collection[str] = (),
    ) -> str:
        # A chain begins with an empty commit, or the project's would pass for one of it.
        lines = [] if parent else _commit(_SCRATCH)
        lines += _commit(_SCRATCH, mark=True)
        lines += [f"from {parent}"] if parent else []
        lines += [*(f"merge {commit}" for commit in commits), "deleteall"]
        for name, text in texts.items():
            _require_within_limit(size := len(text.encode()))
            lines += [f"M 100644 inline {name}", f"data {size}", text]
        lines += [f"M 040000 {tree} {n}" for n, tree in enumerate(dict.fromkeys(snapshots))]
        return await self._import([*lines, "", "get-mark :1", f"reset {_SCRATCH}"])

    async def read(self, commit: str, name: str, *, after: str = "") -> Sequence[tuple[str, str]]:
        return await in_thread(self._read, commit, name, after)

    async def push(
        self, ref: str, commit: str, *, also: Collection[str] = (), delete: Collection[str] = ()
    ) -> None:
        moves = [*(f"{commit}:{each}" for each in (ref, *also)), *(f":{each}" for each in delete)]
        await self._transfer(_PUSH, *moves)
        # The next fetch then asks only for what is new.
        changes = "".join([f"update {ref} {commit}\n", *(f"delete {each}\n" for each in delete)])
        await in_thread(self._git.run, "update-ref", "--stdin", stdin=changes.encode(), ok=(128,))

    async def fetch(self, ref: str) -> str | None:
        try:
            await self._transfer(_FETCH, f"+{ref}:{ref}")
        except ClusterUnavailable as error:
            if "couldn't find remote ref" in str(error):
                return None
            # Another process has fetched it at the same moment.
            if "cannot lock ref" not in str(error):
                raise
            await self._transfer(_FETCH, f"+{ref}:{ref}")
        return await in_thread(self._git.resolve, ref)

    async def refs(self, prefix: str) -> Mapping[str, str]:
        listed = await self._transfer(("ls-remote", "--refs"), f"{prefix}*")
        found = (line.split("\t") for line in listed.splitlines())
        return {ref: commit for commit, ref in found if ref.startswith(prefix)}

    async def delete(self, refs: Collection[str]) -> None:
        if refs:
            await self._transfer(_PUSH, *(f":{ref}" for ref in refs))

    async def restore(self, checkpoints: Mapping[str, Snapshot]) -> None:
        listing = ("for-each-ref", "--format=%(refname)", "refs/linx/")
        known = set((await in_thread(lambda: self._git.line(*listing))).split())
        lines = []
        for ref, tree in checkpoints.items():
            if ref not in known and _CHECKPOINT.fullmatch(ref) and tree.isalnum():
                lines += [*_commit(ref), f'M 040000 {tree} ""', ""]
        if lines:
            await self._import(lines)

    async def forget(self, refs: Collection[str]) -> None:
        if refs:
            stdin = "".join(f"delete {ref}\n" for ref in refs).encode()
            await in_thread(lambda: self._git.run("update-ref", "--stdin", stdin=stdin))

    @cached_property
    def _git(self) -> Git:
        if not self._bare:
            repo = find_repository(self._folder, self._env) if self._folder.is_dir() else None
            git = repo.git.at(self._folder) if repo else None
        elif git := git_in(private_folder(self._folder), self._env):
            git = git.at(self._folder, GIT_DIR=self._folder)
            if not (self._folder / "HEAD").exists():
                git.run("init", "--quiet", "--bare")
        if git is None:
            raise TreeError(f"{self._folder} is not under git, which a run on a cluster needs.")
        has_ssh = {"GIT_SSH", "GIT_SSH_COMMAND"} & git.env.keys()
        if not (has_ssh or git.line("config", "core.sshCommand", ok=(1,))):
            git = git.using(f"core.sshCommand={_SSH}")
        return git.using(*_HTTP).at(self._folder, GIT_TERMINAL_PROMPT=0)

    async def _import(self, lines: Sequence[str]) -> str:
        stdin = "\n".join([*lines, ""]).encode()
        return await in_thread(lambda: self._git.line("fast-import", "--quiet", stdin=stdin))

    def _read(self, commit: str, name: str, after: str) -> list[tuple[str, str]]:
        span = f"{after}..{commit}" if after else commit
        commits = self._git.line("rev-list", "--first-parent", "--reverse", span, "--").split()
        stdin = "".join(f"{each}:{name}\n" for each in commits).encode()
        # The sizes first, as the texts are read at once.
        for line in self._git.line("cat-file", "--batch-check", stdin=stdin).splitlines():
            if (stated := line.split()[-1]).isdigit():
                _require_within_limit(int(stated))
        blobs, found = io.BytesIO(self._git.run("cat-file", "--batch", stdin=stdin)), []
        for each in commits:
            if (size := blobs.readline().split()[-1]).isdigit():
                found.append((each, blobs.read(int(size) + 1)[:-1].decode(errors="replace")))
        return found

    async def _transfer(self, command: Sequence[str], *refs: str) -> str:
        """Run a git command against the remote, and return its output."""
        git = await in_thread(lambda: self._git)
        done = await git.transfer(*command, "--", self._url, *refs)
        said, complaint = (out.decode(errors="replace") for out in (done.stdout, done.stderr))
        if done.returncode and _NON_FAST_FORWARD.search(said):
            raise RefMoved("Another machine has taken this work over.")
        if done.returncode:
            lines = (line for line in complaint.splitlines() if not line.startswith("warning:"))
            refused = (line for line in said.splitlines() if line.startswith("!"))
            cause = " ".join(" ".join([*lines, *refused]).split())[:400].rstrip(".")
            raise ClusterUnavailable(f"The cluster's git remote cannot be used: {cause}.")
        return said


def _require_within_limit(size: int) -> None:
    if size > ENTRY_SIZE_LIMIT:
        raise TreeError(
            f"One step of the run is {size:,} bytes of text, and a cluster takes "
            f"{ENTRY_SIZE_LIMIT:,}. Split the work, or run it on this machine."
        )


def _commit(ref: str, *, mark: bool = False) -> list[str]:
    """Return the first lines of a commit for `git fast-import`."""
    committer = f"committer linx <linx@localhost> {int(time.time())} +0000"
    return [f"commit {ref}", *(["mark :1"] if mark else []), committer, "data 4", "linx"]

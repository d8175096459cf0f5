"""The repository as a clone of one on a forge: fetching, pushing and combining with others' work.

A transfer names the forge's URL and never a remote, so `push.default` and a remote's `pushurl`,
`mirror` and refspecs have no say in it. git gets the password from a credential helper that reads
a pipe, and runs no hook meanwhile.
"""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

from linx.adapters.git.commit_hooks import hooks_folder
from linx.adapters.git.commits import checked_out_in, commit_tree
from linx.adapters.git.git import Git, RepoPaths, find_repository, in_thread
from linx.domain.delivery.tree import TreeError
from linx.domain.forge import ForgeError, ForgeUnavailable, GitCredentials
from linx.domain.loop.pull_request import MergeCommit, Remote

# A transfer that moves no data for this long is given up.
_STALL_SECONDS = 120
_PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_FETCH = (
    *("fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head"),
    *("--no-auto-maintenance", "--recurse-submodules=no"),
)
# These would write the request's headers to a file.
_TRACING = ("GIT_TRACE", "GIT_CURL_VERBOSE")
# With the shell's own commands only, so that no program on PATH sees the password.
_HELPER = """!f() {
[ "$1" != get ] || while read -r line; do printf '%%s\\n' "$line"; done </dev/fd/%d
}; f"""
_TRANSIENT_ERROR = re.compile(
    r"unable to access(?!.*(?:error: 4(?!29)|certificate))|hung up|early EOF|HTTP 5\d\d|too slow"
)


class LocalClone:
    """The GitClone of the repository that a folder is in."""

    def __init__(self, folder: str, env: Mapping[str, str]) -> None:
        self._folder = folder
        self._env = {name: value for name, value in env.items() if not name.startswith(_TRACING)}

    @cached_property
    def _found(self) -> RepoPaths | None:
        folder = Path(self._folder)
        return find_repository(folder, self._env) if folder.is_dir() else None

    @property
    def _repo(self) -> RepoPaths:
        if self._found is None:
            raise TreeError(f"{self._folder} is not under git. Clone the repo, and work there.")
        return self._found

    @property
    def _git(self) -> Git:
        return self._repo.git

    async def remote(self) -> Remote | None:
        if await in_thread(lambda: self._found) is None:
            return None
        names = (await self._line("remote")).split()
        chosen = await self._line("config", "remote.pushDefault", ok=(1,))
        wanted = (chosen, "origin", *(names if len(names) == 1 else ()))
        if (name := next((each for each in wanted if each in names), None)) is None:
            return None
        pushed_to = await self._line("config", "--get-all", f"remote.{name}.pushurl", ok=(1,))
        url = await self._line("remote", "get-url", "--", name)
        return Remote(name=name, url=url, push_urls=tuple(pushed_to.splitlines()))

    async def fetch(self, credentials: GitCredentials, *branches: str) -> Mapping[str, str]:
        refs = {f"refs/heads/{branch}": branch for branch in branches}
        listed = await self._transfer(credentials, ("ls-remote",), *refs)
        found = (line.split("\t") for line in listed.splitlines())
        tips = {ref: commit for commit, ref in found if ref in refs}
        if missing := [ref for ref, commit in tips.items() if not await self._resolve(commit)]:
            await self._transfer(credentials, _FETCH, *missing)
        return {refs[ref]: commit for ref, commit in tips.items()}

    async def push(self, credentials: GitCredentials, commit: str, branch: str) -> None:
        await self._transfer(credentials, _PUSH, f"{commit}:refs/heads/{branch}")

    async def try_push(self, credentials: GitCredentials, commit: str) -> None:
        # To a ref that is not there, as git itself would refuse to move one backwards.
        await self._transfer(credentials, (*_PUSH, "--dry-run"), f"{commit}:refs/heads/{commit}")

    async def tip(self, branch: str) -> str | None:
        return await self._resolve(f"refs/heads/{branch}")

    async def last_shared(self, branch: str) -> str | None:
        return await self._resolve(_shared_ref(branch))

    async def note_shared(self, branch: str, commit: str) -> None:
        await self._line("update-ref", _shared_ref(branch), commit)

    async def commits(self, tip: str, *, beyond: str) -> Sequence[str]:
        return (await self._line("rev-list", tip, f"^{beyond}", "--")).split()

    async def contains(self, tip: str, commit: str) -> bool:
        known = await self._resolve(commit)
        return known is not None and not await self._line("rev-list", "-1", known, f"^{tip}", "--")

    async def commits_changing(
        self, tip: str, paths: Sequence[str], *, beyond: str
    ) -> Sequence[str]:
        options = ("--no-merges", "--full-history", tip, f"^{beyond}", "--")
        return (await self._line("rev-list", *options, *_literally(paths))).split()

    async def has_any(self, commit: str, paths: Sequence[str]) -> bool:
        return bool(await self._line("ls-tree", "--name-only", commit, "--", *paths))

    async def has_hook(self, name: str, commit: str) -> bool:
        hook = await in_thread(lambda: hooks_folder(self._repo) / name)
        in_project = hook.is_relative_to(self._repo.root)
        return os.access(hook, os.X_OK) or (in_project and await self.has_any(commit, [str(hook)]))

    async def combine(self, ours: str, theirs: str, message: str) -> MergeCommit:
        return await in_thread(self._combine, ours, theirs, message)

    async def move(self, branch: str, commit: str, *, old: str | None) -> None:
        ref = f"refs/heads/{branch}"
        if folder := await in_thread(lambda: checked_out_in(self._repo, ref)):
            raise TreeError(
                f"{branch} is checked out in {folder}, so linx cannot move it. "
                "Switch to another branch there, then run the command again."
            )
        await self._line("update-ref", "-m", "linx: from the forge", ref, commit, old or "")

    def _combine(self, ours: str, theirs: str, message: str) -> MergeCommit:
        git = self._git
        options = ("--write-tree", "--name-only", "--no-messages")
        tree, *conflicts = git.fields("merge-tree", *options, ours, theirs, ok=(1,))
        # Where a file meets a folder, git moves the file to a name with its commit after a tilde.
        conflicts += [re.sub(f"~({ours}|{theirs})$", "", path) for path in conflicts]
        if paths := tuple(dict.fromkeys(conflicts)):
            with tempfile.TemporaryDirectory() as scratch:
                index = git.at(git.folder, GIT_INDEX_FILE=Path(scratch, "index"))
                index.run("read-tree", tree)
                index.run("reset", "--quiet", theirs, "--", *_literally(paths))
                tree = index.line("write-tree")
        commit = commit_tree(git, tree, message, ours, theirs)
        return MergeCommit(commit=commit, conflicts=paths)

    async def _transfer(
        self, credentials: GitCredentials, command: Sequence[str], *refs: str
    ) -> str:
        """Run a command of git against the forge, and return its output. Cancelling ends it."""
        url = credentials.url
        # The longest prefix wins, so these outdo the user's rules that would rewrite the URL.
        git = self._git.using(f"url.{url}.insteadOf={url}", f"url.{url}.pushInsteadOf={url}")
        await in_thread(_require_unchanged, git, url)
        reading, writing = os.pipe()
        with open(reading, "rb"):
            with open(writing, "w", encoding="utf-8") as pipe:
                pipe.write(f"username={credentials.user}\npassword={credentials.password}\n")
            site = "{0.scheme}://{0.netloc}".format(urlsplit(url))
            git = git.using(
                # An empty value drops the user's own helpers, which would store the password.
                "credential.helper=",
                f"credential.{site}.helper={_HELPER % reading}",
                # A push option can ask a forge to merge.
                "push.pushOption=",
                "http.lowSpeedLimit=1",
                f"http.lowSpeedTime={_STALL_SECONDS}",
            )
            git = git.at(git.folder, GIT_TERMINAL_PROMPT=0, GIT_ASKPASS="")
            done = await git.transfer(*command, url, *refs, pass_fds=(reading,))
        if done.returncode:
            raise _failure(command[0], url, done.stderr)
        return os.fsdecode(done.stdout)

    async def _resolve(self, name: str) -> str | None:
        return await in_thread(lambda: self._git.resolve(f"{name}^{{commit}}"))

    async def _line(self, *args: str, ok: tuple[int, ...] = ()) -> str:
        return await in_thread(lambda: self._git.line(*args, ok=ok))


def _require_unchanged(git: Git, url: str) -> None:
    """Raise ForgeError if a rule for this very URL would send a transfer somewhere else."""
    for rule in git.fields("config", "--get-regexp", r"^url\..*\.(push)?insteadof$"):
        key, _, prefix = rule.partition("\n")
        if prefix == url and key.rpartition(".")[0] != f"url.{url}":
            raise ForgeError(
                f"An insteadOf or pushInsteadOf setting of git sends {url} elsewhere, and linx "
                "pushes only to the forge that it names. Remove that setting."
            )


def _failure(command: str, url: str, stderr: bytes) -> ForgeError:
    lines = stderr.decode(errors="replace").splitlines()
    said = " ".join(" ".join(line for line in lines if not line.startswith("hint:")).split())
    kind = ForgeUnavailable if _TRANSIENT_ERROR.search(said) else ForgeError
    return kind(f"git {command} failed for {url}: {said[:600]}")


def _shared_ref(branch: str) -> str:
    # Not the remote-tracking ref, which any `git fetch` of the user's moves.
    return f"refs/linx-shared/{quote(branch, safe='')}"


def _literally(paths: Sequence[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]

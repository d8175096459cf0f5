"""The user's branch: where HEAD is, how it came there, and committing one change to it.

A commit holds that change and nothing else that is in their folder. Snapshots and commits differ by
the repository's filters, so files go through those on their way in and out.
"""

import asyncio
import io
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from linx.adapters.git.git import LINX_IDENTITY, Git, GitFailed, RepoPaths, in_thread, stamp_of
from linx.adapters.git.landing import write_files
from linx.adapters.git.objects import LINK, SUBMODULE, Difference, Objects, Version, as_message
from linx.domain.delivery.tree import (
    Head,
    HeadMove,
    Snapshot,
    TreeError,
    UnfitToCommit,
    short_list,
)

_MAX_MOVES = 500
_POLL_SECONDS = 0.5
_SUBJECTS = 50
_SEARCHED = 1000
# Time for a passphrase or a touch of a key, if the user is there.
SIGNING_TIME_LIMIT = 120

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisect",
}
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# The old lines from one index up to another, and the lines that replace them.
_LineEdit = tuple[int, int, list[bytes]]


def head(git: Git) -> Head:
    """Return the branch and the commit that are checked out."""
    answer = git.line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--", ok=(128,)).split()
    if len(answer) == 3:
        commit, ref, _ = answer
    else:
        commit, ref = git.resolve("HEAD") or "", git.line("symbolic-ref", "-q", "HEAD", ok=(1,))
    return Head(branch="" if ref == "HEAD" else ref.removeprefix("refs/heads/"), commit=commit)


def is_still_at(repo: RepoPaths, head: Head) -> bool:
    """Return whether git's files plainly show this branch and commit. If not, only git can tell."""
    ref = f"refs/heads/{head.branch}"
    try:
        found = (repo.own_dir / "HEAD").read_bytes() + (repo.common_dir / ref).read_bytes()
    except OSError:
        return False
    return found == os.fsencode(f"ref: {ref}\n{head.commit}\n")


def head_moves(git: Git) -> list[HeadMove]:
    """Return the latest entries of HEAD's reflog, the newest first."""
    options = ("--walk-reflogs", f"-{_MAX_MOVES}", "--date=unix", "--no-show-signature")
    fields = git.fields("log", *options, "--format=%H%x00%gd%x00%gs%x00%s", "HEAD", "--", ok=(128,))
    return [
        HeadMove(
            commit=commit,
            seconds=int(when.rpartition("{")[2].rstrip("}")),
            action=re.split("[ :]", message)[0],
            subject=subject,
        )
        for commit, when, message, subject in zip(*[iter(fields)] * 4, strict=True)
    ]


async def wait_for_other_branch(repo: RepoPaths, branch: str) -> None:
    """Return once another branch is checked out. git is asked only when its files have changed."""
    files, seen = (repo.own_dir / "HEAD", repo.own_dir / "reftable/tables.list"), None
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if (stamps := [stamp_of(file) for file in files]) != seen:
            seen = stamps
            # HEAD is detached for a moment in every `git pull --rebase`.
            if (await in_thread(head, repo.git)).branch not in (branch, ""):
                return


def commit(
    objects: Objects, before: Snapshot, after: Snapshot, message: str, unignored: list[str]
) -> str | None:
    """Commit the change between two snapshots, and return the commit, or None if HEAD has it.

    `unignored` are the secrets files that no snapshot holds, and that git no longer ignores.
    """
    repo, git = objects.repo, objects.repo.git
    if not (change := objects.differences(before, after)):
        return None
    _require_committable(repo, change)
    require_no_secrets(objects, before, change, unignored)
    tip = git.resolve("HEAD")
    committed = git.resolve("HEAD^{tree}") or git.line("mktree")
    old = as_git_would_add(objects, committed, [Difference(d.path, d.new, d.old) for d in change])
    new = as_git_would_add(objects, committed, change)
    tree = _merged(objects, old, new, onto=committed)
    if tree == committed:
        return None
    staged = _staged(repo)
    restaged = _merged(objects, committed, tree, onto=staged)
    objects.publish()
    made = commit_tree(git, tree, message, tip)
    # The index first: a crash then leaves the change staged, where the other order would leave
    # its reversal staged.
    _stage(git, objects.differences(staged, restaged))
    try:
        git.run("update-ref", "-m", "linx: commit", "HEAD", made, tip or "")
    except GitFailed:
        _stage(git, objects.differences(restaged, staged))
        raise
    return made


def commit_tree(git: Git, tree: str, message: str, *parents: str | None) -> str:
    """Make a commit as the user, signed if they sign theirs. No ref is moved."""
    options = [word for parent in parents if parent for word in ("-p", parent)]
    git, stdin = _as_the_user(git), as_message(message)
    if not _signs(git):
        return git.line("commit-tree", *options, tree, stdin=stdin)
    try:
        # Unlike `git commit`, this does not read the setting itself.
        made = git.run("commit-tree", "-S", *options, tree, stdin=stdin, timeout=SIGNING_TIME_LIMIT)
    except (GitFailed, subprocess.TimeoutExpired) as error:
        silent = f"the signer gave no answer in {SIGNING_TIME_LIMIT} s"
        cause = error.stderr if isinstance(error, GitFailed) else silent
        raise TreeError(
            f"git cannot sign a commit, and commit.gpgSign asks for that: {cause}. Unlock your "
            "key in its agent, or correct user.signingKey. Then run the command again."
        ) from error
    return made.decode().strip()


def try_signing(git: Git) -> None:
    """Sign a commit that nothing will point to, if the user signs theirs."""
    if _signs(git):
        commit_tree(git, git.line("mktree"), "Can linx sign?")


def subjects(git: Git, tip: str) -> list[str]:
    """Return the latest subjects, the newest first, but for those that git itself wrote."""
    options = (f"-{_SUBJECTS}", "--no-merges", "--no-show-signature", "--encoding=UTF-8")
    found = git.fields("log", *options, "--format=%s", tip, "--") if tip else []
    return [each for each in found if not re.match(r'(Revert|Reapply) "|(fixup|squash)! ', each)]


def find_commit_with(git: Git, tip: str, line: str) -> str | None:
    """Return the newest of a branch's latest commits whose message has this line."""
    options = (f"-{_SEARCHED}", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%B")
    messages = (each.split("\n") for each in git.fields("log", *options, tip, "--")) if tip else ()
    return next((lines[0] for lines in messages if line in lines), None)


def checked_out_in(repo: RepoPaths, ref: str) -> str | None:
    """Return the folder in which the user has a branch checked out, or is rebasing it."""
    folder = ""
    for field in repo.git.line("worktree", "list", "--porcelain", "-z").split("\0"):
        key, _, value = field.partition(" ")
        folder = value if key == "worktree" else folder
        if (key, value) == ("branch", ref) and os.path.isdir(folder):
            return folder
    for own_dir in (repo.common_dir, *repo.common_dir.glob("worktrees/*")):
        for file in own_dir.glob("rebase-*/head-name"):
            if os.fsdecode(file.read_bytes()).strip() == ref:
                return f"a rebase of {repo.root}"
    return None


def require_no_secrets(
    objects: Objects, before: Snapshot, change: Sequence[Difference], unignored: Sequence[str]
) -> None:
    secrets = unignored if any(map(_has_rules, change)) else ()
    if exposed := tuple(sorted({*secrets, *_ignored_until_now(objects, before, change)})):
        raise UnfitToCommit(
            f"The change stops ignoring {short_list(exposed)}, which may be private.",
            "Look at .gitignore, then commit by hand.",
        )


def require_outside_submodules(git: Git, tip: str, change: Sequence[Difference]) -> None:
    entries = (entry for entry in git.fields("ls-tree", "-r", tip) if entry.startswith(SUBMODULE))
    for folder in (entry.partition("\t")[2] for entry in entries):
        if any(Path(each.path).is_relative_to(folder) for each in change):
            cause = f"The change reaches into the repository {folder}."
            raise UnfitToCommit(cause, "Commit it by hand.")


def as_committed(objects: Objects, onto: Snapshot, commit: str, paths: Collection[str]) -> Snapshot:
    """Return `onto` with these paths as git would check them out, after filters and line ends."""
    wanted = {objects.repo.prefix + path for path in paths}
    differences = objects.differences(onto, commit) if wanted else []
    taken = [d for d in differences if d.path in wanted and d.new.mode != SUBMODULE]
    if not taken:
        return onto
    with tempfile.TemporaryDirectory(dir=objects.folder) as folder:
        (files := Path(folder, "files")).mkdir()
        if written := [d.path for d in taken if d.new.exists]:
            git = _scratch_git(objects.repo, files, Path(folder, "theirs"))
            git.run("read-tree", commit)
            stdin = b"".join(os.fsencode(path) + b"\0" for path in written)
            git.run("checkout-index", "-z", "--stdin", stdin=stdin)
        git = objects.git.at(files, GIT_WORK_TREE=files, GIT_INDEX_FILE=Path(folder, "ours"))
        git.run("read-tree", onto)
        git.update_index("--force-remove", "--stdin", entries=(d.path for d in taken))
        git.update_index("--add", "--replace", "--stdin", entries=written)
        return git.line("write-tree")


def with_submodules(objects: Objects, onto: Snapshot, change: Sequence[Difference]) -> Snapshot:
    """Return `onto` with the files of the submodules that a change between two commits moves.

    They come from the user's own clone of each. One that lacks the commit is left empty.
    """
    if not (moved := [d for d in change if SUBMODULE in (d.old.mode, d.new.mode)]):
        return onto
    with tempfile.TemporaryDirectory(dir=objects.folder) as folder:
        (files := Path(folder, "files")).mkdir()
        git = objects.git.at(files, GIT_WORK_TREE=files, GIT_INDEX_FILE=Path(folder, "ours"))
        git.run("read-tree", onto)
        for each in moved:
            if each.old.mode == SUBMODULE:
                old = git.fields("ls-files", "--", f":(literal){each.path}/")
                git.update_index("--force-remove", "--stdin", entries=old)
            clone = objects.repo.root / each.path
            inner = objects.repo.git.at(clone, GIT_INDEX_FILE=Path(folder, "theirs"))
            is_there = each.new.mode == SUBMODULE and (clone / ".git").exists()
            if is_there and inner.resolve(f"{each.new.blob}^{{commit}}"):
                inner.using("core.splitIndex=false").run("read-tree", each.new.blob)
                inner.run("checkout-index", "--all", f"--prefix={files / each.path}/")
        git.run("add", "--force", "--ignore-removal", ".")
        return git.line("write-tree")


def _scratch_git(repo: RepoPaths, files: Path, index: Path) -> Git:
    """Return the user's git, with their filters, for another folder and another index."""
    git = repo.git.using(
        "core.splitIndex=false", "core.safecrlf=false", "core.sparseCheckout=false"
    )
    return git.at(files, GIT_DIR=repo.own_dir, GIT_WORK_TREE=files, GIT_INDEX_FILE=index)


def _require_committable(repo: RepoPaths, change: Sequence[Difference]) -> None:
    in_reftable = (repo.own_dir / "reftable").is_dir()
    for name, operation in _UNFINISHED.items():
        is_ref = in_reftable and name.endswith("_HEAD")
        if (repo.own_dir / name).exists() or (is_ref and repo.git.resolve(name)):
            raise TreeError(f"A git {operation} is under way. Finish it, then commit by hand.")
    for folder in sorted({parent for d in change for parent in Path(d.path).parents[:-1]}):
        if (repo.root / folder / ".git").exists():
            raise TreeError(f"The change reaches into the repository {folder}. Commit it by hand.")


def _ignored_until_now(
    objects: Objects, before: Snapshot, change: Sequence[Difference]
) -> tuple[str, ...]:
    """Return the added files that the rules in `before` ignore.

    A rewritten .gitignore would otherwise let `.env` in.
    """
    added = [d.path for d in change if not d.old.exists]
    if not added or not any(d.old.exists and _has_rules(d) for d in change):
        return ()
    files = objects.differences(objects.git.line("mktree"), before)
    with tempfile.TemporaryDirectory() as folder:
        write_files(objects, Path(folder), [d for d in files if _has_rules(d)])
        git = objects.git.at(Path(folder), GIT_WORK_TREE=folder)
        stdin = b"".join(os.fsencode(f"./{path}\0") for path in added)
        found = git.line("check-ignore", "--no-index", "-z", "--stdin", stdin=stdin, ok=(1,))
    return tuple(path.removeprefix("./") for path in found.split("\0")[:-1])


def _has_rules(difference: Difference) -> bool:
    return os.path.basename(difference.path) == ".gitignore"


def as_git_would_add(objects: Objects, tree: str, change: Sequence[Difference]) -> str:
    """Return `tree` with a change made, after the repository's filters and line-end rules."""
    written = [difference for difference in change if difference.new.exists]
    with tempfile.TemporaryDirectory() as folder:
        (files := Path(folder, "files")).mkdir()
        write_files(objects, files, written)
        git = _scratch_git(objects.repo, files, Path(folder, "index"))
        git.run("read-tree", tree)
        gone = (difference.path for difference in change if not difference.new.exists)
        git.update_index("--force-remove", "--stdin", entries=gone)
        git.update_index("--add", "--replace", "--stdin", entries=(d.path for d in written))
        return git.line("write-tree")


def _staged(repo: RepoPaths) -> str:
    with tempfile.TemporaryDirectory() as folder:
        if (repo.own_dir / "index").exists():
            shutil.copy(repo.own_dir / "index", folder)
        return repo.git.at(repo.root, GIT_INDEX_FILE=Path(folder, "index")).line("write-tree")


def _merged(objects: Objects, base: str, result: str, *, onto: str) -> str:
    merge = objects.merge(base=base, result=result, onto=onto)
    if not merge.conflicts:
        return merge.snapshot
    ours, theirs = ({d.path: d for d in objects.differences(base, side)} for side in (result, onto))
    versions = {}
    for path in (objects.repo.prefix + name for name in merge.conflicts):
        if path in ours and path in theirs:
            versions[path] = merge_adjacent(objects, ours[path], theirs[path])
    settled = {path: version for path, version in versions.items() if version}
    if mixed := tuple(
        name for name in merge.conflicts if objects.repo.prefix + name not in settled
    ):
        raise TreeError(
            f"The change to {short_list(mixed)} builds on uncommitted work there. "
            "Commit the two together by hand."
        )
    return objects.with_versions(merge.snapshot, settled)


def _signs(git: Git) -> bool:
    return git.line("config", "--type=bool", "commit.gpgSign", ok=(1,)) == "true"


def _as_the_user(git: Git) -> Git:
    named = all(git.run("var", f"GIT_{role}_IDENT", ok=(128,)) for role in ("AUTHOR", "COMMITTER"))
    return git if named else git.at(git.folder, **LINX_IDENTITY)


def _stage(git: Git, change: Sequence[Difference]) -> None:
    deletions_first = sorted(change, key=lambda difference: difference.new.exists)
    entries = (f"{d.new.mode} {d.new.blob}\t{d.path}" for d in deletions_first)
    git.update_index("--index-info", entries=entries)


def merge_adjacent(objects: Objects, ours: Difference, theirs: Difference) -> Version | None:
    """Merge two edits of one text file line by line, or return None if they overlap."""
    versions = (ours.old, ours.new, theirs.new)
    if not all(version.exists and version.mode != LINK for version in versions):
        return None
    base, *sides = (io.BytesIO(b"".join(each)).readlines() for each in objects.contents(versions))
    found = [_edits(objects, d, lines) for d, lines in zip((ours, theirs), sides, strict=True)]
    if not all(found):
        return None  # It is binary.
    edits = sorted(itertools.chain(*found))
    # Of two insertions at one place, nothing says which comes first.
    if any(one[1] > other[0] or one[:2] == other[:2] for one, other in itertools.pairwise(edits)):
        return None
    for start, stop, lines in reversed(edits):
        base[start:stop] = lines
    if not all(line.endswith(b"\n") for line in base[:-1]):
        return None
    blob = objects.git.line("hash-object", "-w", "--stdin", stdin=b"".join(base))
    return Version(theirs.new.mode if ours.new.mode == ours.old.mode else ours.new.mode, blob)


def _edits(objects: Objects, difference: Difference, lines: list[bytes]) -> list[_LineEdit]:
    diff = objects.git.run("diff", "-U0", "--no-ext-diff", difference.old.blob, difference.new.blob)
    edits = []
    for numbers in _HUNK.findall(diff):
        old, removed, new, added = (int(number or 1) for number in numbers)
        # A hunk that removes nothing is numbered by the line before it.
        start = old - 1 if removed else old
        edits.append((start, start + removed, lines[new - 1 : new - 1 + added]))
    return edits

"""Committing one change to the user's branch, and nothing else that is in their folder."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from linx.adapters.git.git import LINX_IDENTITY, Git, GitFailed, RepoPaths
from linx.adapters.git.landing import write_files
from linx.adapters.git.objects import Difference, Objects, as_message
from linx.domain.delivery.tree import Snapshot, TreeError, name_some

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisect",
}


def commit(objects: Objects, before: Snapshot, after: Snapshot, message: str) -> str | None:
    """Commit the change between two snapshots, and return the commit, or None if HEAD has it."""
    repo, git = objects.repo, objects.repo.git
    if not (change := objects.differences(before, after)):
        return None
    _require_committable(repo, change)
    if exposed := _ignored_until_now(objects, before, change):
        raise TreeError(
            f"The change stops ignoring {name_some(exposed)}, which may be private. "
            "Look at .gitignore, then commit by hand."
        )
    head = git.resolve("HEAD")
    committed = git.resolve("HEAD^{tree}") or git.line("mktree")
    old = _as_git_would_add(objects, committed, [Difference(d.path, d.new, d.old) for d in change])
    new = _as_git_would_add(objects, committed, change)
    tree = _merged(objects, old, new, onto=committed)
    if tree == committed:
        return None
    staged = _staged(repo)
    restaged = _merged(objects, committed, tree, onto=staged)
    objects.publish()
    parent = ["-p", head] if head else []
    made = _as_the_user(git).line("commit-tree", *parent, tree, stdin=as_message(message))
    # The index first: a crash then leaves the change staged, where the other order would leave
    # its reversal staged.
    _stage(git, objects.differences(staged, restaged))
    try:
        git.run("update-ref", "-m", "linx: commit", "HEAD", made, head or "")
    except GitFailed:
        _stage(git, objects.differences(restaged, staged))
        raise
    return made


def _require_committable(repo: RepoPaths, change: Sequence[Difference]) -> None:
    for name, operation in _UNFINISHED.items():
        if (repo.own_dir / name).exists():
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


def _as_git_would_add(objects: Objects, tree: str, change: Sequence[Difference]) -> str:
    """Return `tree` with a change made, after the repository's filters and line-end rules."""
    written = [difference for difference in change if difference.new.exists]
    with tempfile.TemporaryDirectory() as folder:
        (files := Path(folder, "files")).mkdir()
        write_files(objects, files, written)
        git = objects.repo.git.using("core.splitIndex=false", "core.safecrlf=false").at(
            files,
            GIT_DIR=objects.repo.own_dir,
            GIT_WORK_TREE=files,
            GIT_INDEX_FILE=Path(folder, "index"),
        )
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
    if merge.conflicts:
        raise TreeError(
            f"The change to {name_some(merge.conflicts)} builds on uncommitted work there. "
            "Commit the two together by hand."
        )
    return merge.snapshot


def _as_the_user(git: Git) -> Git:
    named = all(git.run("var", f"GIT_{role}_IDENT", ok=(128,)) for role in ("AUTHOR", "COMMITTER"))
    return git if named else git.at(git.folder, **LINX_IDENTITY)


def _stage(git: Git, change: Sequence[Difference]) -> None:
    deletions_first = sorted(change, key=lambda difference: difference.new.exists)
    entries = (f"{d.new.mode} {d.new.blob}\t{d.path}" for d in deletions_first)
    git.update_index("--index-info", entries=entries)

"""Reading the user's branch: where HEAD is, and how it came there."""

import asyncio
import re

from linx.adapters.git.git import Git, RepoPaths, in_thread, stamp_of
from linx.domain.delivery.tree import Head, HeadMove

_MOST_MOVES = 500
_POLL_SECONDS = 0.5


def head(git: Git) -> Head:
    """Return the branch and the commit that are checked out."""
    answer = git.line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--", ok=(128,)).split()
    if len(answer) == 3:
        commit, ref, _ = answer
    else:
        commit, ref = git.resolve("HEAD") or "", git.line("symbolic-ref", "-q", "HEAD", ok=(1,))
    return Head(branch="" if ref == "HEAD" else ref.removeprefix("refs/heads/"), commit=commit)


def moves(git: Git) -> list[HeadMove]:
    """Return the latest entries of HEAD's reflog, the newest first."""
    options = ("--walk-reflogs", f"-{_MOST_MOVES}", "--date=unix", "--no-show-signature")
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

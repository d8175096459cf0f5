"""Reading the user's branch: where HEAD is, and how it came there."""

from linx.adapters.git.git import Git
from linx.domain.delivery.tree import Head


def head(git: Git) -> Head:
    """Return the branch and the commit that are checked out."""
    answer = git.line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--", ok=(128,)).split()
    if len(answer) == 3:
        commit, ref, _ = answer
    else:
        commit, ref = git.resolve("HEAD") or "", git.line("symbolic-ref", "-q", "HEAD", ok=(1,))
    return Head(branch="" if ref == "HEAD" else ref.removeprefix("refs/heads/"), commit=commit)

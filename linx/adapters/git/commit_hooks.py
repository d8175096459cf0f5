"""Staging a worktree's change for the repository's commit hooks, and the commands that run them.

Nothing here runs a hook: the caller does, through an Environment. The hooks see the worktree's own
git directory, so whatever they stage, stash or commit never reaches the user's repository.
"""

import os
import shutil
from pathlib import Path

import attrs

from linx.adapters.git.git import RepoPaths
from linx.adapters.system.files import private_folder, remove
from linx.adapters.system.untrusted import lies_in
from linx.domain.delivery.tree import HookCommands

_MESSAGE_HOOKS = ("prepare-commit-msg", "commit-msg")
# In a worktree, for hooks that are not in the project. It is as deep as `.git/hooks`, so that a
# hook which goes up from its own path finds the worktree and not the user's folder.
_COPIES = Path(".linx-hooks/hooks")
# $1 is the folder of hooks. If the sandbox hides that, its copy serves.
_PREAMBLE = f"""
cd "$(git rev-parse --show-toplevel)" && own=$(git rev-parse --absolute-git-dir) || exit
hooks=$1; [ -d "$hooks" ] || hooks={_COPIES}
export GIT_EDITOR=:
hook() {{ git -c core.hooksPath="$hooks" hook run --ignore-missing "$@" >&2; }}
"""
_PRE_COMMIT = """hook pre-commit; code=$?
git -C "./$2" diff --cached --name-only --no-renames --relative -z; exit $code
"""
_MESSAGE = """file=$own/COMMIT_EDITMSG; printf '%s\\n' "$2" >"$file" &&
hook prepare-commit-msg -- "$file" message && hook commit-msg -- "$file" && cat "$file"
"""
# `git hook run` gives a hook no input before git 2.40. $2 is the user's git directory, for
# Git LFS: the files to upload are there, and it does not follow a chain of alternates.
_PRE_PUSH = """[ -x "$hooks/pre-push" ] || exit 0
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$2/objects"
git config lfs.storage >/dev/null || git config --file "$own/config" lfs.storage "$2/lfs"
printf '%s\\n' "$5" | "$hooks/pre-push" "$3" "$4" >&2
"""


def hooks_folder(repo: RepoPaths) -> Path:
    # Without linx's own settings, which switch hooks off. This command runs none.
    git = attrs.evolve(repo.git, settings=())
    return Path(os.path.normpath(repo.root / git.line("rev-parse", "--git-path", "hooks")))


def commands_for(repo: RepoPaths, folder: Path, root: Path) -> HookCommands:
    """Return the commands for the worktree at `root`. That of a hook which is missing is empty."""
    relative = _in_project(repo, folder)
    places = [folder, root / relative] if relative else [folder]
    used = relative or (_COPIES if folder.is_relative_to(repo.common_dir) else folder)

    def command(script: str, *names: str) -> tuple[str, ...]:
        if not any(os.access(place / name, os.X_OK) for place in places for name in names):
            return ()
        return "/bin/sh", "-c", _PREAMBLE + script, "hooks", str(used)

    pre_commit, pre_push = command(_PRE_COMMIT, "pre-commit"), command(_PRE_PUSH, "pre-push")
    return HookCommands(
        pre_commit=pre_commit and (*pre_commit, repo.prefix),
        message=command(_MESSAGE, *_MESSAGE_HOOKS),
        pre_push=pre_push and (*pre_push, str(repo.common_dir)),
    )


def provide_hooks(repo: RepoPaths, folder: Path, root: Path) -> list[Path]:
    """Copy the hooks that a worktree lacks, and return the copies.

    Of hooks in the project it lacks those that git does not track, such as husky's `.husky/_`.
    A hook that is a link to a script of the project's becomes a link to the worktree's.
    """
    relative, copies = _in_project(repo, folder), []
    if relative is None:
        remove(root / _COPIES.parent)
        (private_folder(root / _COPIES.parent) / ".gitignore").write_text("*\n")
        copies.append(root / _COPIES.parent)
    for file in filter(Path.is_file, sorted(folder.rglob("*"))):
        copy = root / (relative or _COPIES) / file.relative_to(folder)
        if os.path.lexists(copy) or not lies_in(copy.parent, root) or file.suffix == ".sample":
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        script = _in_project(repo, file.resolve()) if file.is_symlink() else None
        if script and os.access(root / script, os.X_OK):
            copy.symlink_to(os.path.relpath(root / script, copy.parent))
        else:
            shutil.copy(file, copy)
        copies.append(copy)
    return copies


def check_out(own_dir: Path, branch: str, commit: str) -> None:
    """Put a worktree's HEAD on a commit, under the branch's name, which some hooks ask for."""
    if branch:
        ref = own_dir / "refs/heads" / branch
        private_folder(ref.parent)
        ref.write_text(commit + "\n")
    (own_dir / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n" if branch else commit))


def _in_project(repo: RepoPaths, folder: Path) -> Path | None:
    inside = folder.is_relative_to(repo.root) and not folder.is_relative_to(repo.common_dir)
    return folder.relative_to(repo.root) if inside and folder != repo.root else None

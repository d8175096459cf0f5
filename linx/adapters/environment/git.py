"""What git needs inside the sandbox, where it can read the repository and change none of it."""

import os
import re
import shutil
from pathlib import Path

from linx._util.paths import git_root
from linx.adapters.environment.mounts import Mount

_COPY = "/run/linx/git"
_LOGIN_IN_URL = re.compile(rb"(?<=://)[^/@\s]+@")
_TOKEN_SETTING = re.compile(rb"(?im)^\s*(extraheader|\w*(token|password|pass))\s*=.*$")


def repo_root(folder: str) -> str:
    """Return the top of the repository that holds the folder, or else the folder itself."""
    return str(git_root(Path(folder), lambda dot_git: is_repo(str(dot_git.parent))) or folder)


def is_repo(root: str) -> bool:
    dot_git = Path(root, ".git")
    return dot_git.is_file() or (dot_git / "HEAD").exists()


def mounts_in_place(root: str, scratch: Path) -> list[Mount]:
    """Return the mounts that show the user's own repository read-only, without its tokens."""
    if not is_repo(root):
        return []
    common = common_dir(root)
    shown = dict.fromkeys(map(str, [git_dir(root), common, *_alternates(common / "objects")]))
    mounts = [Mount(path, path) for path in shown]
    config = (common / "config").read_bytes() if (common / "config").is_file() else b""
    if (cleaned := _without_tokens(config)) != config:
        (scratch / "git-config").write_bytes(cleaned)
        mounts.append(Mount(str(common / "config"), str(scratch / "git-config")))
    return mounts


def mounts_for_copy(root: str, copy: str, scratch: Path) -> list[Mount]:
    """Return the mounts that give a worker's copy, shown at `root`, a throw-away git directory.

    It borrows the repository's objects. A worker can stage and commit there, and git on the
    machine never reads it.
    """
    own = git_dir(copy)
    temp_git_dir = shutil.copytree(own, scratch / "git", ignore_dangling_symlinks=True)
    stores = _alternates(own / "objects")
    mounts = [Mount(f"{_COPY}/dir", str(temp_git_dir), writable=True)]
    (scratch / "empty").touch()
    for number, store in enumerate(stores):
        mounts.append(Mount(f"{_COPY}/{number}", str(store)))
        if (store / "info/alternates").exists():
            mounts.append(Mount(f"{_COPY}/{number}/info/alternates", str(scratch / "empty")))
    borrowed = "".join(f"{_COPY}/{number}\n" for number in range(len(stores)))
    (temp_git_dir / "objects/info/alternates").write_text(borrowed)

    config = common_dir(root) / "config"
    (temp_git_dir / "user-config").write_bytes(_without_tokens(config.read_bytes()))
    settings = re.sub(rb"(?m)^path = .*$", b"path = user-config", (own / "config").read_bytes())
    # The files' owner may differ inside, and git would then read each of them again.
    (temp_git_dir / "config").write_bytes(settings + b"[core]\ncheckStat = minimal\n")
    (scratch / "dot-git").write_text(f"gitdir: {_COPY}/dir\n")
    return [*mounts, Mount(f"{root}/.git", str(scratch / "dot-git"))]


def _without_tokens(config: bytes) -> bytes:
    return _TOKEN_SETTING.sub(b"", _LOGIN_IN_URL.sub(b"", config))


def common_dir(root: str) -> Path:
    """Return the folder with a repository's config and hooks, which its worktrees share."""
    own = git_dir(root)
    return _pointer(own / "commondir") or own


def git_dir(root: str) -> Path:
    dot_git = Path(root, ".git")
    return _pointer(dot_git, "gitdir: ") or dot_git.resolve()


def _pointer(file: Path, prefix: str = "") -> Path | None:
    """Return the path that one of git's one-line files names, or None if it is no such file."""
    if not file.is_file():
        return None
    return (
        file.parent / os.fsdecode(file.read_bytes()).removeprefix(prefix).rstrip("\r\n")
    ).resolve()


def _alternates(objects: Path) -> list[Path]:
    """Return the object stores that this one borrows from, however indirectly."""
    stores = [objects]
    for store in stores:
        listing = store / "info/alternates"
        for line in os.fsdecode(listing.read_bytes()).splitlines() if listing.is_file() else ():
            other = (store / line).resolve()
            if line and other.is_dir() and other not in stores:
                stores.append(other)
    return stores[1:]

"""Real git repositories to work in."""

import os
import subprocess
from pathlib import Path

from linx.adapters.git.trees import LocalTrees
from linx.domain.config import Homes

ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_OPTIONAL_LOCKS": "0",
}


def new_trees(folder, env=ENV):
    """As a new process would have them, with its homes in `folder`."""
    home = folder / "home"
    homes = Homes(user=home, solid=home, linx=home / "linx")
    return LocalTrees(homes, env, lambda workspace: f"{workspace}/.helloloop")


def write(folder, files):
    """Text or bytes by path. None deletes."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def git(folder, *args):
    command = ["git", "-c", "core.quotePath=false", *args]
    done = subprocess.run(command, cwd=folder, env=ENV, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip("\n")


def make_repo(folder, files=None, *init):
    """With `files`, it has one commit that holds them."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main", *init)
    with (folder / ".git" / "config").open("a") as config:
        config.write("[user]\nname = Owner\nemail = owner@example.invalid\n")
    if files:
        write(folder, files)
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "Start")
    return folder


def files_in(folder, skip=(".git", ".helloloop")):
    """Each file's bytes, and each link's target."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if not set(name.parts) & set(skip) and (path.is_symlink() or path.is_file()):
            found[str(name)] = os.readlink(path) if path.is_symlink() else path.read_bytes()
    return found


def leave_work_in_progress(repo):
    """A stash, a staged file with a later edit, and an untracked file. Return those files."""
    write(repo, {"stashed.txt": "put aside\n"})
    git(repo, "stash", "-qu", "--", "stashed.txt")
    write(repo, {"staged.txt": "staged\n"})
    git(repo, "add", "staged.txt")
    files = {"staged.txt": b"staged\nand edited\n", "my notes 笔记.txt": b"untracked\r\n"}
    write(repo, files)
    return files


def git_state(repo):
    """What is the user's alone: index, branches, stash and settings."""
    refs = [ref for ref in git(repo, "for-each-ref").split("\n") if "refs/linx/" not in ref]
    own = [(repo / ".git" / name).read_bytes() for name in ("index", "HEAD", "config")]
    return refs, own, git(repo, "stash", "list")


async def change(tree, files):
    """Write the files, and return the snapshots before and after."""
    before = await tree.snapshot()
    write(Path(tree.path), files)
    return before, await tree.snapshot()

"""Finds the files in a work folder that tell git to run a program."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from linx.adapters.environment.git import common_dir, git_dir
from linx.adapters.git.git import git_in
from linx.adapters.system.untrusted import lies_in, read_regular

_MAX_FILE_BYTES = 2**20
# By a word in an installed hook, the files from which that tool takes its commands.
_HOOK_MANAGERS = {
    r"pre[-_]commit (run|hook-impl)|-mpre_commit|pre-commit\.com|\bprek\b": (
        *(".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml"),
    ),
    "lefthook": tuple(
        f"{place}lefthook{local}{ending}"
        for place in ("", ".")
        for local in ("", "-local")
        for ending in ("", ".yml", ".yaml", ".json", ".jsonc", ".toml")
    ),
    "husky": (".husky", ".huskyrc", ".huskyrc.json", ".huskyrc.js", "husky.config.js"),
    "overcommit": (".overcommit.yml", ".git-hooks"),
}
_INSTALLED = re.compile(r"(^|/)(node_modules|\.?venv)/")
_INCLUDE = re.compile(r"include(if\..*)?\.path")
_COMMAND_SETTING = re.compile(
    r"(alias|pager)\..*|.*\.(fsmonitor|\w*command|cmd|editor|pager|askpass|external|textconv"
    r"|driver|clean|smudge|process|helper|program)"
)
# A line of config that runs nothing, as `git init` and `git clone` write them.
_PLAIN_LINE = re.compile(
    r'(\[(core|remote|branch|submodule|user|extensions|init|commit|gc|lfs)( "[^"\\]*")?\]'
    r"|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf"
    r"|precomposeunicode|worktree|sparsecheckout|url|fetch|mirror|tagopt|promisor|remote|merge"
    r"|partialclonefilter|active|name|email|objectformat|refstorage|defaultbranch|gpgsign|auto)"
    r"\s*=.*|[#;].*|)",
    re.I,
)


def named_by_repository(root: str, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the files, present or not, from which a repository's settings and hooks run code."""
    hooks = str(common_dir(root) / "hooks")
    home = env.get("HOME", "")
    git = git_in(Path(root), env)
    # Named outright, as git would not look for the settings of a repository that another user owns.
    git = git and git.at(git.folder, GIT_DIR=git_dir(root))
    # Without linx's own settings, which would be listed too. This command runs no hook.
    listing = (
        attrs.evolve(git, settings=()).fields("config", "--list", "--show-origin") if git else []
    )
    for origin, setting in zip(listing[::2], listing[1::2], strict=True):
        key, _, value = setting.partition("\n")
        file = os.path.join(root, origin.removeprefix("file:"))
        path = home + value[1:] if value.startswith("~/") else value
        if origin.startswith("file:"):
            yield os.path.realpath(file)
        if _INCLUDE.fullmatch(key):
            yield os.path.join(os.path.realpath(os.path.dirname(file)), path)
        elif key == "core.hookspath":
            hooks = os.path.join(root, path)
        elif _COMMAND_SETTING.fullmatch(key):
            yield from _files_named_in(value, root)
    yield from (hooks, os.path.realpath(hooks))
    texts = [os.path.relpath(hooks, root)]
    for hook in _installed_hooks(hooks):
        yield (real := os.path.realpath(hook))
        with contextlib.suppress(OSError):
            texts.append(os.fsdecode(read_regular(real, _MAX_FILE_BYTES)))
    text = "\n".join(texts)
    # Other files that a hook names are more likely what it checks.
    named = _files_named_in(text, root)
    yield from (file for file in named if os.access(file, os.X_OK) or file.endswith(".sh"))
    for sign, names in _HOOK_MANAGERS.items():
        if re.search(sign, text):
            yield from (os.path.join(root, name) for name in names)


def _files_named_in(script: str, root: str) -> Iterator[str]:
    words = set(re.findall(r"""[^\s'"`;&|()<>=!\0]+""", script))
    words.update(re.findall(r"""['"](/[^'"\n\0]+)['"]""", script))
    # Installers must be able to replace what is theirs, as `npm ci` does with lefthook.
    for word in (each for each in words if not _INSTALLED.search(each)):
        # The second is for `$(git rev-parse --show-toplevel)/FILE` and `$root/FILE`.
        for path in (word, re.sub(r"^(\$[^/]*)?/", "", word)):
            if os.path.isfile(file := os.path.join(root, path)) and not os.path.islink(file):
                yield file


def _installed_hooks(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder) if not name.endswith(".sample")]
    except OSError:
        return []


def runnable_parts(repository: str, folder: str) -> list[str]:
    """Return the parts of a repository in `folder` that could make git run a program."""
    if os.path.islink(repository) or not os.path.isdir(repository):
        try:
            if not read_regular(repository, _MAX_FILE_BYTES).startswith(b"gitdir:"):
                return []  # git refuses it. uv leaves an empty one in its cache.
            target = str(git_dir(os.path.dirname(repository)))
        except (OSError, ValueError, RuntimeError):
            return [repository]
        is_plain = lies_in(target, folder) and os.path.isdir(target)
        return [] if is_plain and not runnable_parts(target, folder) else [repository]
    if not os.access(repository, os.R_OK):
        return [repository]
    config, hooks = f"{repository}/config", f"{repository}/hooks"
    parts = [f"{repository}/commondir"]
    if os.path.islink(hooks) or not os.access(hooks, os.R_OK) or _installed_hooks(hooks):
        parts.append(hooks)
    try:
        lines = os.fsdecode(read_regular(config, _MAX_FILE_BYTES)).split("\n")
        parts += [] if all(_PLAIN_LINE.fullmatch(line.strip()) for line in lines) else [config]
    except OSError:
        parts.append(config)
    return [part for part in parts if os.path.lexists(part)]

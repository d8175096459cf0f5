"""Walks a work folder for inner repositories, links that may lead out, and pipes that stall git.

This runs before and after each check, so a folder that has not changed costs one `stat`.
"""

import os
import time
from collections.abc import Collection

import attrs

from linx._util.paths import OPENED_BY_GIT, within

# A folder's listing is reused while its change time stands, if that was this old when it was read.
_SETTLED_NS = 2 * 10**9


@attrs.define
class FolderSurvey:
    """What a walk of a folder found.

    `repositories` are each `.git`, whatever it is, and each bare repository.
    """

    repositories: list[str] = attrs.field(factory=list)
    links: list[str] = attrs.field(factory=list)
    pipes: list[str] = attrs.field(factory=list)
    folders: list[str] = attrs.field(factory=list)


# By work folder and then by folder: its inode and change time, and what lies directly in it.
_listings: dict[str, dict[str, tuple[tuple[int, int], FolderSurvey]]] = {}


def survey(top: str, skipped: Collection[str]) -> FolderSurvey:
    """Return the repositories, outward links, pipes and folders at any depth under `top`.

    No link is followed, and the `skipped` repositories are left out.
    """
    known, listings, settled = _listings.get(top, {}), {}, time.time_ns() - _SETTLED_NS
    found = FolderSurvey(folders=[top])
    for folder in found.folders:
        if folder in skipped:
            continue
        try:
            info = os.lstat(folder)
            version, inside = known.get(folder, (None, None))
            if inside is None or version != (info.st_ino, info.st_ctime_ns):
                inside = _list(folder, top)
        except OSError:
            continue  # It has gone, or nobody else could look into it either.
        if info.st_ctime_ns < settled:
            listings[folder] = (info.st_ino, info.st_ctime_ns), inside
        found.repositories += inside.repositories
        found.links += inside.links
        found.pipes += inside.pipes
        found.folders += inside.folders
    _listings[top] = listings
    found.repositories = [each for each in dict.fromkeys(found.repositories) if each not in skipped]
    return found


def _list(folder: str, top: str) -> FolderSurvey:
    with os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing}
    found = FolderSurvey(repositories=[f"{folder}/.git"] if ".git" in entries else [])
    if "HEAD" in entries and ("commondir" in entries or {"objects", "refs"} <= entries.keys()):
        found.repositories.append(folder)
    for entry in entries.values():
        if entry.is_dir(follow_symlinks=False):
            found.folders.append(entry.path)
        elif entry.is_symlink() and _may_lead_out(entry.path, top):
            found.links.append(entry.path)
        elif entry.name in OPENED_BY_GIT and not (entry.is_symlink() or entry.is_file()):
            found.pipes.append(entry.path)
    return found


def _may_lead_out(link: str, top: str) -> bool:
    """Return whether a link may lead out of `top` or into a `.git`.

    One that could leave only through another link does not count, as pnpm makes thousands.
    """
    try:
        target = os.readlink(link)
    except OSError:
        return True
    spelled = os.path.normpath(os.path.join(os.path.dirname(link), target))
    is_plain = target == os.path.normpath(target) and not os.path.isabs(target)
    return not is_plain or not within(spelled, top) or ".git" in target.split("/")

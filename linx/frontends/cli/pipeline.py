"""Telling a shell pipeline from a pipe that a parent merely left open.

Both are a silent pipe on stdin. In `slow | linx`, another command holds the writing end, and
closes it when it ends. A program that starts linx with a pipe holds that end itself, and may well
be waiting for linx to end first.

This is apart from `reader` because psutil is slow to load, and is seldom needed for this.
"""

import contextlib
import os
import stat
from pathlib import Path

import psutil

_SHELLS = {"sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "nu", "tcsh", "zsh"}


def stdin_is_a_pipeline() -> bool:
    """Whether stdin is a pipe that another command writes to, and none of our ancestors."""
    if not stat.S_ISFIFO(os.fstat(0).st_mode):
        return False
    us = psutil.Process()
    writers, hidden = set(), set()
    for pid in psutil.pids():
        try:
            if _writes_to_our_stdin(pid):
                writers.add(pid)
        except OSError:
            hidden.add(pid)
    if writers:
        return writers.isdisjoint(process.pid for process in [us, *us.parents()])
    if _parent_shares_our_stdin():
        return False
    # The files of `sudo slow` cannot be seen, and on macOS nobody's can.
    return any(_is_in_our_job(pid) for pid in hidden - {us.pid})


def _writes_to_our_stdin(pid: int) -> bool:
    """Whether a process has our stdin open for writing. Raise OSError if that is hidden."""
    ours = os.readlink("/proc/self/fd/0")
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It was closed just now.
            # The link's own mode says how the file was opened.
            if os.readlink(link) == ours and link.lstat().st_mode & stat.S_IWUSR:
                return True
    return False


def _parent_shares_our_stdin() -> bool:
    try:
        return os.path.samestat(os.stat(f"/proc/{os.getppid()}/fd/0"), os.fstat(0))
    except OSError:
        return False


def _is_in_our_job(pid: int) -> bool:
    """Whether the shell that started us started this process too, in the same process group."""
    try:
        parent = psutil.Process(pid).parent()
        is_sibling = parent is not None and parent.pid == os.getppid()
        return is_sibling and os.getpgid(pid) == os.getpgrp() and _is_shell(os.getppid())
    except (psutil.Error, OSError):
        return False


def _is_shell(pid: int) -> bool:
    # A shell that runs a script may go by the script's name.
    process = psutil.Process(pid)
    return process.name() in _SHELLS or os.path.basename(process.exe()) in _SHELLS

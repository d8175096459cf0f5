"""Looking at processes that a test started."""

import psutil

from tests.support.waiting import wait_until


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pid_in(path):
    """The pid that a process writes to `path`, once it has."""
    return int(wait_until(lambda: path.exists() and path.read_text().strip(), path.name))


def working_in(folder):
    """The command lines of the processes whose folder this is."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [each.info["cmdline"] for each in found if each.info["cwd"] == str(folder)]

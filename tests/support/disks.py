"""A disk that a test can fill or make read-only, even as root."""

import contextlib
import errno
import shlex
import subprocess
from pathlib import Path

from tests.support.cli import BIN

_PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


def can_mount():
    probe = shlex.join([*_PRIVATE_MOUNTS, "true"])
    return subprocess.run(probe, shell=True, capture_output=True).returncode == 0


def fill(file, spare=0):
    """Write to an unbuffered file until its disk is full, and then give back `spare` bytes."""
    try:
        while True:
            file.write(bytes(2**18))
    except OSError as error:
        assert error.errno == errno.ENOSPC
    file.truncate(max(file.tell() - spare, 0))


class Disk:
    """A small tmpfs over a folder. Only commands started by `run` see it, and we at `files`."""

    def __init__(self, cli, folder, pid):
        self._cli, self._folder = cli, folder
        self._enter = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.files = Path(f"/proc/{pid}/root{folder}")

    def command(self, *args):
        return [*self._enter, "env", f"--chdir={self._cli.cwd}", BIN / "linx", *map(str, args)]

    def run(self, *args, input="", code=0):
        done = subprocess.run(
            self.command(*args), input=input, env=self._cli.env, capture_output=True, text=True
        )
        assert code in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr and "Unexpected" not in done.stderr, done.stderr
        return done

    def start(self, *args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(self.command(*args), env=self._cli.env, text=True, **pipes)

    def fill(self, *, spare=0):
        with (self.files / "filler").open("ab", buffering=0) as filler:
            fill(filler, spare)

    def free(self):
        (self.files / "filler").unlink()

    def remount(self, mode):
        subprocess.run(
            [*self._enter, "mount", "-o", f"remount,bind,{mode}", self._folder], check=True
        )


@contextlib.contextmanager
def small_disk(cli, folder):
    """It starts with a copy of what the folder holds."""
    script = 'cd "$0" && mount -t tmpfs -o size=8m none "$0" && cp -a . "$0" && echo && read -r _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*_PRIVATE_MOUNTS, "sh", "-c", script, folder], **pipes) as holder:
        assert holder.stdout.readline()
        yield Disk(cli, folder, holder.pid)

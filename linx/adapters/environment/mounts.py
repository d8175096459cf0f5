"""What a confined program sees of the disk, and the arguments that make bubblewrap show it."""

import contextlib
import functools
import os
import pwd
import stat
from collections.abc import Iterable, Iterator, Mapping

import attrs

from linx._util.paths import within
from linx.domain.config import Homes

# People's files, and the sockets of their services: a read-only mount does not stop `connect`.
_HIDDEN = ("/home", "/root", "/run", "/var/tmp", "/mnt", "/media")
# Root owns what services keep here, so their permissions would hide nothing.
_HIDDEN_FROM_ROOT = ("/var", "/srv")
# Root may write these with no capability, and `core_pattern` names a program for the kernel to run.
_KERNEL_SETTINGS = ("sys", "fs", "acpi", "scsi", "asound", "driver", "dynamic_debug", "mtrr")


@attrs.frozen
class Mount:
    """What appears at `target`: the file or folder at `source`, or with None an empty folder."""

    target: str
    source: str | None = None
    writable: bool = False


class MountTable:
    """The mounts of one program, over a read-only `/`. A deeper one wins, and then a later one."""

    def __init__(self, mounts: Iterable[Mount] = ()) -> None:
        self._mounts = {"/": Mount("/", "/")}
        self._links: dict[str, str] = {}
        self.add(*mounts)

    def __iter__(self) -> Iterator[Mount]:
        return iter(sorted(self._mounts.values(), key=lambda mount: mount.target.count("/")))

    def add(self, *mounts: Mount) -> None:
        self._mounts |= {mount.target: mount for mount in mounts}

    def mount_containing(self, path: str) -> Mount:
        """Return the mount that an absolute path lies in."""
        while path not in self._mounts:
            path = os.path.dirname(path) if path.strip("/") else "/"
        return self._mounts[path]

    def on_disk(self, path: str) -> str | None:
        """Return where a path really is, links aside, or None if it is hidden."""
        mount = self.mount_containing(path)
        if mount.source is None:
            return None
        return os.path.normpath(os.path.join(mount.source, path[len(mount.target) :].lstrip("/")))

    def shows(self, path: str) -> bool:
        """Return whether a program finds something at a path, links aside."""
        on_disk = self.on_disk(path)
        if on_disk is not None and os.path.lexists(on_disk):
            return on_disk != os.devnull or path == os.devnull
        return any(within(target, path) for target in (*self._mounts, *self._links))

    def show(self, path: str, *, writable: bool = False) -> None:
        """Show a file or folder at its own path, and at any hidden link by which it was named."""
        real = os.path.realpath(path)
        if self.on_disk(real) != real or (writable and not self.mount_containing(real).writable):
            self.add(Mount(real, real, writable))
        if (named := os.path.normpath(path)) != real:
            self._links[named] = real

    def hide(self, path: str) -> None:
        """Hide a folder, a file or a socket that would otherwise be seen at its own path."""
        if path != "/" and self.on_disk(path) == path and os.path.exists(path):
            self.add(Mount(path, None if os.path.isdir(path) else os.devnull))

    def arguments(self) -> list[str]:
        """Return bubblewrap's arguments. Hidden folders turn read-only once all is in place."""
        mounts, links = MountTable(self), self._hidden_links()
        for target in (*self._mounts, *links):
            # Mount points in the temp folder are made on the disk, where a program could swap one
            # of their parents for a link. In a hidden folder it cannot.
            top = "/".join(target.split("/")[:3])
            if within(target, "/tmp") and mounts.mount_containing(top).target == "/tmp" != top:
                mounts.add(Mount(top))
        words = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        for name in _KERNEL_SETTINGS if os.getuid() == 0 else ():
            words += ["--ro-bind-try", f"/proc/{name}", f"/proc/{name}"]
        for mount in mounts:
            if mount.source is None:
                words += ["--tmpfs", mount.target]
            elif mount.target != "/":
                words += ["--bind" if mount.writable else "--ro-bind", mount.source, mount.target]
        for named, real in links.items():
            words += ["--symlink", real, named]
        for mount in mounts:
            words += ["--remount-ro", mount.target] if mount.source is None else []
        return words

    def _hidden_links(self) -> dict[str, str]:
        """Return the links to make. One in a folder that is shown is there already."""
        links: dict[str, str] = {}
        for named, real in sorted(self._links.items()):
            mount = self.mount_containing(named)
            is_hidden = mount.source is None or (mount.target == "/tmp" and named.count("/") > 2)
            is_taken = any(within(target, named) for target in self._mounts)
            if is_hidden and not is_taken and not any(within(named, link) for link in links):
                links[named] = real
        return links


def hide_private_folders(mounts: MountTable, homes: Homes, env: Mapping[str, str]) -> None:
    """Hide every home, the temp and runtime folders, and from root what only root may read."""
    named = [str(homes.user), env.get("TMPDIR"), env.get("XDG_RUNTIME_DIR")]
    with contextlib.suppress(KeyError):
        named.append(pwd.getpwuid(os.getuid()).pw_dir)
    roots = [*_HIDDEN_FROM_ROOT, *_only_for_root()] if os.getuid() == 0 else []
    for path in (*_HIDDEN, *roots, *filter(None, named)):
        mounts.hide(os.path.realpath(path))
    # Programs expect a home to exist.
    for home in {os.path.realpath(homes.user), str(homes.user)} - {"/"}:
        if mounts.on_disk(home) != home:
            mounts.add(Mount(home))


def hide_sockets(mounts: MountTable) -> None:
    """Hide each Unix socket that a program of this machine listens on, unless it is listed."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        fields = (line.rstrip("\n").split(maxsplit=7) for line in table)
        paths = {each[7] for each in fields if len(each) == 8 and each[7].startswith("/")}
    for path in map(os.path.realpath, paths):
        if mounts.mount_containing(path).target != path and not within(path, "/dev"):
            mounts.hide(path)


@functools.cache
def _only_for_root() -> list[str]:
    """List what others may not read in `/etc` and at the top of the disk, such as `/etc/shadow`."""
    found, folders = [], ["/", "/etc"]
    while folders:
        folder = folders.pop()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in (each for each in entries if not each.is_symlink()):
                if not entry.stat().st_mode & stat.S_IROTH:
                    found.append(entry.path)
                elif folder != "/" and entry.is_dir():
                    folders.append(entry.path)
    return found

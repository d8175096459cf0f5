"""The Environment that confines programs with bubblewrap. Start at `Sandbox.spawn`."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from linx._util.ids import short_id
from linx._util.paths import expand_home, within
from linx._util.tasks import readable
from linx.adapters.environment import git, hooks, toolchains
from linx.adapters.environment.explain import DenialExplainer
from linx.adapters.environment.files import NEEDS, ConfinedFiles, ConfinedFolders, FileProcess
from linx.adapters.environment.machine import Machine
from linx.adapters.environment.mounts import (
    Mount,
    MountTable,
    hide_private_folders,
    hide_sockets,
)
from linx.adapters.environment.network import PrivateNetwork
from linx.adapters.environment.protection import ProtectedPaths
from linx.adapters.environment.proxy import SandboxProxy
from linx.adapters.environment.registries import Registries
from linx.adapters.environment.scratch import protection_in, scratch_folder
from linx.adapters.system.children import Child, Children, ProcessRunner
from linx.adapters.system.files import (
    create_settings_if_absent,
    key_of,
    private_folder,
    writing,
)
from linx.domain.config import Homes, SandboxConfig
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.masking import Secrets
from linx.domain.providers import Connection
from linx.domain.sandbox import (
    PROTECTED_NAMES,
    PROTECTED_PROGRAMS,
    Access,
    EnvironmentPolicy,
    SandboxUnavailable,
    split_host,
)
from linx.ports.commands import CommandResult
from linx.ports.environment import HostApprover
from linx.ports.folders import Folders
from linx.ports.text_files import TextFiles

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL"),
)
# Root with no capabilities cannot start an agent's own sandbox, so inside it is this user.
_STAND_IN_FOR_ROOT = 1000
# Says that the sandbox is up, and becomes the program. bubblewrap's own failures are exit 1 too.
_ANNOUNCE = 'echo >"/proc/self/fd/$1"; shift; exec "$@"'
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOW_TO_ENABLE = (
    "This machine forbids user namespaces. On Ubuntu 24.04 or later, give bwrap an AppArmor "
    "profile with the rule `userns,`, or run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Elsewhere run "
    "`sudo sysctl user.max_user_namespaces=15000`, and on older Debian also "
    "`sudo sysctl kernel.unprivileged_userns_clone=1`. A container has to allow them too."
)
_NO_NAMESPACES = re.compile(r"namespace|uid map|RTM_NEW|Operation not permitted", re.I)
# Not on PATH now, perhaps, but as soon as the user activates them.
_USUAL_PROGRAM_FOLDERS = (".venv/bin", "venv/bin")


class Sandbox(Machine):
    """Confines programs to their work folder. `ports.environment.Environment` has the promises.

    `programs` are those of backends and servers, which linx may later run without a sandbox.
    """

    def __init__(
        self,
        policy: EnvironmentPolicy,
        approver: HostApprover,
        config: SandboxConfig,
        *,
        children: Children,
        env: Mapping[str, str],
        homes: Homes,
        secrets: Secrets,
        programs: Collection[str] = (),
    ) -> None:
        super().__init__(policy, children=children, env=env, homes=homes, secrets=secrets)
        self._approver, self._home = approver, os.path.realpath(homes.user)
        self._state_dir = homes.linx.resolve() / "sandbox"
        self._linx_homes = [os.path.realpath(home) for home in (homes.linx, homes.solid)]
        self._programs, self._access = programs, Access()
        self.grant_access(Access(private=toolchains.CACHES))
        self.grant_access(
            Access(read=config.read, write=config.write, hosts=config.hosts, ports=config.ports)
        )
        self._listed = self._access
        self.grant_access(Access(read=policy.read))
        runner = functools.partial(ProcessRunner, children, secrets=secrets)
        self._registries = Registries(env, self._home, self._is_trusted, secrets, runner)
        self.grant_access(self._registries.access)
        self._proxy = SandboxProxy(lambda: self._access, self._registries.is_default, approver)
        self._file_process = FileProcess(self._start_offline, homes.user, self.explain)
        self._closing = contextlib.AsyncExitStack()
        self._last_mounts = MountTable()
        # A sentence for each file that was moved to quarantine.
        self._swept: list[str] = []

    @property
    def workspace(self) -> str:
        return self.policy.project or self.policy.folder

    @property
    def folders(self) -> Folders:
        return ConfinedFolders(self._file_process)

    @property
    def files(self) -> TextFiles:
        return ConfinedFiles(self._file_process)

    # Starting a program.

    async def spawn(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stdin: int | None
    ) -> Child:
        """Start a program inside, and return once the sandbox is known to stand around it."""
        self._refuse_the_home()
        network = await self._open_network()
        proxy = f"http://127.0.0.1:{network.proxy_port}"
        env = self._registries.without_logins(env)
        mounts = self._last_mounts = self._mounts(env, argv[0])
        listening, announcing = os.pipe()
        with open(listening, "rb", buffering=0) as announced:
            try:
                with self._options(mounts, cwd, _with_proxy(env, proxy), "--share-net") as options:
                    bwrap = [self._program("bwrap"), "--args", str(options), "--"]
                    inner = ["/bin/sh", "-c", _ANNOUNCE, "sandbox", str(announcing), *argv]
                    # These two run unconfined, so they get none of the program's variables.
                    child = await self._children.spawn(
                        [*network.nsenter_prefix, *bwrap, *inner],
                        cwd="/",
                        env={},
                        stdin=stdin,
                        pass_fds=(options, announcing),
                        after=self._sweep,
                    )
            finally:
                os.close(announcing)
            try:
                await readable(listening)
                if announced.read(1):
                    return child
                cause = await child.stderr.read() if stdin is not None else b"see above"
            except BaseException:
                await child.close()
                raise
        await child.close()
        raise _unavailable(cause.decode(errors="replace"))

    def _start_offline(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        """Start the process behind the file tools. It needs no network, and no waiting."""
        mounts = self._mounts({"PATH": self._env.get("PATH", "")}, argv[0], NEEDS)
        self._last_mounts = mounts
        with self._options(mounts, "/", {"HOME": str(self._homes.user)}) as options:
            command = [self._program("bwrap"), "--args", str(options), "--", *argv]
            pipe = subprocess.PIPE
            return subprocess.Popen(
                command, env={}, pass_fds=(options,), stdin=pipe, stdout=pipe, stderr=pipe
            )

    @contextlib.contextmanager
    def _options(
        self, mounts: MountTable, cwd: str, env: Mapping[str, str], *more: str
    ) -> Iterator[int]:
        """Yield a descriptor with bubblewrap's options. Anyone can read a command line."""
        user, group = (os.getuid(), os.getgid()) if os.getuid() else (_STAND_IN_FOR_ROOT,) * 2
        words = [*_ISOLATION, *more, "--uid", str(user), "--gid", str(group), *mounts.arguments()]
        for name, value in {**env, "TMPDIR": self._temp_folder}.items():
            words += ["--setenv", name, value]
        words += ["--chdir", cwd]
        if any("\0" in word for word in words):
            raise ValueError("embedded null byte")
        # It has no name. Not `os.memfd_create`, which conda's builds of Python lack.
        with tempfile.TemporaryFile() as file:
            file.write(b"".join(os.fsencode(word) + b"\0" for word in words))
            file.seek(0)
            yield file.fileno()

    def _program(self, name: str) -> str:
        """Find one of the sandbox's own programs, where no confined one can have put it."""
        if sys.platform != "linux":
            raise SandboxUnavailable("The sandbox needs Linux. Leave it off with --no-sandbox.")
        folders = self._env.get("PATH", os.defpath).split(":")
        trusted = [each for each in folders if os.path.isabs(each) and self._is_trusted(each)]
        if found := shutil.which(name, path=":".join(trusted)):
            return found
        package = "bubblewrap" if name == "bwrap" else "util-linux"
        raise SandboxUnavailable(
            f"The sandbox cannot start: {name} is not on PATH. Install the package {package}, "
            f"as with `sudo apt install {package}`, or leave the sandbox off with --no-sandbox."
        )

    # What it sees.

    def grant_access(self, access: Access) -> None:
        def resolve(path: str) -> str:
            return os.path.normpath(os.path.join(self.workspace, expand_home(path, self._home)))

        def absolute(paths: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(map(resolve, paths))

        # No client asks a proxy for loopback, so such a host is a port to forward.
        local = (port for host, port in map(split_host, access.hosts) if host in _LOOPBACK)
        self._access += Access(
            read=absolute(access.read),
            write=absolute(access.write),
            private=absolute(access.private),
            initial_files=tuple((resolve(path), text) for path, text in access.initial_files),
            copied=absolute(access.copied),
            programs=absolute(access.programs),
            protected=absolute(access.protected),
            hosts=access.hosts,
            ports=(*access.ports, *filter(None, local)),
        )

    def _mounts(self, env: Mapping[str, str], program: str, more: Sequence[str] = ()) -> MountTable:
        """Return all that one program sees, in the order in which a later step overrules."""
        access, mounts = self._access, MountTable(self._fixed_mounts)
        for path in sorted({*self._needed_by([program], env, more), *access.read}):
            if self._may_show(path):
                mounts.show(path)
        for path in access.private:
            if mounts.mount_containing(path).source is None or self._can_mount_on(mounts, path):
                mounts.add(Mount(path, self._private_folder_for(path), writable=True))
        for path in sorted(access.write):
            if self._may_show(path):
                mounts.show(path, writable=True)
        self._add_copies(mounts)
        for home in self._linx_homes:
            mounts.hide(home)
        hide_sockets(mounts)
        self._protect(mounts)
        return mounts

    def _needed_by(
        self, programs: Sequence[str], env: Mapping[str, str], more: Sequence[str]
    ) -> list[str]:
        """Return `more`, and what these programs, the granted ones and those on PATH must see."""
        programs = (*programs, *self._access.programs)
        needed = [*toolchains.needed_paths(env, self._home, programs, self._is_trusted), *more]
        needed += toolchains.for_virtual_environments(self.policy.folder)
        # A PATH may name the home or the temp folder itself, and that makes neither a toolchain.
        return [path for path in needed if not within(self._home, path) and path != "/tmp"]

    def _private_folder_for(self, path: str) -> str:
        """Make and return the folder that stands in for `path` in this project's sandboxes.

        It gets the initial files that belong in `path`, unless it has them.
        """
        name = os.path.relpath(path, self._home).replace("/", "%")
        project = key_of(self.policy.project or self.policy.folder)
        folder = private_folder(self._state_dir / "projects" / project / name)
        for wanted, text in self._access.initial_files:
            if os.path.dirname(wanted) == path:
                file = folder / os.path.basename(wanted)
                # Replacing it would take away its read-only mount in the project's other sandboxes.
                with writing(file):
                    create_settings_if_absent(file, text)
        return str(folder)

    def _add_copies(self, mounts: MountTable) -> None:
        """Put copies in place of the user's settings, unless the user has listed the real file."""
        listed = (*self._listed.read, *self._listed.write)
        copies = [Mount(path, copy) for path, copy in self._tool_settings.items()]
        for path in self._access.copied:
            copy = self._scratch / f"copy-{short_id(8)}"
            with writing(copy):
                copy.write_bytes(Path(path).read_bytes() if os.path.isfile(path) else b"{}")
            copies.append(Mount(path, str(copy), writable=True))
        for each in copies:
            if not any(within(each.target, path) for path in listed):
                is_seen = mounts.on_disk(each.target) == each.target
                target = os.path.realpath(each.target) if is_seen else each.target
                mounts.add(attrs.evolve(each, target=target))

    @functools.cached_property
    def _tool_settings(self) -> dict[str, str]:
        """Where the copy of each settings file of the user's package tools and git is kept."""
        copies: dict[str, str] = {}
        for path, text in self._registries.copies(self.workspace).items():
            copy = self._scratch / f"settings-{len(copies)}"
            with writing(copy):
                copy.write_text(text, encoding="utf-8")
            copies[path] = str(copy)
        return copies

    @property
    def _temp_folder(self) -> str:
        # Codex cannot start its own sandbox from a home that lies in TMPDIR.
        return "/var/tmp" if within(self._home, "/tmp") else "/tmp"

    @functools.cached_property
    def _fixed_mounts(self) -> MountTable:
        """The mounts that all its programs have: what is hidden, the temp folder and the work."""
        workspace, folder = self.workspace, os.path.realpath(self.policy.folder)
        self._check_paths()
        mounts, scratch = MountTable(), self._scratch
        with writing(scratch):
            mounts.add(Mount("/tmp", str(private_folder(scratch / "tmp")), writable=True))
            hide_private_folders(mounts, self._homes, self._env)
            if (temp := self._temp_folder) != "/tmp":
                mounts.add(Mount(temp, str(private_folder(scratch / "var-tmp")), writable=True))
            if os.getuid() == 0:
                mounts.add(Mount("/etc/passwd", _with_fake_passwd(scratch, self._home)))
            root = git.repo_root(workspace)
            # A repository of dotfiles must not bring the whole home along.
            if not within(self._home, root):
                copy = os.path.normpath(os.path.join(folder, os.path.relpath(root, workspace)))
                mounts.add(Mount(root, copy))
                if self.policy.project:
                    mounts.add(*git.mounts_for_copy(root, copy, scratch))
                else:
                    mounts.add(*git.mounts_in_place(root, scratch))
            mounts.add(Mount(workspace, folder, writable=not self.policy.read_only))
        return mounts

    def _refuse_the_home(self) -> None:
        own = self._linx_homes
        if within(self._home, self.workspace) or any(within(self.workspace, each) for each in own):
            raise SandboxUnavailable(
                f"The sandbox cannot hide your home while {self.workspace} is the work folder. "
                "Start in a project's folder, or leave the sandbox off with --no-sandbox."
            )

    def _check_paths(self) -> None:
        """Refuse a folder or a listed path that would undo the sandbox, and name a lost one."""
        self._refuse_the_home()
        for path in (*self._listed.read, *self._listed.write):
            if any(within(os.path.realpath(path), each) for each in self._linx_homes):
                raise SandboxUnavailable(
                    f"{path} is in linx's own folders, which the sandbox always hides. "
                    "Take it out of [sandbox] in config.toml."
                )
            if not (os.path.exists(path) or within(path, self.workspace)):
                self._warn(f"{path} is listed under [sandbox] in config.toml, and does not exist.")

    def _protect(self, mounts: MountTable) -> None:
        """Protect the paths that would later run unconfined, but for those listed in `write`."""
        names = (os.path.join(self.workspace, name) for name in PROTECTED_NAMES)
        linx = (sys.prefix, *NEEDS) if not self.policy.project else ()
        paths = [
            *names,
            *self.policy.protected,
            *self._access.protected,
            *linx,
            *self._git_executable_paths,
        ]

        def unlisted(some: list[str]) -> list[str]:
            listed, inner = self._listed.write, self._listed_inside
            return [
                path
                for path in dict.fromkeys(map(os.path.normpath, some))
                if path not in listed and not any(within(path, each) for each in inner)
            ]

        self._protection.apply(mounts, unlisted(paths), unlisted(self._shadowable_programs))

    @property
    def _listed_inside(self) -> list[str]:
        """The paths in `write` that lie below the top of the work folder."""
        return [
            path for path in self._listed.write if within(os.path.dirname(path), self.workspace)
        ]

    @functools.cached_property
    def _git_executable_paths(self) -> list[str]:
        """The user's inner repositories, and the files that any repository takes commands from."""
        root, folder = git.repo_root(self.workspace), os.path.realpath(self.policy.folder)
        paths = list(hooks.named_by_repository(root, self._env)) if git.is_repo(root) else []
        if self.policy.read_only:
            return paths
        listed = [folder + path.removeprefix(self.workspace) for path in self._listed_inside]
        for inner in self._protection.watch_folder(folder, self.workspace, listed):
            paths.append(seen := self.workspace + inner.removeprefix(folder))
            if git.is_repo(top := os.path.dirname(seen)) and top != root:
                paths.append(own := str(git.git_dir(top)))
                if hooks.runnable_parts(own, folder):
                    paths += hooks.named_by_repository(top, self._env)
        return paths

    @functools.cached_property
    def _shadowable_programs(self) -> list[str]:
        """Where on the user's PATH a program could take the place of one that linx or git runs."""
        entries = (*self._env.get("PATH", "").split(":"), *_USUAL_PROGRAM_FOLDERS)
        named = [os.path.join(self.workspace, entry) for entry in entries]
        named = [folder for folder in named if not self._is_trusted(folder)]
        folders = dict.fromkeys([*named, *map(os.path.realpath, named)])
        # An environment that is made anew needs its interpreters.
        others = [p for p in self._programs if not re.fullmatch(r"python[\d.]*|node|npx|uvx?", p)]
        programs = (expand_home(each, self._home) for each in others)
        return [
            os.path.join(folder, name)
            for name in (*PROTECTED_PROGRAMS, *programs)
            for folder in ([self.workspace] if "/" in name else folders)
        ]

    def _is_trusted(self, path: str) -> bool:
        """Return whether no confined program can have written this path, or a link on the way."""
        writable = (self.workspace, self.policy.folder, *self._access.write)
        forms = (os.path.normpath(path), os.path.realpath(path))
        return not any(within(form, each) for form in forms for each in writable)

    def _may_show(self, path: str) -> bool:
        """Return whether a path may be mounted: it exists, and is neither work nor linx's own.

        Nor may it lie in a writable folder, where a program could have swapped it for a link.
        """
        forms = (os.path.normpath(path), os.path.realpath(path))
        if any(forms[0] != each and within(forms[0], each) for each in self._access.write):
            return False
        never = (self.workspace, *self._linx_homes)
        return os.path.exists(path) and not any(within(f, each) for f in forms for each in never)

    def _can_mount_on(self, mounts: MountTable, path: str) -> bool:
        on_disk = mounts.on_disk(path)
        return (
            on_disk is not None and os.path.isdir(on_disk) and os.path.realpath(on_disk) == on_disk
        )

    def inherited_env(self, env: Mapping[str, str], keep: Collection[str] = ()) -> dict[str, str]:
        kept = {name: env[name] for name in keep if name in env}
        return self._secrets.without_secrets(env, confined=True) | kept

    # What it reaches.

    @functools.cached_property
    def _network(self) -> PrivateNetwork:
        programs = self._program("bwrap"), self._program("nsenter")
        network = PrivateNetwork(*programs, self._children, self._proxy.serve)
        self._closing.push_async_callback(self._proxy.close)
        self._closing.push_async_callback(network.close)
        return network

    async def _open_network(self) -> PrivateNetwork:
        try:
            await self._network.open(self._access.ports)
        except OSError as error:
            raise _unavailable(str(error)) from error
        return self._network

    async def proxied_connection(self, connection: Connection) -> Connection:
        return await self._proxy.gateway.proxied_connection(
            connection, (await self._open_network()).proxy_port
        )

    def ignore_hosts(self, is_ignored_host: Callable[[str], bool]) -> None:
        self._proxy.is_ignored_host = is_ignored_host

    # Saying what was blocked.

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        timeout: float,
        output_limit: int,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[str], None] | None = None,
    ) -> CommandResult:
        earlier, swept = self._proxy.refusals.copy(), len(self._swept)
        result = await super().run(
            argv, cwd=cwd, timeout=timeout, output_limit=output_limit, env=env, on_output=on_output
        )
        sentences = self._swept[swept:][:3]
        if result.exit_code != 0:
            sentences += list(self._proxy.refusals - earlier)[:3]
            sentences += self.explain(f"{result.stdout}\n{result.stderr}")
        lines = [result.stderr.rstrip("\n"), *(f"linx: {each}" for each in sentences), ""]
        return attrs.evolve(result, stderr="\n".join(lines).lstrip("\n")) if sentences else result

    def explain(self, output: str) -> Sequence[str]:
        return DenialExplainer(
            mounts=self._last_mounts,
            policy=self.policy,
            workspace=self.workspace,
            own=self._linx_homes,
            ports=self._access.ports,
        ).explain(output)

    # Opening and closing.

    async def start(self) -> None:
        result = await self.run(
            ["/bin/sh", "-c", ":"], cwd=self.workspace, timeout=60, output_limit=1000
        )
        if result.exit_code != 0:
            raise _unavailable(result.stderr or "it gave no answer")

    @functools.cached_property
    def _scratch(self) -> Path:
        return self._closing.enter_context(scratch_folder(self._state_dir, self._warn))

    @functools.cached_property
    def _protection(self) -> ProtectedPaths:
        return protection_in(self._scratch)

    def _sweep(self) -> None:
        for sentence in self._protection.sweep():
            self._swept.append(sentence)
            self._warn(sentence)

    def _warn(self, sentence: str) -> None:
        self._approver.emit(SessionNote(sentence, NoteLevel.WARNING))

    async def close(self) -> None:
        self._file_process.close()
        await self._closing.aclose()


def _unavailable(cause: str) -> SandboxUnavailable:
    cause = " ".join(cause.split()).rstrip(".")
    remedy = _HOW_TO_ENABLE if _NO_NAMESPACES.search(cause) else "Run `linx doctor`."
    return SandboxUnavailable(f"The sandbox cannot start: {cause}. {remedy}")


def _with_proxy(env: Mapping[str, str], proxy: str) -> dict[str, str]:
    """Return the variables with linx's proxy in place of any other. Loopback stays inside."""
    others = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    own = dict.fromkeys(("http_proxy", "https_proxy"), proxy) | {"no_proxy": ",".join(_LOOPBACK)}
    return others | own | {name.upper(): value for name, value in own.items()}


def _with_fake_passwd(scratch: Path, home: str) -> str:
    """Write a copy of `/etc/passwd` that knows the user who stands in for root."""
    number = str(_STAND_IN_FOR_ROOT)
    users = Path("/etc/passwd").read_text(errors="replace").splitlines()
    others = [line for line in users if line.split(":")[2:3] != [number]]
    (scratch / "passwd").write_text(
        "\n".join([*others, f"linx:x:{number}:{number}::{home}:/bin/bash\n"])
    )
    return str(scratch / "passwd")

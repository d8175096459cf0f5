"""Tells a sandbox what one agent needs: its state, its sign-in, its hosts and its MCP servers."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import attrs

from linx._util.paths import expand_home
from linx.adapters.acp.programs import Programs, read_settings
from linx.adapters.system.files import create_settings_if_absent, files_named_by, writing
from linx.domain.config import McpServer
from linx.domain.sandbox import Access, host_entry
from linx.ports.agent import AgentOptions
from linx.ports.environment import Environment
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.backends.backend import Backend, LaunchOptions
from linx.protocols.backends.needs import SandboxNeeds

_URL = re.compile(r"https?://[^\s\"',]+")
_ADDRESS_VARIABLE = re.compile(r"(URL|BASE|ENDPOINT|HOST)$")
_CODE_OR_SETTINGS = re.compile(
    r"\.(sh|bash|zsh|py|[cm]?js|ts|md|toml|git)$|^(scripts|node_modules)$"
)


class SandboxAccessBuilder:
    """Turns a backend's `SandboxNeeds` and the user's settings into `Access`, for one Session."""

    def __init__(
        self, backend: Backend, options: AgentOptions, programs: Programs, environment: Environment
    ) -> None:
        self._name, self._kind = backend.name, _built_in_kind(backend) or backend
        self._programs, self._environment = programs, environment
        # What the user set for this very backend. None of it is withheld.
        self._configured = {**backend.env, **options.env}
        self._home = os.path.realpath(programs.env.get("HOME") or Path.home())
        # A sandbox takes nothing back, so this lasts if a key is connected later.
        self._has_users_state = False

    def grant_access(self, command: Sequence[str], options: LaunchOptions) -> LaunchOptions:
        """Grant what this start needs, and return its options as they hold in the sandbox."""
        signs_in = options.connection is None
        self._has_users_state |= signs_in
        read = self._read if self._has_users_state else lambda path: ""
        needs = self._kind.needs(attrs.evolve(options, read_file=read))
        servers = [*options.mcp_servers.values()]
        env = self._environment.inherited_env(
            options.env, keep=[*self._configured, *(needs.keys if signs_in else ())]
        )
        if self._has_users_state:
            access = self._users_state(needs)
            servers += needs.servers
        else:
            access = self._own_state(needs)
            env |= {name: self._absolute(path) for name, path in needs.env_with_key.items()}
            options = attrs.evolve(options, read_file=lambda path: self._read_outside(access, path))
        if signs_in:
            addresses = (
                v for name, v in self._configured.items() if _ADDRESS_VARIABLE.search(name)
            )
            access += _hosts([*needs.urls, *_URL.findall(" ".join([*command, *addresses]))])
        access += self._for_command([*command, options.executable or ""], env)
        for server in servers:
            access += self._for_server(server, env)
        self._environment.grant_access(access + self._startup_files(needs, access.private))
        return attrs.evolve(options, env=env, confined=True, confined_root=os.getuid() == 0)

    def startup_lock(self, *, signs_in: bool) -> contextlib.AbstractAsyncContextManager[object]:
        """Return the lock that keeps this backend's starts apart, if it needs one."""
        if signs_in and self._kind.serialize_startup:
            return self._programs.starting[self._kind.name]
        return contextlib.nullcontext()

    def ignore_startup_hosts(self, running_calls: Callable[[], Sequence[str]]) -> None:
        """Have the agent's own connections refused in silence, unless one may be a tool call's."""

        def is_its_own(host: str) -> bool:
            if any(fnmatchcase(host, each) for each in self._kind.telemetry_hosts):
                return not any(host in call for call in running_calls())
            is_known = any(fnmatchcase(host, each) for each in self._kind.startup_hosts)
            return is_known and not running_calls()

        self._environment.ignore_hosts(is_its_own)

    def advice(self, output: str) -> list[str]:
        """Return what to tell the user of an agent that failed with this output."""
        sentences = list(self._environment.explain(output.replace(" | ", "\n")))
        if self._kind.name not in BUILT_IN_BACKENDS:
            sentences.append(
                f"In the sandbox {self._name} has only its program and the files that its command "
                "names. In config.toml, list its other files under `read`, its state folder under "
                "`write` and its model's host under `hosts`, all in [sandbox], and put its key in "
                f"`env` under [backends.{self._name}]."
            )
        return sentences

    # Its state.

    def _own_state(self, needs: SandboxNeeds) -> Access:
        """Return folders of linx's own, in which one agent cannot leave settings for the next."""
        folders = [self._absolute(each) for each in (needs.state, needs.config) if each]
        files = [name for name in needs.settings if not name.endswith("/")]
        texts = needs.settings_with_key.items()
        return Access(
            private=tuple(folders),
            initial_files=tuple((f"{folders[0]}/{name}", text) for name, text in texts),
            protected=tuple(f"{folders[0]}/{name}" for name in files),
        )

    def _users_state(self, needs: SandboxNeeds) -> Access:
        """Return the user's real state folder, with all that would run unconfined read-only."""
        access = Access(read=tuple(self._absolute(path) for path in needs.read if path))
        if needs.config:
            config = self._absolute(needs.config)
            access += Access(read=(config,)) if os.path.isdir(config) else Access(private=(config,))
        if needs.state is None:
            return access
        named = self._absolute(needs.state)
        state = os.path.realpath(named)
        with writing(Path(named)):
            os.makedirs(state, mode=0o700, exist_ok=True)
            for name in (*needs.settings, *needs.caches):
                _make_if_absent(f"{state}/{name}")
            scripts = _scripts_in(state, needs)
        copied = []
        for path in map(self._absolute, needs.copied):
            if os.path.dirname(path) == named:
                _make_if_absent(path)
                path = self._real(path)
            copied.append(path)
        settings, others, caches = (
            [f"{state}/{name.rstrip('/')}" for name in names]
            for names in (needs.settings, (*needs.overrides, *scripts), needs.caches)
        )
        return access + Access(
            write=(named,),
            # Settings are often links into a repository of dotfiles.
            read=tuple(real for path in settings if (real := self._real(path)) != path),
            private=tuple(map(self._real, caches)),
            copied=tuple(copied),
            protected=(*settings, *others, *filter(os.path.islink, caches)),
        )

    def _startup_files(self, needs: SandboxNeeds, private: Sequence[str]) -> Access:
        """Write for the agent what it cannot write itself, as the folder is read-only inside."""
        made = []
        for name, text in needs.startup_files.items():
            is_work = name[0] not in "/~"
            path = f"{self._environment.policy.folder}/{name}" if is_work else self._absolute(name)
            folder = os.path.dirname(path)
            # A link in the work folder could lead anywhere.
            may_write = os.access(folder, os.W_OK) and not (is_work and os.path.islink(folder))
            if may_write and os.path.isdir(folder) and folder not in private:
                with writing(Path(path)):
                    _make_if_absent(path, text)
                made += [] if is_work else [path]
        return Access(read=tuple(made))

    def _absolute(self, path: str) -> str:
        path = expand_home(path, self._home)
        return os.path.normpath(os.path.join(self._environment.workspace, path))

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        return self._programs.real_paths.setdefault(path, os.path.realpath(path))

    def _read(self, path: str) -> str:
        """Read the user's settings. They open hosts and files, so a worker's own never count."""
        real, policy = Path(self._real(self._absolute(path))), self._environment.policy
        is_work = any(map(real.is_relative_to, (self._environment.workspace, policy.folder)))
        return "" if is_work or real.is_symlink() else read_settings(str(real))

    def _read_outside(self, access: Access, path: str) -> str:
        """Read a file of settings, unless a folder of linx's own is in its place."""
        path = self._absolute(path)
        folder = Path(path).parent.resolve()
        is_hidden = any(folder.is_relative_to(Path(each).resolve()) for each in access.private)
        return "" if is_hidden else read_settings(path)

    # What it starts.

    def _for_server(self, server: McpServer, env: Mapping[str, str]) -> Access:
        return _hosts([server.url or ""]) + self._for_command(server.command, {**env, **server.env})

    def _for_command(self, words: Sequence[str], env: Mapping[str, str]) -> Access:
        """Return a command's program and the files that it names."""
        program = self._programs.launcher.find(words[0], env) if words else None
        return Access(programs=files_named_by([program or "", *words], self._home))


def _built_in_kind(backend: Backend) -> Backend | None:
    """Return the built-in backend whose program a configured one starts, even by way of `npx`."""
    if backend.name in BUILT_IN_BACKENDS:
        return backend
    names = {os.path.basename(word).partition("@")[0] for word in backend.commands[0]}
    for known in BUILT_IN_BACKENDS.values():
        package = os.path.basename(known.install or "")
        if names & {package, *(command[0] for command in known.commands)}:
            return known
    return None


def _hosts(urls: Iterable[str]) -> Access:
    return Access(hosts=tuple(filter(None, map(host_entry, urls))))


def _make_if_absent(path: str, text: str = "") -> None:
    """Make a folder, or a file of settings. Only what exists can be read-only."""
    if path.endswith("/"):
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
    else:
        create_settings_if_absent(path, text)


def _scripts_in(state: str, needs: SandboxNeeds) -> list[str]:
    """List what the user keeps in the state folder to be run, such as a hook's script."""
    folder, names = os.path.basename(needs.state or ""), []
    for path in Path(state).iterdir():
        # No link counts, as a confined agent can make one.
        if path.is_symlink() or f"{path.name}/" in needs.caches:
            continue
        is_named = re.search(
            re.escape(f"/{folder}/{path.name}") + r"(?![\w.-])", needs.settings_text
        )
        is_program = path.is_file() and os.access(path, os.X_OK)
        if is_named or is_program or _CODE_OR_SETTINGS.search(path.name):
            names.append(path.name)
    return names

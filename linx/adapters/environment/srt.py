"""The sandbox on macOS, by way of `srt` (@anthropic-ai/sandbox-runtime). It is untested there.

The policy and the proxy are those of `Sandbox`. But srt only allows and denies paths, and mounts
nothing. So a worker's copy stays at its own path, and HOME is a folder of links: to what is shown
of the real home, and to linx's own folders and copies.
"""

import asyncio
import functools
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from linx._util.paths import within
from linx._util.tasks import cancel_and_wait
from linx.adapters.environment import git
from linx.adapters.environment.files import NEEDS
from linx.adapters.environment.sandbox import Sandbox
from linx.adapters.system.children import Child
from linx.adapters.system.files import create_settings_if_absent, private_folder, writing
from linx.domain.events import NoteLevel, SessionNote
from linx.domain.providers import Connection
from linx.domain.sandbox import PROTECTED_NAMES, Access, SandboxUnavailable

_HIDDEN = ("/Users", "/Volumes", "/home", "/root", "/tmp", "/var/tmp", "/var/folders")
_UNTESTED = (
    "On macOS the sandbox is srt's, and untested. Programs in it cannot serve on loopback, and "
    "reach a listed port only over HTTP. They can read a token in .git/config, and with an agent's "
    "own sign-in they can change that agent's caches."
)
_NO_REAL_PATH = (
    "srt cannot show a worker's copy at the project's path. It stays at its own, so an editable "
    "install or a virtual environment's scripts fail there. Name a set-up command that makes them."
)


@attrs.frozen
class _SrtCommand:
    """One command line of srt. Inside, `script` makes `marker` before it runs the program."""

    argv: list[str]
    script: Path
    marker: Path


class SrtSandbox(Sandbox):
    """Confines programs with srt. `ports.environment.Environment` has the promises."""

    @property
    def workspace(self) -> str:
        return self.policy.folder

    async def start(self) -> None:
        await super().start()
        for sentence in (_UNTESTED, *([_NO_REAL_PATH] if self.policy.project else [])):
            self._approver.emit(SessionNote(sentence, NoteLevel.WARNING))

    async def spawn(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stdin: int | None
    ) -> Child:
        env = self._registries.without_logins(env)
        start = self._prepare(argv, cwd, env, {"httpProxyPort": self._proxy_port})
        child = await self._children.spawn(
            start.argv, cwd=str(start.script.parent), env=self._outer_env, stdin=stdin
        )
        try:
            # srt passes on no descriptor, and its own failures are exit 1 like a program's.
            while child.exit_code is None and not os.path.lexists(start.marker):
                await asyncio.sleep(0.01)
            if os.path.lexists(start.marker):
                return child
            cause = await child.stderr.read() if stdin is not None else b"see above"
            said = " ".join(cause.decode(errors="replace").split())
            raise SandboxUnavailable(f"The sandbox cannot start: srt failed: {said}")
        except BaseException:
            await child.close()
            raise
        finally:
            # It has the program's variables, which may hold a key.
            start.script.unlink()

    def _start_offline(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        env = {"HOME": self._home, "PATH": self._env.get("PATH", "")}
        start, pipe = self._prepare(argv, "/", env, {}, NEEDS), subprocess.PIPE
        place, env = start.script.parent, self._outer_env
        return subprocess.Popen(
            start.argv, cwd=place, env=env, stdin=pipe, stdout=pipe, stderr=pipe
        )

    async def proxied_connection(self, connection: Connection) -> Connection:
        return await self._proxy.gateway.proxied_connection(connection, self._proxy_port)

    def explain(self, output: str) -> Sequence[str]:
        if not re.search(r"(?i)operation not permitted|\bEPERM\b|read-only file system", output):
            return ()
        return [
            "The sandbox may have blocked this. To allow a path, the user adds it to `read` or "
            "`write` under [sandbox] in config.toml."
        ]

    @functools.cached_property
    def _outer_env(self) -> dict[str, str]:
        """The variables of srt itself. It runs unconfined, so it gets none of the program's."""
        folders = filter(os.path.isabs, self._env.get("PATH", os.defpath).split(":"))
        # Its sockets go there, so the path must be short.
        temp = self._closing.enter_context(tempfile.TemporaryDirectory(prefix="linx-", dir="/tmp"))
        path = ":".join(filter(self._is_trusted, folders))
        return {"PATH": path, "HOME": self._home, "TMPDIR": temp}

    @functools.cached_property
    def _proxy_port(self) -> int:
        """The port of linx's proxy. With no private network, it is on the machine's loopback."""
        listener = self._closing.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setblocking(False)
        tasks: set[asyncio.Task[None]] = set()

        async def serve(client: socket.socket) -> None:
            with client:
                await self._proxy.serve(client, None)

        async def accept() -> None:
            while True:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                tasks.add(task := asyncio.create_task(serve(client)))
                task.add_done_callback(tasks.discard)

        tasks.add(asyncio.create_task(accept()))
        self._closing.push_async_callback(self._proxy.close)
        self._closing.push_async_callback(lambda: cancel_and_wait(list(tasks)))
        port: int = listener.getsockname()[1]
        # A client may send its requests for the gateway through the proxy.
        self.grant_access(Access(ports=(port,)))
        return port

    def _prepare(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        network: Mapping[str, int],
        more: Sequence[str] = (),
    ) -> _SrtCommand:
        """Write srt's settings, the home of links, and the script that becomes the program."""
        if not (srt := shutil.which("srt", path=self._outer_env["PATH"])):
            raise SandboxUnavailable(
                "On macOS the sandbox needs srt, and is untested. Install it with `npm install -g "
                "@anthropic-ai/sandbox-runtime`, or leave the sandbox off with --no-sandbox."
            )
        self._check_paths()
        needed = self._needed_by([argv[0], srt], env, more)
        shown = [*filter(self._may_show, {*needed, *self._access.read, *self._access.write})]
        with writing(self._scratch):
            place = Path(tempfile.mkdtemp(dir=self._scratch))
            temp, replaced = private_folder(self._scratch / "tmp"), self._replacements(place, shown)
            home = self._home_of_links(place / "home", {path: path for path in shown} | replaced)
            files = self._filesystem(
                [*shown, str(place), self._outer_env["TMPDIR"]], replaced, str(temp)
            )
            settings = {"network": {"allowedDomains": [], "deniedDomains": [], **network}}
            (place / "settings.json").write_text(json.dumps(settings | {"filesystem": files}))

            def moved(value: str) -> str:
                leads_there = within(value, self._home) and any(within(p, value) for p in replaced)
                return replaced.get(
                    value, value.replace(self._home, home, 1) if leads_there else value
                )

            own = {name: moved(value) for name, value in env.items() if name.isidentifier()}
            own = {name: value for name, value in own.items() if name[-6:].lower() != "_proxy"}
            own |= {"HOME": home, "TMPDIR": str(temp), "NO_PROXY": "", "no_proxy": ""}
            script, marker = place / "start", temp / f".{place.name}"
            lines = [f"export {name}={shlex.quote(value)}" for name, value in own.items()]
            ready = f"cd {shlex.quote(cwd)} && : >{shlex.quote(str(marker))}"
            lines.append(f"{ready} && exec {shlex.join(argv)}\n")
            script.write_bytes(os.fsencode("\n".join(lines)))
        command = [srt, "--settings", str(place / "settings.json"), "/bin/sh", str(script)]
        return _SrtCommand(command, script, marker)

    def _replacements(self, place: Path, shown: Sequence[str]) -> dict[str, str]:
        """Return what stands in for each private folder and each copied file, by its path."""
        replaced = dict(self._tool_settings)
        for path in self._access.private:
            replaced[path] = self._private_folder_for(path)
        for number, path in enumerate(self._access.copied):
            copy = place / f"copy-{number}"
            copy.write_bytes(Path(path).read_bytes() if os.path.isfile(path) else b"{}")
            replaced[path] = str(copy)
        return {
            path: other
            for path, other in replaced.items()
            if not any(within(path, s) for s in shown)
        }

    def _home_of_links(self, home: Path, targets: Mapping[str, str]) -> str:
        home.mkdir()
        for path in _outermost([each for each in targets if within(each, self._home)]):
            link = home / os.path.relpath(path, self._home)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(targets[path])
        return str(home)

    def _filesystem(
        self, shown: Sequence[str], replaced: Mapping[str, str], temp: str
    ) -> dict[str, list[str]]:
        """Return srt's four lists of paths. A read is allowed over a denial, and a write is not."""
        access, work, project = self._access, self.workspace, self.policy.project
        roots = [git.repo_root(each) for each in (work, project) if each]
        history = [m.target for root in roots for m in git.mounts_in_place(root, self._scratch)]
        own = [replaced[path] for path in (*access.private, *access.copied) if path in replaced]
        writable = [temp, *own, *access.write, *([] if self.policy.read_only else [work])]
        top = work if within(self._home, roots[0]) else roots[0]
        readable = [top, *history, *shown, *replaced.values(), *writable]
        for path in readable:
            if re.search(r"[*?\[]", path) or any(within(each, path) for each in self._linx_homes):
                raise SandboxUnavailable(
                    f"srt cannot show {path}: it takes * ? and [ for patterns, and can hide "
                    "nothing inside what it shows. Use another folder, or --no-sandbox."
                )
        protected = (
            [f"{work}/{name}" for name in PROTECTED_NAMES] + self._git_executable_paths + history
        )
        protected += [*self.policy.protected, *access.copied, sys.prefix, *NEEDS]
        for path in access.protected:
            folder, name = os.path.split(path)
            protected.append(path := f"{replaced.get(folder, folder)}/{name}")
            if folder in replaced:
                # srt may put something unreadable in the place of an absent file.
                create_settings_if_absent(path)
        protected += [
            path for path in self._shadowable_programs if os.path.isdir(os.path.dirname(path))
        ]
        # On macOS a link must be readable to be followed. Elsewhere srt cannot mount on one.
        links = readable if sys.platform == "darwin" else []
        hidden = filter(
            os.path.isdir, (*_HIDDEN, self._home, *self._linx_homes, project or self._home)
        )
        return {
            "denyRead": sorted(set(map(os.path.realpath, hidden))),
            "allowRead": _outermost([*map(os.path.realpath, readable), *links]),
            "allowWrite": sorted(set(map(os.path.realpath, writable))),
            "denyWrite": [
                *sorted(set(protected) - set(self._listed.write)),
                # Nothing sweeps a repository that a program makes, as it does under bubblewrap.
                *(f"{work}/**/.git/{name}" for name in ("config", "hooks/**")),
            ],
        }


def _outermost(paths: Sequence[str]) -> list[str]:
    """Return the paths that lie in none of the others."""
    known = set(paths)
    return sorted(path for path in known if known.isdisjoint(map(str, Path(path).parents)))

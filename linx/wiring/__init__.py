"""The one place that chooses adapters. Each part is made, and imported, when first used."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import attrs

from linx._util.subscribers import Subscribers
from linx._util.timestamps import file_stamp
from linx.adapters.system.attachments import read_attachment
from linx.adapters.system.clock import SystemClock
from linx.adapters.system.config import find_homes, load_config
from linx.adapters.system.files import private_folder, write_atomically
from linx.adapters.system.log import FileLog
from linx.domain.config import Config
from linx.domain.errors import StorageError
from linx.domain.masking import Secrets
from linx.ports.clock import Clock

if TYPE_CHECKING:
    from linx.ports.commands import CommandRunner
    from linx.ports.identity import Identity
    from linx.ports.inspector import Inspector
    from linx.ports.model import ModelRuntime
    from linx.ports.pod import LocalStore, Pod
    from linx.ports.session import SessionOptions
    from linx.services.account import Account
    from linx.services.acp.backends import Backends
    from linx.services.approval.approvals import Approvals
    from linx.services.loop.loop import Loop
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.session.session import Session
    from linx.services.session.sessions import Sessions
    from linx.services.symphony.symphony import Symphony


@attrs.frozen(kw_only=True)
class Given:
    """What a caller of `linx.open()` chose in place of the defaults."""

    home: str | PathLike[str] | None = None
    env: Mapping[str, str] | None = None
    store: "LocalStore | None" = None
    pod: "Pod | None" = None
    identity: "Identity | None" = None
    runtime: "ModelRuntime | None" = None
    clock: Clock | None = None


class Wiring:
    def __init__(self, given: Given) -> None:
        self.given = given
        self.env: Mapping[str, str] = dict(os.environ if given.env is None else given.env)
        self.homes = find_homes(self.env, given.home)
        self.clock = given.clock or SystemClock()
        self.secrets = Secrets()
        self.secrets.add_from(self.env)
        self.log = FileLog(self.homes.linx / "logs", self.secrets, self.clock)
        self.notices: Subscribers[str] = Subscribers()
        self.interrupts: Subscribers[None] = Subscribers()
        self._closing = contextlib.AsyncExitStack()

    def notice(self, text: str) -> None:
        """Warn the person. With nobody listening, the warning goes to the log."""
        if self.notices:
            self.notices.send(self.secrets.mask(text))
        else:
            self.log.write("notice", text=text)

    read_attachment = staticmethod(read_attachment)

    async def keep_unsent(self, text: str) -> str:
        # A broken store may be the very reason that the text was not sent.
        with contextlib.suppress(StorageError):
            await self.sessions.learn_keys()
        folder = private_folder(self.homes.linx / "unsent")
        path = folder / f"{file_stamp(self.clock.now())}_{os.getpid()}.txt"
        write_atomically(path, self.secrets.mask(text))
        return str(path)

    def on_close(self, step: Callable[[], Awaitable[object]]) -> None:
        """The steps run last first, each even if the one before it failed."""
        self._closing.push_async_callback(step)

    async def close(self) -> None:
        # Sessions end first, as they still use parts that were made after they were.
        if "sessions" in vars(self):
            self.on_close(self.sessions.close)
        # Before even those, or a run would take its closed Sessions for finished work.
        if "loop" in vars(self):
            self.on_close(self.loop.close)
        await self._closing.aclose()

    @cached_property
    def config(self) -> Config:
        config = load_config(self.homes.linx / "config.toml")
        for backend in config.backends.values():
            self.secrets.add_from(backend.env)
        for server in config.mcp_servers.values():
            self.secrets.add_from(server.env)
            self.secrets.add_from_headers(server.headers)
        return config

    @cached_property
    def store(self) -> "LocalStore":
        from linx.adapters.masked import MaskedStore

        store = self.given.store
        if store is None:
            from linx.adapters.sqlite.store import SqliteStore

            store = sqlite = SqliteStore(self.homes.linx / "pod.sqlite", self.notice)
            self.on_close(sqlite.close)
            self.interrupts.add(lambda _: sqlite.stop_waiting())
        return MaskedStore(store, self.secrets)

    @cached_property
    def account(self) -> "Account":
        from linx.wiring.solid import account

        made = account(self)
        self.on_close(made.close)
        return made

    @cached_property
    def providers(self) -> "Providers":
        from linx.wiring.models import providers

        return providers(self)

    @cached_property
    def models(self) -> "Models":
        from linx.wiring.models import models

        return models(self)

    @cached_property
    def runner(self) -> "CommandRunner":
        from linx.wiring.backends import runner

        return runner(self)

    @cached_property
    def backends(self) -> "Backends":
        from linx.wiring.backends import backends

        return backends(self)

    @cached_property
    def inspector(self) -> "Inspector":
        from linx.adapters.inspector import ShellInspector

        return ShellInspector(self.homes)

    @cached_property
    def approvals(self) -> "Approvals":
        from linx.services.approval.approvals import Approvals
        from linx.services.sync.arbiter import RequestArbiter

        arbiter = RequestArbiter(self.store, self.account.connection)
        return Approvals(self.store, arbiter, self.clock, catch_up=self.account.fetch_grants)

    @cached_property
    def sessions(self) -> "Sessions":
        from linx.wiring.sessions import sessions

        return sessions(self)

    def symphony(self, session: "Session", options: "SessionOptions") -> "Symphony":
        from linx.wiring.symphony import symphony

        return symphony(self, session, options)

    @cached_property
    def loop(self) -> "Loop":
        from linx.wiring.loop import loop

        return loop(self)

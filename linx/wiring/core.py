"""Builds what everything else rests on: the machine, the store, the login, models and backends."""

import contextlib
import functools
import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import attrs

from linx import __version__
from linx._util.subscribers import Subscribers
from linx._util.timestamps import file_stamp
from linx.adapters.system.clock import SystemClock
from linx.adapters.system.config import find_homes, load_config, save_sandbox_choice
from linx.adapters.system.files import private_folder, write_atomically
from linx.adapters.system.log import FileLog
from linx.domain.config import Config
from linx.domain.errors import BadInput
from linx.domain.login import Login
from linx.domain.masking import Secrets
from linx.domain.usage import Usage
from linx.ports.clock import Clock
from linx.ports.identity import Identity
from linx.ports.remote import Archive, RemotePod
from linx.services.account import Account

if TYPE_CHECKING:
    from linx.adapters.helloloop.settings import JsonSettings
    from linx.adapters.masked import MaskedStore
    from linx.adapters.sqlite.store import SqliteStore
    from linx.adapters.system.children import Children
    from linx.domain.diagnosis import Diagnosis
    from linx.domain.providers import Connection
    from linx.domain.sandbox import EnvironmentPolicy
    from linx.ports.cluster import JobServer
    from linx.ports.commands import CommandRunner
    from linx.ports.environment import Environment, HostApprover
    from linx.ports.model import ModelRuntime
    from linx.ports.pod import LocalStore, Pod
    from linx.presentation.wording import Language
    from linx.services.backends import Backends
    from linx.services.delivery.alerts import Alerts
    from linx.services.doctor import Doctor
    from linx.services.forges import Forges
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.sandbox import SandboxSetup

# Owns what is written to a Pod that was given to `linx.open()` with no identity.
_GIVEN_POD = Login(web_id="urn:linx:given-pod", issuer="urn:linx:given-pod", has_runtime=False)


@attrs.frozen(kw_only=True)
class Overrides:
    """What a caller of `linx.open()` chose in place of the defaults."""

    home: str | PathLike[str] | None = None
    env: Mapping[str, str] | None = None
    store: "LocalStore | None" = None
    pod: "Pod | None" = None
    identity: Identity | None = None
    runtime: "ModelRuntime | None" = None
    clock: Clock | None = None
    # Stands in for the Temporal server of every cluster. Only `open_app` takes it.
    job_server: "JobServer | None" = None


class CoreWiring:
    """The parts that need no Session. It closes those that it made."""

    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self.env: Mapping[str, str] = dict(os.environ if overrides.env is None else overrides.env)
        self.homes = find_homes(self.env, overrides.home)
        self.clock = overrides.clock or SystemClock()
        self.job_server = overrides.job_server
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

    def save_unsent(self, text: str) -> str:
        """Write text to a new file in `unsent/`, with secrets masked, and return its path."""
        folder = private_folder(self.homes.linx / "unsent")
        path = folder / f"{file_stamp(self.clock.now())}_{os.getpid()}.txt"
        write_atomically(path, self.secrets.mask(text))
        return str(path)

    def on_close(self, step: Callable[[], Awaitable[object]]) -> None:
        """Add a step to `close`. The steps run last first, each even if one before it failed."""
        self._closing.push_async_callback(step)

    async def close(self) -> None:
        await self._closing.aclose()

    @cached_property
    def config(self) -> Config:
        config = load_config(self.homes.linx / "config.toml")
        self.secrets.let_through(config.pass_env)
        for backend in config.backends.values():
            self.secrets.add_from(backend.env)
        for server in config.mcp_servers.values():
            self.secrets.add_from(server.env)
            self.secrets.add_from_headers(server.headers)
        for cluster in config.clusters.values():
            # With it, an agent could run commands on every worker.
            self.secrets.keep_from_agents(self.env.get(cluster.api_key_env, "").strip())
            self.secrets.add_from({"URL": cluster.git})
        if config.notify.urls:
            from linx.domain.notify import secrets_in

            for url in config.notify.urls:
                for secret in secrets_in(url):
                    self.secrets.add(secret, withhold=secret == url)
        return config

    @cached_property
    def children(self) -> "Children":
        from linx.adapters.system.children import Children

        children = Children(self.homes.linx / "run")
        self.on_close(children.close)
        return children

    @cached_property
    def runner(self) -> "CommandRunner":
        from linx.adapters.system.children import ProcessRunner

        return ProcessRunner(self.children, self.env, self.secrets)

    def clear_up_sandboxes(self) -> None:
        """Move away what the agents of a killed linx left, before anything here could run it."""
        kept = self.homes.linx / "sandbox"
        if any(kept.glob("open/*")):
            from linx.adapters.environment.scratch import clear_abandoned

            clear_abandoned(kept, self.notice)

    def environment(self, policy: "EnvironmentPolicy", approver: "HostApprover") -> "Environment":
        """Open the sandbox if the policy asks for it, and otherwise the plain machine."""
        self.clear_up_sandboxes()
        if not policy.sandbox:
            from linx.adapters.environment.machine import Machine

            return Machine(
                policy, children=self.children, env=self.env, homes=self.homes, secrets=self.secrets
            )
        from linx.adapters.environment.sandbox import Sandbox
        from linx.protocols.backends import BUILT_IN_BACKENDS

        commands = [
            *(command for backend in BUILT_IN_BACKENDS.values() for command in backend.commands),
            *(backend.command for backend in self.config.backends.values()),
            *(server.command for server in self.config.mcp_servers.values()),
        ]
        kind = Sandbox
        if sys.platform == "darwin":
            from linx.adapters.environment.srt import SrtSandbox

            kind = SrtSandbox
        return kind(
            policy,
            approver,
            self.config.sandbox,
            children=self.children,
            env=self.env,
            homes=self.homes,
            secrets=self.secrets,
            programs=[command[0] for command in commands if command],
        )

    @cached_property
    def sandbox(self) -> "SandboxSetup":
        import tempfile

        from linx.services.sandbox import SandboxSetup

        def remember(enabled: bool) -> None:
            save_sandbox_choice(private_folder(self.homes.linx) / "config.toml", enabled)
            chosen = attrs.evolve(self.config.sandbox, enabled=enabled)
            self.config = attrs.evolve(self.config, sandbox=chosen)

        return SandboxSetup(
            config=lambda: self.config.sandbox,
            open_environment=self.environment,
            empty_folder=functools.partial(tempfile.TemporaryDirectory, prefix="linx-trial-"),
            remember=remember,
        )

    @cached_property
    def store(self) -> "MaskedStore":
        from linx.adapters.masked import MaskedStore

        given = self._overrides.store
        return MaskedStore(self._embedded_pod if given is None else given, self.secrets)

    @cached_property
    def _embedded_pod(self) -> "SqliteStore":
        from linx.adapters.sqlite.store import SqliteStore

        store = SqliteStore(self.homes.linx / "pod.sqlite", self.notice)
        self.on_close(store.close)
        self.interrupts.add(lambda _: store.stop_waiting())
        return store

    @cached_property
    def account(self) -> Account:
        account = Account(
            store=self.store,
            learn_keys=self.store.learn_keys,
            embedded_path=str(self.homes.linx),
            identity=self._identity,
            make_remote=self._remote_pod,
            make_runtime=self._login_runtime,
            make_archive=_archive,
            clock=self.clock,
            log=self.log,
            notice=self.notice,
        )
        self.on_close(account.close)
        return account

    @cached_property
    def _identity(self) -> Identity:
        if self._overrides.identity is not None:
            return self._overrides.identity
        if self._overrides.pod is not None:
            from linx.adapters.replica import LocalIdentity

            return LocalIdentity(_GIVEN_POD)
        from linx.adapters.solid.identity.solid import SolidIdentity

        return SolidIdentity(self.homes.solid / "auth", self.secrets, self.clock)

    def _remote_pod(self, login: Login) -> RemotePod:
        if self._overrides.pod is not None:
            from linx.adapters.replica import Replica

            return Replica(self._overrides.pod)
        from linx.adapters.solid.pod import SolidPod

        return SolidPod(self._identity, login, self.notice)

    def _login_runtime(self, login: Login) -> "ModelRuntime":
        from linx.adapters.model.runtime import login_runtime
        from linx.adapters.solid.identity.auth import LoginAuth

        auth = LoginAuth(login, self._identity.headers)
        runtime = login_runtime(str(login.runtime_url), auth, self.clock, self.secrets)
        self.on_close(runtime.close)
        return runtime

    @cached_property
    def providers(self) -> "Providers":
        from linx.services.providers import Providers

        return Providers(
            self.store,
            key_store=self.account.key_store,
            secrets=self.secrets,
            clock=self.clock,
            notice=self.notice,
        )

    @cached_property
    def forges(self) -> "Forges":
        from linx.adapters.forge.connector import HttpForgeConnector
        from linx.adapters.system.children import ProcessRunner
        from linx.services.forges import Forges

        # With no secrets of its own to mask, so that the token that `gh` prints can be read.
        runner = ProcessRunner(self.children, self.secrets.without_secrets(self.env), Secrets())
        return Forges(
            store=self.store,
            key_store=self.account.key_store,
            connector=HttpForgeConnector(runner, self.secrets, self.clock),
            env=self.env,
            secrets=self.secrets,
            clock=self.clock,
        )

    @cached_property
    def models(self) -> "Models":
        from linx.services.models import Models

        return Models(
            self.providers,
            config=lambda: self.config,
            environment=self.env,
            list_price=list_price,
            listed_window=_listed_window,
            linx_runtime=self.account.runtime,
            provider_runtime=functools.cache(self._provider_runtime),
            embedded_runtime=functools.cache(self._embedded_runtime),
            given=self._overrides.runtime,
        )

    def _provider_runtime(self, connection: "Connection") -> "ModelRuntime":
        from linx.adapters.model.runtime import provider_runtime

        self.secrets.add(connection.api_key)
        runtime = provider_runtime(connection, self.clock, self.secrets)
        self.on_close(runtime.close)
        return runtime

    def _embedded_runtime(self) -> "ModelRuntime":
        from linx.adapters.model.embedded import EmbeddedRuntime

        return EmbeddedRuntime(self.children, self.env)

    @cached_property
    def backends(self) -> "Backends":
        from linx.adapters.acp.driver import AcpDriver
        from linx.adapters.acp.programs import Programs
        from linx.adapters.acp.transports import ProcessLauncher
        from linx.services.backends import Backends

        launcher = ProcessLauncher(self.children, self.secrets)
        programs = Programs(
            launcher=launcher, env=self.env, secrets=self.secrets, linx_version=__version__
        )
        driver = AcpDriver(programs, self.clock)
        return Backends(driver, self.config, lambda: self.providers, self.secrets)

    @cached_property
    def settings(self) -> "JsonSettings":
        from linx.adapters.helloloop.settings import JsonSettings

        return JsonSettings(self.homes.user, self.env, self.secrets)

    @property
    def language(self) -> "Language":
        """The language of a notification that no run sends."""
        from linx.presentation.wording import Language, choose_language

        try:
            return choose_language(None, "linx", self.env)
        except BadInput:
            # The screen reports a mistaken LINX_LANG. It is no reason to refuse a request.
            return Language.EN

    @cached_property
    def alerts(self) -> "Alerts":
        from linx.adapters.push.pusher import ApprisePusher
        from linx.adapters.system.smtp import SmtpNotifier
        from linx.adapters.system.web_lock import is_served
        from linx.services.delivery.alerts import Alerts

        return Alerts(
            settings=self.settings,
            notifier=SmtpNotifier(),
            config=lambda: self.config.notify,
            pusher=ApprisePusher(self.children, self.env),
            is_served=functools.partial(is_served, self.homes.linx),
            secrets=self.secrets,
            clock=self.clock,
            notice=self.notice,
        )

    def doctor(self, examine_cluster: "Callable[[str], Awaitable[list[Diagnosis]]]") -> "Doctor":
        from linx.adapters.sqlite.restore import check_backups, check_database
        from linx.adapters.system import machine
        from linx.services.doctor import Doctor

        linx_home, login_folder = self.homes.linx, self.homes.solid / "auth"
        return Doctor(
            machine={
                "Python": machine.describe_python,
                "linx home": functools.partial(machine.check_private_folder, linx_home),
                "login folder": functools.partial(machine.check_private_folder, login_folder),
                "embedded Pod": functools.partial(check_database, linx_home / "pod.sqlite"),
                "backups": functools.partial(check_backups, linx_home / "pod.sqlite"),
            },
            restore=self._restore,
            config=lambda: self.config,
            account=self.account,
            providers=self.providers,
            forges=self.forges,
            models=self.models,
            backends=lambda: self.backends,
            runner=self.runner,
            sandbox=self.sandbox,
            alerts=self.alerts,
            language=self.language,
            examine_cluster=examine_cluster,
        )

    async def _restore(self) -> list[str]:
        from linx.adapters.journal.folders import FileJournals
        from linx.adapters.masked import MaskedStore
        from linx.adapters.sqlite.restore import restore
        from linx.services.session.writer import CrashRecovery

        async def catch_up(store: "LocalStore") -> int:
            return await CrashRecovery(
                store=MaskedStore(store, self.secrets),
                journals=FileJournals(self.homes.linx, self.clock, self.notice),
                clock=self.clock,
                warn=self.notice,
            ).catch_up()

        return await restore(self.homes.linx / "pod.sqlite", self._embedded_pod, catch_up)


def _archive() -> Archive:
    from linx.adapters.solid.export import TurtleFolder

    return TurtleFolder()


def _listed_window(provider_id: str, model: str) -> int | None:
    from linx.adapters.model.prices import listed_window

    return listed_window(provider_id, model)


def list_price(provider_id: str, model: str, usage: Usage) -> float | None:
    from linx.adapters.model import prices

    return prices.list_price(provider_id, model, usage)

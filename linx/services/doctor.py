"""`linx doctor`: whatever would stop this installation, with its remedy."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

import attrs

from linx._util.text import count
from linx.domain.config import Config
from linx.domain.diagnosis import Diagnosis, diagnose
from linx.domain.errors import LinxError
from linx.domain.login import LoggedOut
from linx.domain.providers import Provider
from linx.domain.rules.rules import Rules
from linx.ports.commands import CommandRunner
from linx.presentation.wording import Language
from linx.services.account import Account
from linx.services.backends import Backends
from linx.services.delivery.alerts import Alerts
from linx.services.forges import Forges
from linx.services.models import Models, NoModel
from linx.services.providers import Providers
from linx.services.sandbox import SandboxSetup

_OLDEST_GIT = (2, 38)


@attrs.frozen(kw_only=True)
class Doctor:
    """Makes the checks of `linx doctor`.

    What is merely not set up is no failure, as long as something can answer.
    """

    _machine: Mapping[str, Callable[[], str]]
    # Rebuilds the embedded Pod if it is damaged, and returns sentences on what it did.
    _restore: Callable[[], Awaitable[list[str]]]
    _config: Callable[[], Config]
    _account: Account
    _providers: Providers
    _forges: Forges
    _models: Models
    _backends: Callable[[], Backends]
    _runner: CommandRunner
    _sandbox: SandboxSetup
    _alerts: Alerts
    _language: Language
    # Is given the name of a cluster.
    _examine_cluster: Callable[[str], Awaitable[list[Diagnosis]]]

    async def examine(self, *, test_notify: bool = False, restore: bool = False) -> list[Diagnosis]:
        found = await self._restored() if restore else []
        found += [await diagnose(name, check) for name, check in self._machine.items()]
        config = await diagnose("config.toml", self._settings)
        found += [config, await diagnose("login", self._login)]
        found.append(providers := await diagnose("providers", self._connected))
        # Tokens are kept with the providers' keys, so they cannot be read if those cannot.
        if providers.ok:
            found += await self._forges.diagnose()
        if config.ok:
            found.append(await diagnose("model", self._model))
            names = (backend.name for backend in self._backends().list())
            checks = (diagnose(f"backend {name}", partial(self._backend, name)) for name in names)
            found += await asyncio.gather(*checks, diagnose("sandbox", self._sandbox.examine))
            found += await self._alerts.diagnose(self._language if test_notify else None)
            for cluster in await asyncio.gather(
                *map(self._examine_cluster, self._config().clusters)
            ):
                found += cluster
        return [*found, await diagnose("git", self._git)]

    async def _restored(self) -> list[Diagnosis]:
        try:
            report = await self._restore()
        except LinxError as error:
            return [Diagnosis(name="restore", ok=False, detail=str(error))]
        return [Diagnosis(name="restore", ok=True, detail=sentence) for sentence in report]

    def _settings(self) -> str:
        approvals = self._config().approvals
        rules = Rules.parse(allow=approvals.allow, deny=approvals.deny)
        self._backends()
        return f"{count(len(rules.allow), 'allow rule')}, {count(len(rules.deny), 'deny rule')}"

    async def _login(self) -> str:
        try:
            login = self._account.whoami()
        except LoggedOut:
            return "none: records stay on this machine"
        if (pod := self._account.key_store()) is not None:
            await pod.list(Provider)
        status = await self._account.status()
        return f"{login.web_id}; {status.pod} answers; {count(status.waiting, 'record')} waiting"

    async def _connected(self) -> str:
        names = [connection.provider for connection in await self._providers.status()]
        return ", ".join(names) or "none: add one with `linx ai connect PROVIDER`"

    async def _model(self) -> str:
        try:
            route = await self._models.route()
        except NoModel:
            if served := await self._models.in_environment():
                return ", ".join(f"`--model {name}/ID` with {key}" for name, key in served.items())
            if not any(backend.installed for backend in self._backends().list()):
                raise
            return "none for chat and the Secretary; backends bring their own"
        return f"{route.name}, with {route.source.credential}"

    async def _backend(self, name: str) -> str:
        backends = self._backends()
        configured = name in map(str.lower, self._config().backends)
        info = backends.get(name)
        node = await self._node_advice(info.needs_node) if info.needs_node else ""
        if not (configured or info.installed):
            return f"not installed: {info.install}{node}"
        backends.require(name)
        return f"{await backends.version(name)}, with {await backends.credential(name)}{node}"

    async def _node_advice(self, oldest: int) -> str:
        version = await self._version_of("node")
        if version and int(version[1]) >= oldest:
            return ""
        found = f"this machine has {version[0]}" if version else "none was found"
        return f"; the current adapter needs Node.js {oldest} or later, and {found}"

    async def _version_of(self, program: str) -> re.Match[str] | None:
        command = [program, "--version"]
        done = await self._runner.run(command, cwd="/", timeout=30, output_limit=1000)
        return re.search(r"(\d+)\.(\d+)\S*", done.stdout)

    async def _git(self) -> str:
        version = await self._version_of("git")
        if version is None or (int(version[1]), int(version[2])) < _OLDEST_GIT:
            state = f"is {version[0]}" if version else "was not found"
            raise LinxError(
                f"git {state}. Install 2.38 or later, for checkpoints and parallel workers."
            )
        return version[0]

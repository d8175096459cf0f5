"""Finding out, before a night's run, what would stop it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import attrs

from linx.domain.delivery.backlog import Hindrance
from linx.domain.diagnosis import Diagnosis, diagnose
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.discovery import Docs
from linx.domain.session import BUILT_IN
from linx.ports.hosts import HostPlugins
from linx.ports.loop_files import LoopFiles, LoopFolders
from linx.ports.loop_settings import SettingsFile
from linx.presentation.wording import Language, Translator
from linx.presentation.wording.sentences import counts, describe_obstacle
from linx.services.backends import Backends
from linx.services.delivery.alerts import Alerts
from linx.services.sandbox import SandboxSetup
from linx.services.setup.engines import Engines

_DocsReader = Callable[[Sequence[str]], Docs]

_ENGLISH = Translator(Language.EN)
_NEVER_READY = (Hindrance.CYCLE, Hindrance.UNKNOWN_DEPENDENCY)


@attrs.frozen(kw_only=True)
class LoopDoctor:
    """Makes the checks of `linx loop doctor`."""

    _engines: Engines
    _backends: Callable[[], Backends]
    _folders: LoopFolders
    _settings: SettingsFile
    _hosts: HostPlugins
    _alerts: Alerts
    _sandbox: SandboxSetup
    _read_docs: Callable[[str, Sequence[str]], Docs]

    async def examine(
        self,
        repo: str | None,
        *,
        engine: str | None = None,
        homes: Mapping[str, str | None] | None = None,
        test_mail: Language | None = None,
        test_notify: Language | None = None,
    ) -> list[Diagnosis]:
        """Check the engine, the repo's files, the settings and the plugins of the hosts in `homes`.

        It changes nothing, and asks no model.
        """
        checks: dict[str, Callable[[], str]] = {
            "plugin bundle": self._hosts.command,
            **(
                _file_checks(self._folders.of(repo), partial(self._read_docs, repo)) if repo else {}
            ),
            "settings.json": self._mail_settings,
        }
        for host, home in (homes or {}).items():
            checks[f"{host} plugin"] = partial(self._plugin, host, home)
        found = await self._examine_engines(repo, engine)
        found += [await diagnose(name, check) for name, check in checks.items()]
        found.append(await diagnose("sandbox", self._sandbox.examine))
        found += await self._alerts.diagnose(test_notify)
        if test_mail:
            found.append(await diagnose("test mail", partial(self._send_test, test_mail)))
        return found

    async def _examine_engines(self, repo: str | None, named: str | None) -> list[Diagnosis]:
        try:
            chosen = named or (repo and self._engines.confirmed(repo))
            names = [chosen] if chosen else await self._engines.available(repo)
        except LinxError as error:
            return [Diagnosis(name="engine", ok=False, detail=str(error))]
        checks = (diagnose(f"engine {name}", partial(self._engine, name, repo)) for name in names)
        return list(await asyncio.gather(*checks))

    async def _engine(self, name: str, repo: str | None) -> str:
        await self._engines.require(name, repo)
        if name == BUILT_IN:
            return "built in, with a model connected"
        backends = self._backends()
        return f"{await backends.version(name)}; paid by {await backends.credential(name)}"

    def _mail_settings(self) -> str:
        mail = self._settings.read().mail
        if mail.enabled and mail.problem:
            raise BadInput(f"In {self._settings.path}, {mail.problem}. Correct it.")
        return f"mail goes to {', '.join(mail.to)}" if mail.enabled else "mail is off"

    def _plugin(self, host: str, home: str | None) -> str:
        if missing := self._hosts.missing(host, home):
            raise LinxError(
                f"{missing[0]} is missing, out of date or lacks the plugin. "
                f"Run `linx loop install --host {host} --force`."
            )
        return "installed"

    async def _send_test(self, language: Language) -> str:
        return f"sent to {', '.join(await self._alerts.send_test(language))}"


def _file_checks(files: LoopFiles, read_docs: _DocsReader) -> dict[str, Callable[[], str]]:
    return {
        "backlog.json": partial(_backlog, files),
        "policy.json": partial(_policy, files),
        "project.json": partial(_project, files, read_docs),
        "verify.yaml": lambda: "; ".join(files.default_checks()) or "no default checks",
    }


def _backlog(files: LoopFiles) -> str:
    backlog = files.backlog()
    for obstacle in backlog.obstacles():
        if obstacle.hindrance in _NEVER_READY:
            raise BadInput(f"{describe_obstacle(obstacle, _ENGLISH)}. Correct its dependsOn.")
    return counts(backlog.summary, _ENGLISH)


def _project(files: LoopFiles, read_docs: _DocsReader) -> str:
    project = files.project()
    if project.required_docs:
        read_docs(project.required_docs)
    found = f"docs: {', '.join(project.required_docs) or 'none saved'}"
    return f"{found}; gate: {'; '.join(project.gate.commands)}" if project.gate.commands else found


def _policy(files: LoopFiles) -> str:
    ignored = [f"{name}.{key}" for name, keys in files.policy().ignored.items() for key in keys]
    return f"valid; ignored: {', '.join(ignored)}" if ignored else "valid"

"""Builds the backlog loop and Symphony, which run on the same services."""

import contextlib
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from linx import __version__
from linx.adapters.checks.shell import ShellChecks
from linx.adapters.dependencies.copies import CopiedDependencies
from linx.adapters.dependencies.local import LocalDependencies
from linx.adapters.detached.run_store import FileRunStore
from linx.adapters.detached.sockets import SocketRunServer
from linx.adapters.forge.issue_files import LocalIssueFiles
from linx.adapters.git.branches import branches_in, record_at
from linx.adapters.git.trees import LocalTrees
from linx.adapters.helloloop.backups import FolderBackups
from linx.adapters.helloloop.repo_files import HelloLoopFolders
from linx.adapters.hosts.plugins import LocalHostPlugins
from linx.adapters.system.folders import LocalFolders
from linx.adapters.system.symphony_files import keep_copy
from linx.domain.errors import BadInput
from linx.ports.session import SessionOptions
from linx.ports.tree import Trees
from linx.services.delivery.driver import RunServices
from linx.services.delivery.run import Runs
from linx.services.loop.issue_docs import IssueDocs
from linx.services.loop.loop import Loop, LoopSetup
from linx.services.session.session import Session
from linx.services.setup.discovery import Discovery
from linx.services.setup.doctor import LoopDoctor
from linx.services.setup.engines import Engines
from linx.wiring.core import CoreWiring, list_price
from linx.wiring.sessions import SessionWiring

if TYPE_CHECKING:
    from linx.ports.git_clone import GitClone
    from linx.services.cluster.follow import ClusterRuns
    from linx.services.cluster.handover import RunHandoffs
    from linx.services.cluster.pull import RunPuller
    from linx.services.cluster.session import SessionHandoffs
    from linx.services.loop.detached import Detached
    from linx.services.loop.history import RunHistory
    from linx.services.loop.pull_request_setup import PullRequests
    from linx.services.loop.results import Results
    from linx.services.symphony import Symphony
    from linx.wiring.cluster import ClusterWiring


class LoopWiring:
    """The parts that plan, run and prove Tasks."""

    def __init__(
        self,
        core: CoreWiring,
        sessions: SessionWiring,
        home: Path | None = None,
        **service_overrides: Any,
    ) -> None:
        """Wire the loop.

        A cluster's worker gives each run a `home` for its folders, and `service_overrides` in place
        of fields of RunServices.
        """
        self._core, self._sessions, self._service_overrides = core, sessions, service_overrides
        self._homes = attrs.evolve(core.homes, linx=home or core.homes.linx)
        self._folders = HelloLoopFolders(self._homes.linx, core.secrets)
        self._detached_home = self._homes.linx / "loop" / "detached"
        self._settings = core.settings
        # Reading makes the mail password a known secret before any check could inherit it.
        # A damaged file is reported by whatever needs its contents.
        with contextlib.suppress(BadInput):
            self._settings.read()

    async def close(self) -> None:
        """Stop the loop's runs, if there were any."""
        if "loop" in vars(self):
            await self.loop.close()
        if "remote_runs" in vars(self):
            await self.remote_runs.close()

    @cached_property
    def loop(self) -> Loop:
        return Loop(
            self._services,
            self._setup,
            user_files=LocalFolders(self._core.homes.user),
            results=self._results,
            detached=self._detached,
            pull_requests=self._pull_requests,
            remote_runs=lambda: self.remote_runs,
        )

    @cached_property
    def history(self) -> "RunHistory":
        from linx.adapters.detached.worker_output import JournalOutput
        from linx.services.loop.history import RunHistory

        return RunHistory(
            self.loop, partial(JournalOutput, self._core.homes.linx, self._core.clock)
        )

    @cached_property
    def cluster(self) -> "ClusterWiring":
        from linx.wiring.cluster import ClusterWiring

        return ClusterWiring(self._core)

    @cached_property
    def remote_runs(self) -> "ClusterRuns":
        from linx.adapters.detached.mirrors import FileMirrors
        from linx.services.cluster.follow import ClusterRuns

        return ClusterRuns(
            mirrors=FileMirrors(self._run_store, self._core.secrets),
            services=self.loop.services,
            names=self.cluster.names,
            link=self.cluster.link,
            is_folder=self._folders.is_folder,
            notice=self._core.notice,
        )

    @cached_property
    def run_handoffs(self) -> "RunHandoffs":
        from linx.services.cluster.handover import RunHandoffs

        return RunHandoffs(
            loop=self.loop,
            link=self.cluster.link,
            user_files=LocalFolders(self._core.homes.user),
            learn_secrets=self._learn_secrets,
        )

    @cached_property
    def puller(self) -> "RunPuller":
        from linx.services.cluster.pull import RunPuller

        link = self.cluster.link
        return RunPuller(
            loop=self.loop, link=link, run_handoffs=self.run_handoffs, clone=self._clone
        )

    @cached_property
    def handoffs(self) -> "SessionHandoffs":
        from linx.presentation.wording import Translator
        from linx.services.cluster.session import SessionHandoffs

        return SessionHandoffs(
            loop=self.loop,
            run_handoffs=self.run_handoffs,
            puller=self.puller,
            notice=self._core.notice,
            translator=Translator(self._core.language),
        )

    def symphony(self, session: Session, options: SessionOptions) -> "Symphony":
        from linx.services.symphony import Symphony

        return Symphony(
            session,
            options,
            services=self._services,
            engines=self._setup.engines,
            folders=self._folders,
            config=self._core.config.symphony,
            keep_copy=partial(keep_copy, self._core.homes.linx / "symphony", self._core.secrets),
        )

    def _trees(self) -> Trees:
        core = self._core
        core.clear_up_sandboxes()
        # Git's hooks get `pass_env` too. A damaged config is reported by whatever runs an agent.
        with contextlib.suppress(BadInput):
            _ = core.config
        env = core.secrets.without_secrets(core.env)
        return LocalTrees(self._homes, env, lambda workspace: self._folders.of(workspace).folder)

    def _installed(self, workspace: str, confined: bool) -> LocalDependencies:
        kind = CopiedDependencies if confined else LocalDependencies
        homes, env = self._homes, self._core.env
        if record := record_at(branches_in(homes.linx), workspace):
            return kind(homes, env, record.project, workspace)
        return kind(homes, env, workspace)

    @cached_property
    def _run_store(self) -> FileRunStore:
        return FileRunStore(
            self._homes.linx,
            self._folders.repo_id,
            self._core.secrets,
            self._core.notice,
            lambda repo: self._folders.of(repo).folder,
        )

    @property
    def _services(self) -> RunServices:
        core, sessions = self._core, self._sessions
        services = RunServices(
            sessions=sessions.sessions,
            approvals=sessions.approvals,
            approval_path=sessions.approval_path,
            open_environment=core.environment,
            sandbox=core.sandbox,
            runs=Runs(
                self._run_store, SocketRunServer(self._detached_home, core.secrets), core.clock
            ),
            store=core.store,
            trees=self._trees(),
            checks=ShellChecks(core.runner, core.env, core.secrets),
            installed=self._installed,
            alerts=core.alerts,
            secrets=core.secrets,
            clock=core.clock,
            logged_in=lambda: core.account.key_store() is not None,
            end_orphans=core.children.end_orphans,
            list_price=list_price,
            executable=self._setup.engines.executable,
        )
        return attrs.evolve(services, **self._service_overrides)

    @cached_property
    def _setup(self) -> LoopSetup:
        core, homes, loop_folders = self._core, self._core.homes, self._folders
        folders = LocalFolders(homes.user)
        hosts = LocalHostPlugins(homes.user, core.env, __version__, core.clock)
        backups = FolderBackups(
            homes.linx / "loop" / "backups", (homes.solid, homes.linx), core.clock
        )
        engines = Engines(
            backends=lambda: core.backends,
            models=lambda: core.models,
            settings=self._settings,
            folders=loop_folders,
            env=core.env,
        )
        discovery = Discovery(
            folders, homes.user, lambda repo: loop_folders.of(repo).project().required_docs
        )
        return LoopSetup(
            folders=loop_folders,
            discovery=discovery,
            engines=engines,
            backups=backups,
            hosts=hosts,
            doctor=LoopDoctor(
                engines=engines,
                backends=lambda: core.backends,
                folders=loop_folders,
                settings=self._settings,
                hosts=hosts,
                alerts=core.alerts,
                sandbox=core.sandbox,
                read_docs=discovery.read_docs,
            ),
            issue_docs=IssueDocs(
                forges=lambda: core.forges,
                files=LocalIssueFiles(homes, core.env),
                remote_url=self._remote_url,
                secrets=core.secrets,
            ),
            rules=lambda: core.config.approvals,
        )

    async def _remote_url(self, repo: str) -> str | None:
        remote = await self._clone(repo).remote()
        return remote.url if remote else None

    def _clone(self, folder: str) -> "GitClone":
        from linx.adapters.git.clone import LocalClone

        return LocalClone(folder, self._core.secrets.without_secrets(self._core.env))

    def _pull_requests(self, loop: Loop) -> "PullRequests":
        import tempfile

        from linx.services.loop.pull_request_setup import PullRequests

        homes = self._core.homes
        private = (homes.user, homes.linx, Path(tempfile.gettempdir()))
        return PullRequests(
            services=loop.services,
            forges=self._core.forges,
            clone=self._clone,
            report=loop.results.report,
            private_folders=tuple(str(path) for each in private for path in (each, each.resolve())),
        )

    def _results(self, loop: Loop) -> "Results":
        from linx.services.loop.results import Results

        return Results(loop.repos, loop.services, self._learn_secrets)

    async def _learn_secrets(self) -> None:
        """Read the config and the providers' keys, so that their secrets get masked."""
        _ = self._core.config, await self._core.providers.status()

    def _detached(self, loop: Loop) -> "Detached":
        from linx.adapters.detached.background import BackgroundProcesses
        from linx.services.loop.detached import Detached

        core = self._core
        env = {**core.env, "LINX_HOME": str(core.homes.linx), "SOLID_HOME": str(core.homes.solid)}
        background = BackgroundProcesses(self._detached_home, env, core.notice)
        return Detached(loop.services.runs, loop.repos, self._folders, background, core.clock)

"""The App: all that the front-ends need, which is more than the SDK offers. It is not public.

Front-ends import no service module. They call the App, and take the few service classes that they
name from here, where each is loaded when it is first used.
"""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import attrs

from linx._util.lazy import lazy_names
from linx.domain.config import Homes
from linx.domain.errors import StorageError
from linx.wiring.core import CoreWiring, Overrides
from linx.wiring.sessions import SessionWiring

if TYPE_CHECKING:
    from linx.domain.diagnosis import Diagnosis
    from linx.domain.events import SessionEvent
    from linx.domain.masking import Secrets
    from linx.domain.thread import Attachment
    from linx.ports.acp import Transport
    from linx.ports.editor import EditorServices
    from linx.ports.environment import Environment
    from linx.ports.session import Prompter, SessionOptions
    from linx.services.account import Account
    from linx.services.approval.approvals import Approvals
    from linx.services.backends import Backends
    from linx.services.cluster.handover import RunHandoffs
    from linx.services.cluster.pull import RunPuller
    from linx.services.cluster.worker import ClusterWorker
    from linx.services.conversation.conversation import Conversation
    from linx.services.conversation.expansion import ExpandedMessage
    from linx.services.delivery.run import Run
    from linx.services.forges import Forges
    from linx.services.loop.history import OpenRun, RunHistory
    from linx.services.loop.loop import Loop, LoopSetup
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.sandbox import SandboxSetup
    from linx.services.session.session import Session
    from linx.services.session.sessions import Sessions
    from linx.services.session.threads import Threads
    from linx.services.symphony import Symphony
    from linx.wiring.cluster import ClusterWiring
    from linx.wiring.loop import LoopWiring
    from linx.wiring.web import WebServices


__all__ = ["Account", "App", "Conversation", "LoopSetup", "OpenRun", "Run", "Session", "open_app"]

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "services.account": "Account",
            "services.conversation.conversation": "Conversation",
            "services.delivery.run": "Run",
            "services.session.session": "Session",
            "services.loop.history": "OpenRun",
            "services.loop.loop": "LoopSetup",
        },
    )


class App:
    """The services of one person's linx, and the use cases that only a front-end has."""

    def __init__(self, core: CoreWiring) -> None:
        self._core, self._sessions = core, SessionWiring(core, lambda: self._loop.handoffs)

    @functools.cached_property
    def _loop(self) -> "LoopWiring":
        from linx.wiring.loop import LoopWiring

        return LoopWiring(self._core, self._sessions)

    @functools.cached_property
    def _cluster(self) -> "ClusterWiring":
        return self._loop.cluster

    async def aclose(self) -> None:
        """Stop every run, end every Session and release all else, each even if another fails."""
        # Last first: a run would take its closed Sessions for finished work, and a Session still
        # uses the store and the agents as it ends.
        self._core.on_close(self._sessions.close)
        if "_loop" in vars(self):
            self._core.on_close(self._loop.close)
        await self._core.close()

    @property
    def homes(self) -> Homes:
        return self._core.homes

    @property
    def threads(self) -> "Threads":
        from linx.services.session.threads import Threads

        return Threads(self.sessions)

    @property
    def sessions(self) -> "Sessions":
        return self._sessions.sessions

    @property
    def approvals(self) -> "Approvals":
        return self._sessions.approvals

    @property
    def providers(self) -> "Providers":
        return self._core.providers

    @property
    def forges(self) -> "Forges":
        return self._core.forges

    @property
    def models(self) -> "Models":
        return self._core.models

    @property
    def backends(self) -> "Backends":
        return self._core.backends

    @property
    def account(self) -> "Account":
        return self._core.account

    @property
    def sandbox(self) -> "SandboxSetup":
        return self._core.sandbox

    @functools.cached_property
    def web(self) -> "WebServices":
        """What the web page needs: the inbox, who may sign in, and word of the store's changes."""
        from linx.wiring.web import web_services

        return web_services(self._core, self._sessions, self._loop)

    async def require_sandbox(self, options: "SessionOptions") -> None:
        """Raise SandboxUnavailable now, if a Session with these options would later."""
        if options.with_config(self._core.config).sandbox:
            await self.sandbox.require()

    def environment(
        self, options: "SessionOptions", emit: "Callable[[SessionEvent], None]"
    ) -> "Environment":
        """Open an Environment in `options.cwd` that has no Session. The caller closes it."""
        policy = options.environment_policy(str(options.cwd))
        return self._core.environment(policy, self._sessions.approval_path(options, emit))

    @property
    def loop(self) -> "Loop":
        return self._loop.loop

    @property
    def run_history(self) -> "RunHistory":
        """The runs of every repo on this machine."""
        return self._loop.history

    @property
    def run_handoffs(self) -> "RunHandoffs":
        """Handing runs to clusters."""
        return self._loop.run_handoffs

    @property
    def puller(self) -> "RunPuller":
        """The service that pulls runs from a cluster into their folders."""
        return self._loop.puller

    async def worker(
        self, cluster: str, *, jobs: int, sandbox: bool, say: Callable[..., None] | None = None
    ) -> "ClusterWorker":
        """Return this machine as a worker of a cluster. `say` gets a key of wording, and facts."""
        from linx.wiring.worker import cluster_worker

        link = self._cluster.link(cluster)
        return await cluster_worker(
            self._core, self._sessions, self.loop, link, jobs=jobs, sandbox=sandbox, say=say
        )

    @contextlib.asynccontextmanager
    async def symphony(self, options: "SessionOptions") -> "AsyncIterator[Symphony]":
        """Open a Session with Symphony on. The end of the block stops its workers."""
        async with self.sessions.open(options) as session:
            await session.switch(symphony=True)
            symphony = self._symphony(session, options)
            try:
                yield symphony
            finally:
                await symphony.close()

    def _symphony(self, session: "Session", options: "SessionOptions") -> "Symphony":
        return self._loop.symphony(session, options)

    def conversation(
        self, options: "SessionOptions", prompter: "Prompter | None" = None
    ) -> "Conversation":
        """Return what an interactive front-end drives, for an `async with`."""
        return self._sessions.conversation(options, prompter, self._symphony)

    def modules_ahead(self, options: "SessionOptions") -> list[str]:
        """Return the slow modules that opening a Conversation would import."""
        from linx.wiring.preload import modules_ahead

        return modules_ahead(options, self._core.config)

    async def sidecar(
        self,
        transport: "Transport",
        command: Sequence[str],
        options: "SessionOptions",
        on_stderr: Callable[[str], None],
    ) -> None:
        """Stand between a Codex client on `transport` and its server, until either goes away."""
        if self._core.config.sandbox.enabled:
            self._core.notice(
                "[sandbox] is enabled, but codex-sidecar cannot confine Codex, whose client "
                "chooses the folders. To confine it, use `linx acp --backend codex`."
            )
        # The rules must not take its commands for confined ones.
        options = attrs.evolve(options, sandbox=False)
        folder = self.sessions.draft(options).workspace
        environment = self.environment(attrs.evolve(options, cwd=folder), lambda event: None)
        try:
            await self._sessions.sidecar(transport, options).run(command, environment, on_stderr)
        finally:
            await environment.close()

    async def pick_session(self, options: "SessionOptions", prompter: "Prompter") -> str | None:
        """Let the person pick an earlier Session, and return its id."""
        from linx.services.conversation.slash import pick_session

        await self.sessions.learn_keys()
        return await pick_session(self.sessions, options, prompter, self._core.clock.now())

    async def first_run(
        self, options: "SessionOptions", prompter: "Prompter", say: Callable[[str], None]
    ) -> "SessionOptions | None":
        """Help a person who has no model to set one up. Return None if they gave up."""
        return await self._sessions.first_run(prompter, say).ensure_model(options)

    @property
    def editor(self) -> "EditorServices":
        """What an editor draws on: earlier input, file names, `$EDITOR` and the clipboard."""
        return self._sessions.editor

    async def doctor(
        self, *, test_notify: bool = False, restore: bool = False
    ) -> "list[Diagnosis]":
        """Check this installation. Only `restore` repairs anything, and no model is asked."""
        doctor = self._core.doctor(self._examine_cluster)
        return await doctor.examine(test_notify=test_notify, restore=restore)

    async def _examine_cluster(self, name: str) -> "list[Diagnosis]":
        from linx.services.cluster.doctor import examine_cluster

        return await examine_cluster(name, self._cluster.link)

    def attachment(self, file: str | PathLike[str]) -> "Attachment":
        """Read a text file or an image, to send with a message."""
        return self._sessions.read_attachment(file)

    async def expand(
        self, session: "Session", options: "SessionOptions", typed: str
    ) -> "ExpandedMessage":
        """Return a typed message with its Markdown command filled in and its @files read."""
        return await self._sessions.expander(session, options).expand(typed)

    async def other_agents(self, current: str) -> list[str]:
        """Return the agents that could take a Thread over from this one."""
        from linx.services.conversation.controls import usable_agents

        usable = await usable_agents(current, self.backends, self.models)
        return [name for name in usable if name != current]

    async def keep_unsent(self, text: str) -> str:
        """Save text that reached no Thread, and return the file's path."""
        # A broken store may be the very reason that the text was not sent.
        with contextlib.suppress(StorageError):
            await self.sessions.learn_keys()
        return self._core.save_unsent(text)

    def on_notice(self, callback: Callable[[str], None]) -> Callable[[], None]:
        """Send the warnings that belong to no Session to `callback`, in place of the one before.

        Returns the function that hands them back. With no callback they go to the log.
        """
        return self._core.notices.take_over(callback)

    def stop_waiting(self) -> None:
        """Give up soon on a store that another program has locked, as the user has interrupted."""
        self._core.interrupts.send(None)

    @property
    def secrets(self) -> "Secrets":
        return self._core.secrets

    def mask(self, text: str) -> str:
        """Return the text without any secret that linx has seen."""
        return self._core.secrets.mask(text)

    def log(self, error: BaseException) -> str:
        """Write an error's traceback to the log, and return the log's path."""
        self._core.log.append("failure", error=error)
        return str(self._core.log.path)


@contextlib.asynccontextmanager
async def open_app(
    *, on_notice: Callable[[str], None] | None = None, **overrides: Any
) -> AsyncIterator[App]:
    """Open the App for an `async with`. The arguments are those of `linx.open()`."""
    core = CoreWiring(Overrides(**overrides))
    if on_notice is not None:
        core.notices.add(on_notice)
    async with contextlib.aclosing(App(core)) as app:
        await core.account.start()
        yield app

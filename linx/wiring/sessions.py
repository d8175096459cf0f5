"""Builds approvals, Sessions and their agents, and what an interactive front-end adds to them."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

import attrs

from linx._util.ids import new_id
from linx.adapters.system.attachments import fit_image, read_attachment
from linx.adapters.system.files import create_file, existing_folder, is_under_git, nearest_in_repo
from linx.domain.config import BackendConfig
from linx.domain.errors import BadInput
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import SECRETARY_CHAT
from linx.wiring.core import CoreWiring

if TYPE_CHECKING:
    from linx.adapters.codex_sidecar import Relay
    from linx.domain.approval import Approval, Question
    from linx.domain.events import SessionEvent
    from linx.ports.acp import Transport
    from linx.ports.agent import Agent, AgentOptions, McpServers, ReplySchema
    from linx.ports.checkpoints import CheckpointStore
    from linx.ports.editor import EditorServices
    from linx.ports.inspector import Inspector
    from linx.ports.session import Prompter, QueueStore, SessionOptions
    from linx.services.agent.toolbox import Toolbox
    from linx.services.approval.approvals import Approvals
    from linx.services.approval.judge import Judge
    from linx.services.approval.path import ApprovalPath, Requester
    from linx.services.cluster.session import SessionHandoffs
    from linx.services.conversation.conversation import Conversation
    from linx.services.conversation.expansion import MessageExpander
    from linx.services.conversation.first_run import FirstRun
    from linx.services.session.session import Schema, Session
    from linx.services.session.sessions import Sessions
    from linx.services.symphony import Symphony


class SessionWiring:
    """The parts that run a turn or decide a request."""

    def __init__(self, core: CoreWiring, handoffs: "Callable[[], SessionHandoffs]") -> None:
        self._core, self._handoffs = core, handoffs

    read_attachment = staticmethod(read_attachment)

    async def close(self) -> None:
        """End the open Sessions, if there were any, and let the last alerts go out."""
        try:
            if "sessions" in vars(self):
                await self.sessions.close()
        finally:
            if "alerts" in vars(self._core):
                await self._core.alerts.close()

    @cached_property
    def inspector(self) -> "Inspector":
        from linx.adapters.inspector import ShellInspector
        from linx.protocols.backends import BUILT_IN_BACKENDS

        core, configured = self._core, self._core.config.backends
        plan_folders = (
            backend.plan_folder({**core.env, **configured.get(name, BackendConfig()).env})
            for name, backend in BUILT_IN_BACKENDS.items()
        )
        return ShellInspector(core.homes, filter(None, plan_folders))

    @cached_property
    def approvals(self) -> "Approvals":
        from linx.services.approval.approvals import Approvals
        from linx.services.sync.arbiter import RequestArbiter

        core = self._core
        # Reading it makes its secrets known. Whatever needs its contents reports any damage.
        with contextlib.suppress(BadInput):
            _ = core.config
        arbiter = RequestArbiter(core.store, core.account.connection, core.store.masked_outcome)
        return Approvals(core.store, arbiter, core.clock, catch_up=core.account.fetch_grants)

    def approval_path(
        self, options: "SessionOptions", emit: "Callable[[SessionEvent], None]"
    ) -> "ApprovalPath":
        """Return an approval path with no Session, for what linx itself runs in `options.cwd`."""
        from linx.services.approval.path import Requester

        requester = Requester(
            thread_id=new_id(),
            chat=options.chat or SECRETARY_CHAT,
            workspace=existing_folder(options.cwd),
            emit=emit,
            seen_at=options.project if options.sandbox else None,
        )
        return self._approval_path_for(requester, options.with_config(self._core.config))

    def _approval_path_for(
        self, requester: "Requester", options: "SessionOptions"
    ) -> "ApprovalPath":
        from linx.services.approval.path import ApprovalPath

        core = self._core
        return ApprovalPath(
            requester=requester,
            options=options,
            approvals=self.approvals,
            inspector=self.inspector,
            secrets=core.secrets,
            clock=core.clock,
            log=core.log,
            announcer=self._announcer,
        )

    def _announcer(
        self, request: "Approval | Question", workspace: str, at_hand: bool
    ) -> contextlib.AbstractContextManager[None]:
        """Announce a waiting request. With no notifications, none of their code is loaded."""
        core = self._core
        if not core.config.notify.urls:
            return contextlib.nullcontext()
        return core.alerts.announcing(request, workspace, at_hand, core.language)

    def judge(self, record: SessionRecord) -> "Judge":
        """Return a Session's Judge. It uses the Session's model, or for a backend the default."""
        from linx.services.approval.judge import Judge

        model = record.model if record.backend == BUILT_IN else None
        return Judge(self._core.models, model=model)

    @cached_property
    def sessions(self) -> "Sessions":
        from linx.adapters.journal.folders import FileJournals
        from linx.adapters.masked import MaskedJournals
        from linx.services.session.host import SessionParts
        from linx.services.session.sessions import Sessions
        from linx.services.session.writer import CrashRecovery

        core = self._core
        files = FileJournals(core.homes.linx, core.clock, core.notice)
        journals = MaskedJournals(files, core.secrets)
        return Sessions(
            store=core.store,
            recovery=CrashRecovery(
                store=core.store, journals=journals, clock=core.clock, warn=core.notice
            ),
            parts=SessionParts(
                secrets=core.secrets,
                clock=core.clock,
                log=core.log,
                journals=journals,
                agent=self._agent,
                approvals=lambda: self.approvals,
                approval_path=self._approval_path_for,
                open_environment=core.environment,
                judge=self.judge,
                read_attachment=read_attachment,
                read_schema=_read_schema,
                is_under_git=is_under_git,
                checkpoint_store=self._checkpoint_store,
                create_file=create_file,
                hand_off=lambda *given: self._handoffs().hand_off(*given),
                open_mcp=self._mcp_servers,
            ),
            config=lambda: core.config,
            existing_folder=existing_folder,
            fetch=core.account.fetch,
            bring_back=lambda record, handoff: self._handoffs().bring_back(record, handoff),
        )

    def _checkpoint_store(self, record: SessionRecord) -> "CheckpointStore":
        from linx.adapters.checkpoints.store import FileCheckpointStore

        core = self._core
        env = core.secrets.without_secrets(core.env)
        return FileCheckpointStore(core.homes, env, record.workspace, record.id, core.secrets)

    def _mcp_servers(self, options: "SessionOptions", record: SessionRecord) -> "McpServers | None":
        """Return a Session's MCP servers. Where it has none, none of their code is loaded."""
        core, agent = self._core, options.agent
        if not agent.tools:
            return None
        configured = {**core.config.mcp_servers, **agent.mcp_servers}
        # A worker goes by the user's own folder, and never by its copy.
        file = nearest_in_repo(options.project or record.workspace, ".mcp.json")
        if not (configured or agent.functions or file):
            return None
        from linx.adapters.mcp.servers import SessionServers

        return SessionServers.of(
            configured, agent.functions, file, env=core.env, homes=core.homes, secrets=core.secrets
        )

    def _agent(self, backend: str, options: "AgentOptions") -> "Agent":
        if backend != BUILT_IN:
            return self._core.backends.agent(backend, options)
        from linx.services.agent.agent import BuiltInAgent

        toolbox = self._toolbox(options) if options.tools else None
        return BuiltInAgent(self._core.models, toolbox, options)

    def _toolbox(self, options: "AgentOptions") -> "Toolbox":
        from linx.adapters.system.folders import (
            DiskTextFiles,
            LocalFolders,
            system_name,
            user_folders,
        )
        from linx.services.agent.tool import ToolServices
        from linx.services.agent.toolbox import Toolbox

        core = self._core
        services = ToolServices(
            homes=core.homes,
            secrets=core.secrets,
            env=options.env,
            withheld=lambda confined: core.secrets.withheld_from(core.env, confined=confined),
            fit_image=fit_image,
            clock=core.clock,
            system=system_name(),
            skill_places=user_folders(core.homes, core.env).skills,
            own_folders=LocalFolders(core.homes.user),
            own_files=DiskTextFiles(),
        )
        return Toolbox(services)

    def conversation(
        self,
        options: "SessionOptions",
        prompter: "Prompter | None",
        symphony: "Callable[[Session, SessionOptions], Symphony]",
    ) -> "Conversation":
        from linx.services.conversation.conversation import Conversation, ConversationParts

        core = self._core
        parts = ConversationParts(
            secrets=core.secrets,
            sessions=self.sessions,
            account=core.account,
            clock=core.clock,
            log=core.log,
            approvals=lambda: self.approvals,
            providers=lambda: core.providers,
            judge=self.judge,
            symphony=symphony,
            backends=lambda: core.backends,
            models=lambda: core.models,
            expander=self.expander,
            queue_store=self._queue_store,
            handoffs=self._handoffs,
            describe_sandbox=lambda: core.sandbox.describe(),
            run_command=_run_slash_command,
            offer_agent=_offer_another_agent,
            ask_about_repo_servers=_ask_about_repo_servers,
        )
        return Conversation(options, prompter, parts)

    def _queue_store(self) -> "QueueStore":
        from linx.adapters.system.queues import QueueFiles

        return QueueFiles(self._core.homes.linx / "unsent", self._core.secrets)

    def expander(self, session: "Session", options: "SessionOptions") -> "MessageExpander":
        from linx.adapters.system.folders import LocalFolders, user_folders
        from linx.services.conversation.expansion import MessageExpander
        from linx.services.conversation.mentions import MentionReader

        core = self._core
        # A chat has no workspace, and goes on in any folder.
        folder = existing_folder(session.record.workspace if options.agent.tools else None)
        path = None
        if options.with_config(core.config).deny:
            path = self.approval_path(attrs.evolve(options, cwd=folder), lambda event: None)
        reader = MentionReader(
            workspace=PurePath(folder),
            folders=LocalFolders(core.homes.user),
            homes=core.homes,
            read_attachment=read_attachment,
            forbids=lambda request: path is not None and path.forbids(request),
        )
        return MessageExpander(session, reader, user_folders(core.homes, core.env))

    @cached_property
    def editor(self) -> "EditorServices":
        from linx.adapters.system.editor import LocalEditorServices

        core = self._core
        return LocalEditorServices(core.homes.linx, core.env, core.secrets, lambda: core.runner)

    def first_run(self, prompter: "Prompter", say: Callable[[str], None]) -> "FirstRun":
        from linx.services.conversation.first_run import FirstRun

        core = self._core
        return FirstRun(
            models=core.models,
            providers=core.providers,
            account=core.account,
            backends=lambda: core.backends,
            editor=self.editor,
            prompter=prompter,
            say=say,
        )

    def sidecar(self, client: "Transport", options: "SessionOptions") -> "Relay":
        from linx.adapters.codex_sidecar import Relay

        core = self._core
        return Relay(
            client=client,
            env=core.env,
            sessions=self.sessions,
            options=options,
            secrets=core.secrets,
            warn=core.notice,
        )


def _read_schema(source: "Schema") -> "ReplySchema":
    from linx.adapters.json_schema import JsonSchema

    return JsonSchema(source)


async def _ask_about_repo_servers(conversation: "Conversation") -> None:
    from linx.services.conversation.mcp import ask_if_new

    await ask_if_new(conversation)


async def _run_slash_command(conversation: "Conversation", name: str, argument: str) -> None:
    from linx.services.conversation.slash import HANDLERS

    await HANDLERS[name](conversation, argument)


async def _offer_another_agent(conversation: "Conversation") -> bool:
    from linx.services.conversation.controls import offer_another_agent

    return await offer_another_agent(conversation)

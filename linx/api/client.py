"""`linx.open()`, `linx.ask()` and the Client."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import attrs

from linx.app import App, open_app
from linx.domain.approval import Mode
from linx.domain.config import Homes, McpServer
from linx.domain.session import BUILT_IN
from linx.ports.agent import AgentOptions
from linx.ports.session import ApprovalCallback, QuestionCallback, SessionOptions

if TYPE_CHECKING:
    from linx.api.facades import (
        AccountApi,
        ApprovalsApi,
        BackendsApi,
        ForgesApi,
        LoopApi,
        ModelsApi,
        ProvidersApi,
        SessionsApi,
    )
    from linx.domain.diagnosis import Diagnosis
    from linx.domain.mcp import FunctionTool
    from linx.ports.clock import Clock
    from linx.ports.identity import Identity
    from linx.ports.model import ModelRuntime
    from linx.ports.pod import LocalStore, Pod
    from linx.services.session.session import Files, Schema, Session
    from linx.services.session.threads import Threads
    from linx.services.symphony import Symphony


class Client:
    """One person's linx: their Pod, models, agents and loop. Get one from `linx.open()`."""

    def __init__(self, app: App) -> None:
        self._app = app

    @property
    def homes(self) -> Homes:
        """The folders in use."""
        return self._app.homes

    @property
    def threads(self) -> "Threads":
        """Chat with a model."""
        return self._app.threads

    @property
    def sessions(self) -> "SessionsApi":
        """Find and search earlier Sessions."""
        from linx.api.facades import SessionsApi

        return SessionsApi(self._app.sessions)

    @property
    def approvals(self) -> "ApprovalsApi":
        """List and decide the requests of any Session in this Pod, and revoke grants."""
        from linx.api.facades import ApprovalsApi

        return ApprovalsApi(self._app.approvals)

    @property
    def providers(self) -> "ProvidersApi":
        """Connect model providers."""
        from linx.api.facades import ProvidersApi

        return ProvidersApi(self._app.providers)

    @property
    def forges(self) -> "ForgesApi":
        """Connect GitHub or Gitea, for the loop's issues and pull requests."""
        from linx.api.facades import ForgesApi

        return ForgesApi(self._app.forges)

    @property
    def models(self) -> "ModelsApi":
        """List the models that can be used."""
        from linx.api.facades import ModelsApi

        return ModelsApi(self._app.models)

    @property
    def backends(self) -> "BackendsApi":
        """List the coding agents."""
        from linx.api.facades import BackendsApi

        return BackendsApi(self._app.backends)

    @property
    def account(self) -> "AccountApi":
        """Log in, and sync with a Solid Pod."""
        from linx.api.facades import AccountApi

        return AccountApi(self._app.account)

    @property
    def loop(self) -> "LoopApi":
        """Plan and run a backlog."""
        from linx.api.facades import LoopApi

        app = self._app
        return LoopApi(
            app.loop, lambda: app.run_history, lambda: app.run_handoffs, lambda: app.puller
        )

    def session(
        self,
        backend: str | None = None,
        *,
        cwd: str | PathLike[str] | None = None,
        model: str | None = None,
        system: str | None = None,
        resume: str | None = None,
        agent_args: Sequence[str] = (),
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        auto: bool = False,
        on_approval: ApprovalCallback | None = None,
        on_question: QuestionCallback | None = None,
        approval_timeout: float | None = None,
        stall_timeout: float | None = None,
        options: Mapping[str, Any] | None = None,
        mode: Mode | str | None = None,
        sandbox: bool | None = None,
        tools: "Sequence[Callable[..., object] | FunctionTool]" = (),
        mcp_servers: Mapping[str, McpServer] | None = None,
    ) -> "contextlib.AbstractAsyncContextManager[Session]":
        """Open a Session with a backend, by default the built-in agent, for an `async with`.

        A request that no rule in `allow` or `deny` and no grant covers goes to `on_approval`,
        which returns True, False, a Verdict or `Decline(reason)`. Without one it is refused, unless
        someone decides it through `client.approvals` or the Pod within `approval_timeout` seconds.
        `mode` is "ask", "edits" (edits in `cwd` need no Approval) or "plan" (it only reads).
        `options` may set `effort`, and the built-in agent's `max_tokens` and `temperature`.
        With `resume`, another `backend` than the Thread's goes on with it.
        `sandbox` says whether the agent is confined to `cwd`, by default as config.toml does.
        `tools` are functions for the agent to call, and `mcp_servers` join those of config.toml.
        """
        agent = AgentOptions(mcp_servers=dict(mcp_servers or {}))
        if tools:
            from linx.domain.mcp import FunctionTool

            functions = (t if isinstance(t, FunctionTool) else FunctionTool(t) for t in tools)
            agent = attrs.evolve(agent, functions=tuple(functions))
        chosen = SessionOptions(
            agent=agent,
            backend=backend,
            cwd=cwd,
            model=model,
            system=system,
            resume=resume,
            agent_args=agent_args,
            allow=allow,
            deny=deny,
            auto=auto,
            on_approval=on_approval,
            on_question=on_question,
            approval_timeout=approval_timeout,
            stall_timeout=stall_timeout,
            model_options=options or {},
            mode=None if mode is None else Mode.of(mode),
            may_change_agent=True,
            sandbox=sandbox,
        )
        return self._app.sessions.open(chosen)

    @contextlib.asynccontextmanager
    async def symphony(
        self,
        *,
        cwd: str | PathLike[str] | None = None,
        model: str | None = None,
        resume: str | None = None,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        on_approval: ApprovalCallback | None = None,
        on_question: QuestionCallback | None = None,
        approval_timeout: float | None = None,
        sandbox: bool | None = None,
    ) -> "AsyncIterator[Symphony]":
        """Open a Session with the Secretary and Symphony on. The rules hold for its workers too.

        The end of the `async with` stops any that still run, so call `wait()` before it.
        """
        options = SessionOptions(
            backend=BUILT_IN,
            cwd=cwd,
            model=model,
            resume=resume,
            allow=allow,
            deny=deny,
            on_approval=on_approval,
            on_question=on_question,
            approval_timeout=approval_timeout,
            sandbox=sandbox,
        )
        async with self._app.symphony(options) as symphony:
            yield symphony

    async def doctor(self, *, restore: bool = False) -> "list[Diagnosis]":
        """Check this installation. No model is asked.

        With `restore`, a damaged embedded Pod is first rebuilt from its backups and the journals.
        """
        return await self._app.doctor(restore=restore)


@contextlib.asynccontextmanager
async def open(
    *,
    home: str | PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    store: "LocalStore | None" = None,
    pod: "Pod | None" = None,
    identity: "Identity | None" = None,
    runtime: "ModelRuntime | None" = None,
    clock: "Clock | None" = None,
    on_notice: Callable[[str], None] | None = None,
) -> AsyncIterator[Client]:
    """Open the person's linx for an `async with`. Its end closes every Session and agent.

    `home` stands for `$LINX_HOME`, and `env` for the environment. `store` replaces the embedded
    Pod, `pod` is a remote Pod to sync with, `identity` replaces the Solid login, and `runtime`
    answers for every model.
    """
    async with open_app(
        home=home,
        env=env,
        store=store,
        pod=pod,
        identity=identity,
        runtime=runtime,
        clock=clock,
        on_notice=on_notice,
    ) as app:
        yield Client(app)


def ask(
    prompt: str,
    *,
    model: str | None = None,
    system: str | None = None,
    files: "Files" = (),
    options: Mapping[str, Any] | None = None,
    schema: "Schema | None" = None,
) -> str:
    """Ask a model and return its reply, which is saved in a new Thread.

    It blocks, and also works where an event loop is already running, as in a notebook.
    """
    from concurrent.futures import ThreadPoolExecutor

    async def answer() -> str:
        async with open() as client:
            thread = await client.threads.new(model=model, system=system, options=options)
            return await thread.ask(prompt, files=files, schema=schema)

    # In a thread of its own, it neither needs the caller's loop nor touches its signal handlers.
    loop = asyncio.new_event_loop()
    task = loop.create_task(answer())
    with contextlib.closing(loop), ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)
            pool.submit(loop.run_until_complete, loop.shutdown_asyncgens())

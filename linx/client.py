"""What `linx.open()` yields: everything that the command line can do."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from linx.domain.homes import Homes
from linx.domain.session import BUILT_IN
from linx.wiring import Given, Wiring

if TYPE_CHECKING:
    from linx.domain.diagnosis import Diagnosis
    from linx.domain.thread import Attachment
    from linx.ports.acp import Transport
    from linx.ports.clock import Clock
    from linx.ports.desk import EditorServices
    from linx.ports.identity import Identity
    from linx.ports.model import ModelRuntime
    from linx.ports.pod import LocalStore, Pod
    from linx.ports.prompter import Prompter
    from linx.ports.session import ApprovalCallback, QuestionCallback, SessionOptions
    from linx.services.account import Account
    from linx.services.acp.backends import Backends
    from linx.services.approval.approvals import Approvals
    from linx.services.conversation.conversation import Conversation
    from linx.services.loop.loop import Loop
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.session.session import Files, Schema, Session
    from linx.services.session.sessions import Sessions
    from linx.services.session.threads import Threads
    from linx.services.symphony.symphony import Symphony


class Client:
    """One person's linx: their Pod, models, agents and loop."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    @property
    def homes(self) -> Homes:
        """The folders in use."""
        return self._wiring.homes

    @property
    def threads(self) -> "Threads":
        """Chat with a model."""
        from linx.services.session.threads import Threads

        return Threads(self.sessions)

    @property
    def sessions(self) -> "Sessions":
        """Find and search earlier Sessions."""
        return self._wiring.sessions

    @property
    def approvals(self) -> "Approvals":
        """List and decide the requests of any Session in this Pod, and revoke grants."""
        return self._wiring.approvals

    @property
    def providers(self) -> "Providers":
        """Connect model providers."""
        return self._wiring.providers

    @property
    def models(self) -> "Models":
        """List the models that can be used."""
        return self._wiring.models

    @property
    def backends(self) -> "Backends":
        """List the coding agents."""
        return self._wiring.backends

    @property
    def account(self) -> "Account":
        """Log in, and sync with a Solid Pod."""
        return self._wiring.account

    @property
    def loop(self) -> "Loop":
        """Plan and run a backlog."""
        return self._wiring.loop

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
        on_approval: "ApprovalCallback | None" = None,
        on_question: "QuestionCallback | None" = None,
        approval_timeout: float | None = None,
        stall_timeout: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> "contextlib.AbstractAsyncContextManager[Session]":
        """Open a Session with a backend, by default the built-in agent, for an `async with`.

        A request that no rule in `allow` or `deny` and no grant covers goes to `on_approval`,
        which returns True, False or a Verdict. Without one it is refused, unless someone decides
        it through `client.approvals` or the Pod within `approval_timeout` seconds.
        `options` may set the built-in agent's `effort`, `max_tokens` and `temperature`.
        """
        from linx.ports.session import SessionOptions

        chosen = SessionOptions(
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
        )
        return self.sessions.open(chosen)

    @contextlib.asynccontextmanager
    async def symphony(
        self,
        *,
        cwd: str | PathLike[str] | None = None,
        model: str | None = None,
        resume: str | None = None,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        on_approval: "ApprovalCallback | None" = None,
        on_question: "QuestionCallback | None" = None,
        approval_timeout: float | None = None,
    ) -> "AsyncIterator[Symphony]":
        """Open a Session with the Secretary and Symphony on. The rules hold for its workers too.

        The end of the `async with` stops any that still run, so call `wait()` before it.
        """
        from linx.ports.session import SessionOptions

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
        )
        async with self.sessions.open(options) as session:
            await session.switch(symphony=True)
            symphony = self._wiring.symphony(session, options)
            try:
                yield symphony
            finally:
                await symphony.close()

    def conversation(
        self, options: "SessionOptions", prompter: "Prompter | None" = None
    ) -> "Conversation":
        """What an interactive front-end drives, in an `async with`: queues, commands and auto."""
        from linx.wiring.conversation import conversation

        return conversation(self._wiring, options, prompter)

    async def sidecar(
        self,
        transport: "Transport",
        command: Sequence[str],
        options: "SessionOptions",
        on_stderr: Callable[[str], None],
    ) -> None:
        """Stand between a Codex client on `transport` and its server, until either goes away."""
        from linx.wiring.sidecar import sidecar

        await sidecar(self._wiring, transport, options).run(command, on_stderr)

    async def pick_session(self, options: "SessionOptions", prompter: "Prompter") -> str | None:
        """Let the person pick an earlier Session, and return its id."""
        from linx.services.conversation.lists import pick_session

        return await pick_session(self.sessions, options, prompter, self._wiring.clock.now())

    async def first_run(
        self, options: "SessionOptions", prompter: "Prompter", say: Callable[[str], None]
    ) -> "SessionOptions | None":
        """With no model to use, help the person to one. Returns None if they gave up."""
        from linx.wiring.terminal import first_run

        return await first_run(self._wiring, prompter, say).settle(options)

    @functools.cached_property
    def desk(self) -> "EditorServices":
        """What an editor draws on: earlier input, file names, `$EDITOR` and the clipboard."""
        from linx.wiring.terminal import desk

        return desk(self._wiring)

    async def doctor(self) -> "list[Diagnosis]":
        """Check this installation. Nothing is mended, and no model is asked."""
        from linx.wiring.doctor import checkup

        return await checkup(self._wiring).examine()

    def attachment(self, file: str | PathLike[str]) -> "Attachment":
        """Read a text file or an image, to send with a message."""
        return self._wiring.read_attachment(file)

    async def keep_unsent(self, text: str) -> str:
        """Save text that reached no Thread, and return the file's path."""
        return await self._wiring.keep_unsent(text)

    def on_notice(self, callback: Callable[[str], None]) -> Callable[[], None]:
        """Hear the warnings that belong to no Session, in place of whoever heard them before.

        Returns the function that hands them back. Unheard, they go to the log.
        """
        return self._wiring.notices.take_over(callback)

    def mask(self, text: str) -> str:
        """The text without any secret that this client has seen."""
        return self._wiring.secrets.mask(text)

    def log(self, error: BaseException) -> str:
        """Write an error's traceback to the log, and return the log's path."""
        self._wiring.log.append("failure", error=error)
        return str(self._wiring.log.path)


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
    given = Given(
        home=home, env=env, store=store, pod=pod, identity=identity, runtime=runtime, clock=clock
    )
    wiring = Wiring(given)
    if on_notice is not None:
        wiring.notices.add(on_notice)
    try:
        await wiring.account.start()
        yield Client(wiring)
    finally:
        await wiring.close()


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

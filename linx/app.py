"""The App: all that the front-ends need, which is more than the SDK offers. It is not public.

Front-ends import no service module. They call the App, and take the few service classes that they
name from here, where each is loaded when it is first used.
"""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from linx._util.lazy import lazy_names
from linx.domain.homes import Homes
from linx.wiring import Given, Wiring

if TYPE_CHECKING:
    from linx.domain.diagnosis import Diagnosis
    from linx.domain.thread import Attachment
    from linx.ports.acp import Transport
    from linx.ports.desk import EditorServices
    from linx.ports.prompter import Prompter
    from linx.ports.session import SessionOptions
    from linx.services.account import Account
    from linx.services.acp.backends import Backends
    from linx.services.approval.approvals import Approvals
    from linx.services.conversation.conversation import Conversation
    from linx.services.delivery.run import Run
    from linx.services.loop.loop import Loop
    from linx.services.models import Models
    from linx.services.providers import Providers
    from linx.services.session.session import Session
    from linx.services.session.sessions import Sessions
    from linx.services.session.threads import Threads
    from linx.services.setup.setup import LoopSetup
    from linx.services.symphony.symphony import Symphony


__all__ = ["Account", "App", "Conversation", "LoopSetup", "Run", "Session", "open_app"]

if not TYPE_CHECKING:
    __getattr__ = lazy_names(
        __name__,
        {
            "services.account": "Account",
            "services.conversation.conversation": "Conversation",
            "services.delivery.run": "Run",
            "services.session.session": "Session",
            "services.setup.setup": "LoopSetup",
        },
    )


class App:
    """The services of one person's linx, and the use cases that only a front-end has."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    @property
    def homes(self) -> Homes:
        return self._wiring.homes

    @property
    def threads(self) -> "Threads":
        from linx.services.session.threads import Threads

        return Threads(self.sessions)

    @property
    def sessions(self) -> "Sessions":
        return self._wiring.sessions

    @property
    def approvals(self) -> "Approvals":
        return self._wiring.approvals

    @property
    def providers(self) -> "Providers":
        return self._wiring.providers

    @property
    def models(self) -> "Models":
        return self._wiring.models

    @property
    def backends(self) -> "Backends":
        return self._wiring.backends

    @property
    def account(self) -> "Account":
        return self._wiring.account

    @property
    def loop(self) -> "Loop":
        return self._wiring.loop

    @contextlib.asynccontextmanager
    async def symphony(self, options: "SessionOptions") -> "AsyncIterator[Symphony]":
        """Open a Session with Symphony on. The end of the block stops its workers."""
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
        """Return what an interactive front-end drives, for an `async with`."""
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

    def stop_waiting(self) -> None:
        """Give up soon on a store that another program has locked, as the user has interrupted."""
        self._wiring.interrupts.send(None)

    def mask(self, text: str) -> str:
        """Return the text without any secret that linx has seen."""
        return self._wiring.secrets.mask(text)

    def log(self, error: BaseException) -> str:
        """Write an error's traceback to the log, and return the log's path."""
        self._wiring.log.append("failure", error=error)
        return str(self._wiring.log.path)


@contextlib.asynccontextmanager
async def open_app(
    *, on_notice: Callable[[str], None] | None = None, **given: Any
) -> AsyncIterator[App]:
    """Open the App for an `async with`. The arguments are those of `linx.open()`."""
    wiring = Wiring(Given(**given))
    if on_notice is not None:
        wiring.notices.add(on_notice)
    try:
        await wiring.account.start()
        yield App(wiring)
    finally:
        await wiring.close()

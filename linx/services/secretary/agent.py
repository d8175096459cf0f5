"""The Agent that linx itself is. Without a Toolbox it is `linx chat`."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from linx.domain.errors import AgentFailure, FailureClass, NotSignedIn
from linx.domain.events import EndReason, NoteLevel, SessionNote
from linx.domain.session import Usage
from linx.domain.thread import Role
from linx.ports.agent import AgentCommand, AgentHost, AgentOptions, Outcome, Prompt
from linx.ports.model import ContextOverflow, Finished, ModelRequest, ToolSpec
from linx.services.models import Models, Route
from linx.services.secretary.context import Context, Turn
from linx.services.secretary.summary import Summariser

if TYPE_CHECKING:
    from linx.services.secretary.toolbox import Toolbox

STEP_LIMIT = 500


class _ProviderGone(NotSignedIn):
    """What was said to one provider does not go to another unasked."""


class BuiltInAgent:
    commands: Sequence[AgentCommand] = ()
    last_words = ""

    def __init__(self, models: Models, toolbox: "Toolbox | None", options: AgentOptions) -> None:
        self._models, self._toolbox, self._stream = models, toolbox, options.stream
        self._may_move = options.model_was_named
        self._context = Context()
        self._host: AgentHost
        self.credential = ""

    def unenforceable(self, deny_rules: Sequence[str]) -> Sequence[str]:
        return ()

    async def start(self, host: AgentHost) -> None:
        self._host = host
        # A turn reports that. The start must succeed, so that /model can name another.
        with contextlib.suppress(_ProviderGone):
            await self._route(host.record.model)

    async def prompt(self, prompt: Prompt) -> Outcome:
        host = self._host
        route = await self._route(host.record.model)
        toolbox = self._toolbox if route.can_use_tools else None
        if self._toolbox and not toolbox:
            note = (
                "The embedded model is too small for tools, so it only chats. "
                "For work on files, connect another with `linx ai connect`."
            )
            host.emit(SessionNote(note, NoteLevel.WARNING))
        own = toolbox.instructions(host) if toolbox else ""
        system = (own, host.record.system, prompt.instructions)
        turn = self._context.begin(
            host, prompt, "\n\n".join(filter(None, system)), with_tools=toolbox is not None
        )
        usage = Usage()
        for _ in range(STEP_LIMIT):
            said, finished = await self._reply(
                route, turn, toolbox.specs(prompt) if toolbox else ()
            )
            usage += finished.usage
            # The calls of a reply that was cut short may lack the end of their arguments.
            if not finished.calls or finished.reason.cut_short:
                return Outcome(reason=finished.reason, usage=usage)
            if toolbox is None:
                raise AgentFailure(
                    f"{route.name} called a tool, and a chat has none. "
                    "Ask again, or run `linx` for an agent with tools.",
                    FailureClass.UNKNOWN,
                )
            results = await toolbox.run(host, prompt, finished.calls)
            if results is None:
                return Outcome(reason=EndReason.DECLINED, usage=usage)
            turn.add_step(said, finished, results)
        return Outcome(reason=EndReason.MAX_TURN_REQUESTS, usage=usage)

    async def models(self) -> Sequence[str]:
        return await self._models.choices()

    async def set_model(self, model: str) -> None:
        await self._route(model, named=True)

    async def forget(self) -> None:
        self._context = Context()

    async def close(self) -> None:
        """A command never outlives its call, so nothing is left to end."""

    async def _route(self, model: str | None, *, named: bool = False) -> Route:
        """Found again for each turn, as a login or a key may have changed since the last."""
        route = await self._models.route(model)
        moves = model is not None and "/" in model and route.name != model
        answered = (message.role is Role.ASSISTANT for message in self._host.history)
        if moves and not (named or self._may_move) and any(answered):
            raise _ProviderGone(
                f"This Thread is with {model}, whose provider is not connected. Connect it again, "
                "or send the Thread to another with --model or /model."
            )
        self.credential, self._may_move = route.source.credential, False
        if route.name != self._host.record.model:
            self._host.remember(model=route.name)
        return route

    async def _reply(
        self, route: Route, turn: Turn, tools: Sequence[ToolSpec]
    ) -> tuple[str, Finished]:
        """What the model says next. The context is shortened until it fits."""
        summariser = Summariser(route, self._host.emit)
        while True:
            request = ModelRequest(
                model=route.model, messages=turn.messages(), tools=tools, stream=self._stream
            )
            try:
                said, finished = await route.ask(request, self._host.emit)
            except ContextOverflow:
                if not turn.can_shorten:
                    raise
                await turn.shorten(summariser.summarise)
            else:
                turn.keep_summary()
                return said, attrs.evolve(finished, usage=finished.usage + summariser.usage)

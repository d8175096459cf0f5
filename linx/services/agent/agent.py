"""The Agent that linx itself is: ask the model, run its calls, and repeat.

Without a Toolbox it is `linx chat`.
"""

import contextlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from linx._util.ids import short_id
from linx.domain.approval import Mode
from linx.domain.errors import AgentFailure, FailureClass, NotSignedIn
from linx.domain.events import (
    AssistantDelta,
    EndReason,
    Event,
    NoteLevel,
    SessionNote,
    ThoughtDelta,
)
from linx.domain.session import SessionRecord
from linx.domain.thread import Part, PartKind, Role
from linx.domain.turn import ReplyRecorded
from linx.domain.usage import ContextUse
from linx.ports.agent import (
    PLAN_NOTE,
    AgentCommand,
    AgentHost,
    AgentOptions,
    Outcome,
    Prompt,
    compacted_note,
)
from linx.ports.model import (
    ContextOverflow,
    Finished,
    ModelRequest,
    ReasoningRejected,
    calls_in,
    parts_of,
)
from linx.services.agent.context import Instructions, TurnContext, current_history
from linx.services.agent.history import NEARLY_FULL, ModelHistory, Summariser, user_message
from linx.services.models import Models, Route

if TYPE_CHECKING:
    from linx.services.agent.toolbox import Toolbox

STEP_LIMIT = 500
# The share of the model's context from which the earlier part is summarised.
COMPACT_AT = 0.85
# The tokens from which the size of the context is worth a request or the loading of a list.
_WINDOW_LOOKUP_TOKENS = 8000
# How providers name that size when they refuse a request.
_WINDOW = re.compile(
    r"(?:(?:context|prompt) (?:length|size|window)(?: is| of)?|tokens allowed|limit of|tokens >)"
    r" \(?(\d{3,9})\b"
)
# The usual ones. Each model has its own, so the provider judges the word.
_EFFORTS = ("low", "medium", "high")


class _ProviderGone(NotSignedIn):
    """The Thread's provider is no longer connected.

    Its history is sent to no other provider unless the user asks for that.
    """


class BuiltInAgent:
    """An Agent that is a model with linx's own tools."""

    commands: Sequence[AgentCommand] = ()
    stderr_tail = ""

    def __init__(self, models: Models, toolbox: "Toolbox | None", options: AgentOptions) -> None:
        self._models, self._toolbox, self._options = models, toolbox, options
        self._may_change_provider = options.model_was_named
        self._history: ModelHistory | None = None
        self._call_ids: set[str] = set()
        self._listed_windows: dict[str, int | None] = {}
        self._host: AgentHost
        self.credential = ""

    def unenforceable(self, deny_rules: Sequence[str]) -> Sequence[str]:
        return ()

    async def start(self, host: AgentHost) -> None:
        self._host = host
        if self._options.mcp is not None:
            self._options.mcp.start(host)
        # A turn reports that. The start must succeed, so that /model can name another.
        with contextlib.suppress(_ProviderGone):
            await self._route(host.record.model)

    async def prompt(self, prompt: Prompt) -> Outcome:
        host = self._host
        route = await self._route(host.record.model)
        toolbox = self._toolbox_for(route)
        if toolbox and host.record.mode is Mode.PLAN:
            told = f"{prompt.instructions}\n\n{PLAN_NOTE}".lstrip()
            prompt = attrs.evolve(prompt, read_only=True, instructions=told)
        if toolbox:
            toolbox.begin_turn()
        context = await self._context(route, toolbox, prompt)
        if prompt.compaction is not None:
            return await self._compact(route, context, prompt.compaction)
        request = ModelRequest(
            model=route.model,
            messages=(),
            stream=self._options.stream,
            options=self._models.options(host.record.options),
            schema=prompt.schema.document if prompt.schema else None,
            cache_key=host.record.thread_id,
            # A chat's text may be going down a pipe, where it cannot be taken back.
            may_restart=toolbox is not None,
        )
        for _ in range(STEP_LIMIT):
            offer = await self._with_mcp_tools(prompt) if toolbox else prompt
            request = attrs.evolve(request, tools=toolbox.specs(offer) if toolbox else ())
            said, finished = await self._reply(route, request, context)
            # A reply that was cut short may lack the end of a call, and is never sent back.
            parts = [] if finished.reason.cut_short else self._parts(said, finished, context)
            calls = calls_in(parts)
            if calls and toolbox is None:
                raise AgentFailure(
                    f"{route.name} called a tool, and a chat has none. "
                    "Ask again, or run `linx` for an agent with tools.",
                    FailureClass.UNKNOWN,
                )
            if prompt.schema and not calls and not finished.reason.cut_short:
                host.emit(AssistantDelta(prompt.schema.fitting_json(said)))
            reply = context.native_reply(
                finished, [_with_sendable_arguments(part) for part in parts]
            )
            host.emit(ReplyRecorded(attrs.evolve(reply, price_id=route.source.price_id)))
            await self._report_context(route, context)
            if toolbox is None or not calls:
                return Outcome(reason=finished.reason)
            if prompt.before_tools:
                await prompt.before_tools()
            uses = await toolbox.run(host, offer, calls)
            if uses is None:
                return Outcome(reason=EndReason.DECLINED)
            context.add_step(reply, uses)
            if toolbox.repeats.end_step():
                note = f"{route.name} kept making the same calls, so its turn was ended."
                host.emit(SessionNote(note, NoteLevel.WARNING))
                break
            while steer := host.steers.take():
                context.add_steer(user_message(steer.text, steer.attachments))
                host.steers.confirm(steer)
        return Outcome(reason=EndReason.MAX_TURN_REQUESTS)

    def steers_mid_turn(self) -> bool:
        return self._toolbox is not None

    async def efforts(self) -> Sequence[str]:
        return _EFFORTS

    async def check_settings(self, record: SessionRecord) -> None:
        """Do nothing: it keeps to any mode, and its provider judges the effort."""

    async def models(self) -> Sequence[str]:
        return await self._models.choices()

    async def set_model(self, model: str) -> None:
        await self._route(model, named=True)

    async def forget(self) -> None:
        self._history = None

    async def close(self) -> None:
        if self._toolbox is not None:
            await self._toolbox.close()

    async def _route(self, model: str | None, *, named: bool = False) -> Route:
        """Find the model. Each turn does, as a login or a key may have changed since the last."""
        route = await self._models.route(model, priced=self._options.priced)
        moves = model is not None and "/" in model and route.name != model
        answered = (message.role is Role.ASSISTANT for message in self._host.history)
        if moves and not (named or self._may_change_provider) and any(answered):
            raise _ProviderGone(
                f"This Thread is with {model}, whose provider is not connected. Connect it again, "
                "or send the Thread to another with --model or /model."
            )
        self.credential, self._may_change_provider = route.source.credential, False
        if route.name != self._host.record.model:
            self._host.remember(model=route.name)
        return route

    async def _with_mcp_tools(self, prompt: Prompt) -> Prompt:
        """Return the prompt with the servers' tools, which may change from step to step."""
        tools = await self._options.mcp.tools() if self._options.mcp else ()
        return attrs.evolve(prompt, extra_tools=(*tools, *prompt.extra_tools))

    def _toolbox_for(self, route: Route) -> "Toolbox | None":
        if self._toolbox and not route.can_use_tools:
            note = (
                "The embedded model is too small for tools, so it only chats. "
                "For work on files, connect another with `linx ai connect`."
            )
            self._host.emit(SessionNote(note, NoteLevel.WARNING))
            return None
        return self._toolbox

    async def _context(
        self, route: Route, toolbox: "Toolbox | None", prompt: Prompt
    ) -> TurnContext:
        host = self._host
        history = current_history(self._history, host, route.name, with_tools=toolbox is not None)
        self._history = history
        instructions = Instructions(
            brief=toolbox.system_prompt.brief(host) if toolbox else "",
            sections=await toolbox.system_prompt.sections(host) if toolbox else None,
            from_user="\n\n".join(filter(None, [host.record.system, prompt.instructions])),
        )
        return TurnContext(
            history, host, instructions, user_message(prompt.text, prompt.attachments)
        )

    async def _reply(
        self, route: Route, request: ModelRequest, context: TurnContext
    ) -> tuple[str, Finished]:
        """Get the model's next reply, shortening a context that is nearly full or is refused."""
        window = await self._window(route, context)
        if window and context.tokens > window * COMPACT_AT and context.is_worth_shortening:
            await context.shorten(Summariser(route, self._host.emit, NEARLY_FULL).summarise)
        summariser = Summariser(route, self._host.emit)
        watch = self._host.emit if request.schema is None else self._emit_text_as_thought
        while True:
            try:
                reply = await route.ask(attrs.evolve(request, messages=context.messages()), watch)
            except ContextOverflow as overflow:
                self._learn_window(route, overflow)
                if not context.can_shorten:
                    raise
                await context.shorten(summariser.summarise)
            except ReasoningRejected:
                if not context.drop_reasoning():
                    raise
            else:
                if context.keep_summary():
                    self._history = context.history
                return reply

    async def _compact(self, route: Route, context: TurnContext, keep: str) -> Outcome:
        before, host = context.tokens, self._host
        if await context.summarise_all(Summariser(route, host.emit, "", keep).summarise):
            self._history = None
            host.emit(compacted_note(ContextUse(before), ContextUse(context.tokens)))
            await self._report_context(route, context)
        else:
            host.emit(SessionNote("There is nothing to compact."))
        return Outcome(reason=EndReason.END_TURN)

    async def _report_context(self, route: Route, context: TurnContext) -> None:
        self._host.report_context(ContextUse(context.tokens, await self._window(route, context)))

    async def _window(self, route: Route, context: TurnContext) -> int | None:
        """Return how many tokens the model takes: as it once said in a refusal, or as listed."""
        if learnt := self._host.record.notes.get("windows", {}).get(route.name):
            return int(learnt)
        if route.name not in self._listed_windows:
            # Where no cost is shown, no meter is either, and only a summary needs the size.
            is_large = context.tokens >= _WINDOW_LOOKUP_TOKENS and (
                self._options.priced or context.is_worth_shortening
            )
            # Once a reply was priced, the list is loaded anyway.
            is_at_hand = route.list_price is not None and context.has_reply
            if is_large or is_at_hand:
                window = await self._models.window(route, may_ask=is_large)
                if window or is_large:
                    self._listed_windows[route.name] = window
        return self._listed_windows.get(route.name)

    def _learn_window(self, route: Route, overflow: ContextOverflow) -> None:
        if found := _WINDOW.search(str(overflow)):
            notes = self._host.record.notes
            windows = {**notes.get("windows", {}), route.name: int(found[1])}
            self._host.remember(notes={**notes, "windows": windows})

    def _emit_text_as_thought(self, event: Event) -> None:
        """Keep a reply in the record, but out of the answer until it is known to fit the schema."""
        self._host.emit(ThoughtDelta(event.text) if isinstance(event, AssistantDelta) else event)

    def _parts(self, said: str, finished: Finished, context: TurnContext) -> list[Part]:
        """Return a reply's parts, with an id for each call that no earlier call has."""
        parts = []
        for part in finished.parts or parts_of(said, finished.calls, finished.extra):
            if part.kind is PartKind.CALL:
                # Some servers number their calls from 0 in every reply.
                if part.call_id in self._call_ids or part.call_id in context.history.call_ids:
                    part = attrs.evolve(part, call_id=short_id(9))
                self._call_ids.add(part.call_id)
                part = attrs.evolve(part, name=part.name or "unnamed")
            parts.append(part)
        return parts


def _with_sendable_arguments(part: Part) -> Part:
    if part.kind is not PartKind.CALL:
        return part
    # Only now, as a chat loads none of the tools' code.
    from linx.services.agent.tool import valid_arguments_json

    return attrs.evolve(part, text=valid_arguments_json(part.text))

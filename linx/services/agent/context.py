"""What the model is sent in one turn: the Thread so far, the prompt, and the turn's own steps."""

from collections.abc import Awaitable, Callable, Sequence

import attrs

from linx.domain.thread import NativeReply, Part, PartKind
from linx.domain.tools import ToolUse
from linx.ports.agent import AgentHost
from linx.ports.model import Finished, ModelMessage
from linx.services.agent.history import (
    ModelHistory,
    reply_and_results,
    size_of,
    turn_summary_note,
    without_reasoning,
)
from linx.services.agent.prompt_sections import PromptSections

# Takes the summary so far and what it should also cover.
Summarise = Callable[[str, Sequence[ModelMessage]], Awaitable[str]]

_CHARACTERS_PER_TOKEN = 4


@attrs.frozen(kw_only=True)
class Instructions:
    """The parts of the system text. `sections` is stored PromptSections, or None for a chat."""

    brief: str = ""
    sections: str | None = None
    from_user: str = ""


def current_history(
    known: ModelHistory | None, host: AgentHost, model: str, *, with_tools: bool
) -> ModelHistory:
    """Return the Thread's ModelHistory, the `known` one brought up to date if that fits."""
    fits = known and (known.model, known.with_tools) == (model, with_tools)
    if not (known and fits and known.is_start_of(host.history)):
        notes, moved = host.record.notes, host.record.has_changed_agent
        known = ModelHistory(model=model, with_tools=with_tools, has_foreign_tools=moved)
        # A summary that covers a Message which was since rewound is void.
        if any(message.id == notes.get("summaryThrough") for message in host.history):
            known.summary, known.through = notes["summary"], notes["summaryThrough"]
    known.catch_up(host.history)
    return known


class TurnContext:
    """The messages of a running turn. They only grow, unless the model refuses them."""

    def __init__(
        self,
        history: ModelHistory,
        host: AgentHost,
        instructions: Instructions,
        prompt: ModelMessage,
    ) -> None:
        self.history = history
        self._host, self._instructions, self._prompt = host, instructions, prompt
        self._past = history.messages
        self._sections_note = history.sections_note(instructions.sections)
        self._steps: list[list[ModelMessage]] = []
        self._summary_is_new = False
        self._summary_note = _summary_note(history)
        # What the next reply must keep, so that later turns repeat the request that led to it.
        self._new_sections = (
            None if instructions.sections == history.last_sections else instructions.sections
        )
        self._reasoning_was_reset = False
        self._own_summary_is_new = False
        self._own_summary = ""
        self._own_summary_note: list[ModelMessage] = []
        # The tokens that the provider last counted, and the characters that were added since.
        self._counted = host.record.context.used if host.record.context else 0
        self._added = size_of([prompt])
        self.has_reply = False

    def messages(self) -> list[ModelMessage]:
        return [*self._system(), *self._summary_note, *self._past, *self._this_turn()]

    def native_reply(self, finished: Finished, parts: Sequence[Part]) -> NativeReply:
        """Return what to store with a reply to the present messages."""
        is_plain = len(parts) == 1 and parts[0].kind is PartKind.TEXT and not parts[0].opaque
        native = NativeReply(
            model=self.history.model,
            api=finished.api,
            parts=() if is_plain else tuple(parts),
            usage=finished.usage,
            guide=self._new_sections,
            reasoning_reset=self._reasoning_was_reset,
            turn_summary=self._own_summary if self._own_summary_is_new else "",
            steps_kept=len(self._steps) if self._own_summary_is_new else 0,
        )
        self._counted, self._added = finished.usage.total, 0
        self.has_reply = True
        self._new_sections, self._reasoning_was_reset, self._own_summary_is_new = None, False, False
        return native

    def add_step(self, reply: NativeReply, uses: Sequence[ToolUse]) -> None:
        self._steps.append(reply_and_results(reply.api, reply.parts, uses))
        self._added += size_of(self._steps[-1][1:])

    def add_steer(self, steer: ModelMessage) -> None:
        """Add the user's message after the latest step."""
        self._steps[-1].append(steer)
        self._added += size_of([steer])

    @property
    def tokens(self) -> int:
        """The size of the next request: counted as far as the provider has, and else estimated."""
        if not self._counted:
            return self._size() // _CHARACTERS_PER_TOKEN
        return self._counted + self._added // _CHARACTERS_PER_TOKEN

    @property
    def is_worth_shortening(self) -> bool:
        """Whether a summary would free a good part. It leaves the prompt and the latest step."""
        return self.history.size + sum(map(size_of, self._steps[:-1])) > self._size() / 4

    async def summarise_all(self, summarise: Summarise) -> bool:
        """Put a summary in place of the Thread and this prompt. Return False if it is empty."""
        if not self._past:
            return False
        summary = await summarise(self.history.summary, self._past)
        self.history = attrs.evolve(self.history, summary=summary, through=self._host.turn_id)
        self._past, self._summary_note = [], _summary_note(self.history)
        self._counted, self._summary_is_new = 0, True
        return self.keep_summary()

    def drop_reasoning(self) -> bool:
        """Leave out all reasoning so far. Return False if that was just done."""
        if self._reasoning_was_reset:
            return False
        self._reasoning_was_reset = True
        self._past = without_reasoning(self._past)
        self._steps = [without_reasoning(step) for step in self._steps]
        return True

    @property
    def can_shorten(self) -> bool:
        return bool(self._past or self._steps)

    async def shorten(self, summarise: Summarise) -> None:
        """Summarise the earlier turns, or else this turn's own steps. The prompt stays whole."""
        self._counted = 0
        if self._past:
            cut, history = self._cut(), self.history
            summary = await summarise(history.summary, self._past[:cut])
            self.history = attrs.evolve(history, summary=summary, through=history.sources[cut - 1])
            self.history.catch_up(self._host.history)
            self._past, self._summary_note = self.history.messages, _summary_note(self.history)
            self._summary_is_new = True
            if self._reasoning_was_reset:
                self._past = without_reasoning(self._past)
        else:
            cut = max(len(self._steps) - 1, 1)
            early = [message for step in self._steps[:cut] for message in step]
            self._own_summary = await summarise(self._own_summary, early)
            self._own_summary_note = [turn_summary_note(self._own_summary)]
            self._own_summary_is_new = True
            del self._steps[:cut]

    def keep_summary(self) -> bool:
        """Store a new summary with the Session, and return whether there was one.

        Call it once the summary has helped, so that a prompt which is too long by itself costs
        the Thread nothing.
        """
        is_new, self._summary_is_new = self._summary_is_new, False
        if is_new:
            notes = {"summary": self.history.summary, "summaryThrough": self.history.through}
            self._host.remember(notes={**self._host.record.notes, **notes})
        return is_new

    def _this_turn(self) -> list[ModelMessage]:
        steps = (message for step in self._steps for message in step)
        return [self._prompt, *self._sections_note, *self._own_summary_note, *steps]

    def _size(self) -> int:
        """Return the size of `messages`, without going through the earlier turns again."""
        rest = [*self._system(), *self._summary_note, *self._this_turn()]
        return self.history.size + size_of(rest)

    def _system(self) -> list[ModelMessage]:
        given, first_sections = self._instructions, self.history.first_sections
        sections = (
            given.sections if first_sections is None or given.sections is None else first_sections
        )
        parts = (
            given.brief,
            sections and PromptSections.from_stored(sections).system_text(),
            given.from_user,
        )
        text = "\n\n".join(filter(None, parts))
        return [ModelMessage("system", text)] if text else []

    def _cut(self) -> int:
        """Return the index of the first earlier message to keep when the rest is summarised.

        Whole turns are kept, as many as fit with this one in a third of the request.
        """
        left = total = self._size()
        for index, message in enumerate(self._past):
            if index and message.role == "user" and left <= total / 3:
                return index
            left -= size_of([message])
        return len(self._past)


def _summary_note(history: ModelHistory) -> list[ModelMessage]:
    # Not in the system text, which can then stay cached.
    text = f"A summary of the conversation's earlier part:\n{history.summary}"
    return [ModelMessage("user", text)] if history.summary else []

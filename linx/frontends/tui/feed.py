"""Turning a Session's events into the items of a transcript."""

from collections.abc import Callable, Sequence

from linx.domain import events
from linx.domain.approval import Decider, Verdict
from linx.domain.events import EndReason, Event, NoteLevel, PlanEntry
from linx.domain.thread import Attachment, Message, Role
from linx.domain.tools import ToolUse
from linx.frontends.tui import items
from linx.frontends.tui.blocks import Block, Splitter, split
from linx.frontends.tui.items import (
    Item,
    NoteItem,
    PlanItem,
    PromptItem,
    ReplyItem,
    ThoughtItem,
    ToolItem,
)
from linx.frontends.tui.transcript import Transcript
from linx.presentation.wording import Translator

_VERDICTS = {
    Verdict.ACCEPT: "feed.accept",
    Verdict.ACCEPT_FOR_SESSION: "feed.accept_for_session",
    Verdict.ACCEPT_ALWAYS: "feed.accept_always",
    Verdict.DECLINE: "feed.decline",
    Verdict.CANCEL: "feed.cancel",
}
# What is being done while a `!COMMAND` runs.
RUNNING = "Running"
_DECIDERS = (Decider.RULE, Decider.GRANT, Decider.SECRETARY, Decider.NOBODY)
_NOTES: dict[NoteLevel, Callable[[str], Item]] = {
    NoteLevel.INFO: items.info,
    NoteLevel.WARNING: items.warning,
    NoteLevel.PROGRESS: items.aside,
    NoteLevel.DEBUG: lambda text: items.aside(text, tight=True),
}


class _Stream:
    """A reply or a thought as it arrives: finished blocks, then one that still grows."""

    def __init__(self, transcript: Transcript, *, thought: bool) -> None:
        self.thought = thought
        self._transcript = transcript
        self._splitter = Splitter()
        self._first: Block | None = None
        self._numbers = [transcript.add(Item())]

    def feed(self, text: str) -> None:
        for block in self._splitter.feed(text):
            self._show(block)
            self._first = self._first or block
            self._numbers.append(self._transcript.add(Item()))
        self._show(self._splitter.tail)

    def _show(self, block: Block) -> None:
        item = ThoughtItem(block, first=self._first is None) if self.thought else ReplyItem(block)
        self._transcript.replace(self._numbers[-1], item)

    def erase(self) -> None:
        for number in self._numbers:
            self._transcript.replace(number, Item())


class Feed:
    """Builds a Transcript from a Session's history and events."""

    def __init__(
        self,
        history: Sequence[Message] = (),
        folder: str = "",
        translator: Translator = items.ENGLISH,
    ) -> None:
        past, self._translator = tuple(history), translator
        self.transcript = Transcript(items.items_of(message, folder) for message in reversed(past))
        replies = (message.text for message in reversed(past) if message.role is Role.ASSISTANT)
        self.last_reply = next(filter(None, replies), "")
        self.plan: tuple[PlanEntry, ...] = ()
        # What the agent is busy with, in a few words.
        self.doing = ""
        self.folder = folder
        self._stream: _Stream | None = None
        self._reply: _Stream | None = None
        self._tools: dict[str, int] = {}
        self._steer_files: dict[str, tuple[Attachment, ...]] = {}
        self._progress: int | None = None
        self._expected: int | None = None

    def add(self, item: Item) -> int:
        return self.transcript.add(item)

    def expect(self, text: str) -> None:
        """Show a message at once, though its turn starts only when the agent has."""
        self._expected, self.doing = self.add(PromptItem(text)), "Starting"

    def on_event(self, event: Event) -> None:
        match event:
            case events.AssistantDelta():
                self._on_delta(event.text, thought=False)
            case events.ThoughtDelta():
                self._on_delta(event.text, thought=True)
            case events.AssistantRestarted() if self._reply:
                self._reply.erase()
                self._stream = self._reply = None
            case events.AssistantDone():
                self.last_reply = event.text or self.last_reply
                self._stream = self._reply = None
            case events.MessagePosted():
                self._on_posted(event.text)
            case ToolUse():
                self._on_tool(event)
            case events.PlanUpdated():
                self.plan = event.entries
            case events.TurnStarted():
                self._on_turn_started(PromptItem(event.text, event.author))
            case events.TurnEnded():
                self._on_turn_ended(event.reason)
            case events.SessionNote():
                self._on_note(event)
            case _:
                self._on_non_agent_event(event)

    def _on_non_agent_event(self, event: Event) -> None:
        """Show an event that is not the agent's own work: an error, a steer or an answer."""
        match event:
            case events.SteerQueued():
                self._steer_files[event.steer_id] = event.attachments
            case events.SteerDelivered():
                self._stream = None
                self.add(PromptItem(event.text))
                for file in self._steer_files.pop(event.steer_id, ()):
                    self.add(items.attached(file))
            case events.ErrorOccurred():
                self.add(items.error(event.message))
            case events.ApprovalDecided() if event.by is not Decider.SESSION:
                self.add(self._decision(event))
            case events.InputAnswered() if event.by is not Decider.SESSION:
                self.add(self._answer(event))

    def _on_turn_started(self, said: PromptItem) -> None:
        if self._expected is None:
            self.add(said)
        else:
            self.transcript.replace(self._expected, said)
        self._expected, self.doing = None, "Working"

    def _on_delta(self, text: str, *, thought: bool) -> None:
        if self._stream is None or self._stream.thought != thought:
            self._stream = _Stream(self.transcript, thought=thought)
        if not thought:
            self._reply = self._stream
        self.doing = "Thinking" if thought else "Writing"
        self._stream.feed(text)

    def _on_posted(self, text: str) -> None:
        self.last_reply, self._stream = text, None
        for block in split(text):
            self.add(ReplyItem(block))

    def _on_tool(self, use: ToolUse) -> None:
        if use.id not in self._tools:
            self._stream = None
            self._tools[use.id] = self.add(Item())
        self.transcript.replace(self._tools[use.id], ToolItem(use, self.folder, self._translator))
        self.doing = "Working"
        if use.name == items.SHELL:
            self.doing = "" if use.finished else RUNNING

    def _on_turn_ended(self, reason: EndReason) -> None:
        if self.plan:
            self.add(PlanItem(self.plan, self._translator))
        if reason is EndReason.CANCELLED:
            self.add(items.warning(self._translator("feed.end.cancelled")))
        self._stream = self._reply = None
        self._tools.clear()
        self.plan, self.doing = (), ""

    def _on_note(self, note: events.SessionNote) -> None:
        item = _NOTES[note.level](note.message)
        if note.level is not NoteLevel.PROGRESS:
            self.add(item)
        elif self._progress is not None and self.transcript.is_last(self._progress):
            self.transcript.replace(self._progress, item)
        else:
            self._progress = self.add(item)

    @property
    def _last_title(self) -> str:
        last = self.transcript.last
        return items.relative_to(self.folder, last.use.title) if isinstance(last, ToolItem) else ""

    def _decision(self, event: events.ApprovalDecided) -> Item:
        who = self._translator("feed.by.pod") if event.remote else self._by(event.by)
        who = self._translator("feed.by.device", device=event.device) if event.device else who
        subject = " ".join(items.relative_to(self.folder, event.message[:200]).split())
        said_above = subject in self._last_title
        needs_reason = event.by is Decider.SECRETARY or not event.verdict.allows
        reason = f" ({event.reason})" if event.reason and needs_reason else ""
        verdict = (
            "dim" if event.verdict.allows else "warn",
            self._translator(_VERDICTS[event.verdict]) + who,
        )
        about = reason if said_above else f": {subject}{reason}"
        return NoteItem(("dim", "  ↳ "), (verdict, ("dim", about)), tight=True)

    def _answer(self, event: events.InputAnswered) -> Item:
        if event.content is None:
            return items.aside(self._translator("feed.unanswered"))
        answer = "; ".join(
            ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            for value in event.content.values()
        )
        device = event.device and self._translator("feed.by.device", device=event.device)
        who = device or self._by(event.by)
        return items.aside(self._translator("feed.answered", who=who, answer=answer))

    def _by(self, decider: Decider) -> str:
        return self._translator(f"feed.by.{decider}") if decider in _DECIDERS else ""

"""Between the screen and a Conversation: its events come in, and what is typed goes out."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from linx.app import App
from linx.domain import events
from linx.domain.conversation import CommandOutput, PromptReturned, SessionOpened
from linx.domain.errors import LinxError
from linx.domain.thread import Attachment
from linx.frontends.tui import items, status
from linx.frontends.tui.cards import Cards
from linx.frontends.tui.feed import Feed
from linx.frontends.tui.terminal import Terminal
from linx.presentation.commands import LABELS, find_command, split_command

if TYPE_CHECKING:
    from linx.app import Conversation
    from linx.frontends.tui.workers import WorkersPanel

# A file that will go with the next message. It gives None if it could not be read.
Chip = asyncio.Future[Attachment | None]


class ConversationView:
    """Routes a Conversation's events to the transcript, the cards and the workers' view.

    It is drawn before there is a Conversation, and lasts from one Session to the next.
    """

    def __init__(self, app: App, terminal: Terminal) -> None:
        self._app, self._terminal = app, terminal
        self.conversation: Conversation | None = None
        self.feed = Feed()
        self.feed.add(status.welcome())
        self.cards = Cards(
            terminal,
            items.ENGLISH,
            lambda id, verdict, reason, wider: self.run_in_background(
                app.approvals.decide(id, verdict, reason=reason, widened=wider)
            ),
            lambda id, content: self.run_in_background(app.approvals.answer(id, content)),
            widens=True,
        )
        self.has_workers = False
        # Puts a message and its files back into the editor.
        self.put_back: Callable[[str, Sequence[Attachment]], None] = lambda text, files: None
        self._early: list[items.Item] = []
        self._started: events.SessionStarted | None = None
        self._greeting: int | None = None

    @cached_property
    def workers(self) -> "WorkersPanel":
        from linx.frontends.tui.workers import RunBoard, WorkersPanel

        return WorkersPanel(RunBoard(items.ENGLISH))

    @property
    def at_work(self) -> bool:
        return self.has_workers and self.conversation is not None and self.conversation.has_workers

    def run_in_background(self, work: Coroutine[Any, Any, object]) -> None:
        """Run the work in a task. A LinxError is shown, and ends nothing."""

        async def reporting() -> None:
            try:
                await work
            except LinxError as error:
                self.show(items.error(str(error)))

        self._terminal.spawn(reporting()).add_done_callback(lambda _: work.close())

    def takes_files(self, text: str) -> bool:
        """Return whether files can go with a text. Before a Session, any command might do."""
        if self.conversation is None:
            return not text.startswith("!") and not find_command((split_command(text) or ("",))[0])
        return self.conversation.takes_files(text)

    def show(self, item: items.Item) -> None:
        """Add an item to the transcript. One from before the first Session is carried over."""
        self.feed.add(item)
        if self.conversation is None:
            self._early.append(item)
        self._terminal.redraw()

    def show_text(self, text: str) -> None:
        """Show linx's own text.

        If it ends with an address, which is too long to select, the copy key copies that.
        """
        self.show(items.ListingItem(text))
        if items.is_address(address := text.rpartition("\n")[2]):
            self.feed.last_reply = address
            self.show(items.aside(f"{LABELS['copy']} copies the address.", tight=True))
        else:
            self._show_from_start()

    def _show_from_start(self) -> None:
        if self.conversation is None or not self.conversation.busy:
            self.feed.transcript.to_last()

    def follow(self, conversation: "Conversation") -> None:
        """Subscribe to the Conversation's events."""

        def on_event(event: events.Event) -> None:
            with self._terminal.guarded():
                self._on_event(conversation, event)
                self._terminal.redraw()

        def on_change() -> None:
            self._terminal.notifier.working(conversation.busy or conversation.has_workers)
            self._terminal.redraw()

        conversation.subscribe(on_event)
        conversation.on_change(on_change)

    def _on_event(self, conversation: "Conversation", event: events.Event) -> None:
        match event:
            case SessionOpened():
                self.conversation, self._started = conversation, None
                self._reset_feed(conversation)
                self._greeting = self.feed.add(self._greet(conversation))
                while self._early:
                    self.feed.add(self._early.pop(0))
            case events.AgentChanged():
                # The greeting stays true of the messages below it.
                self._greeting = None
            case events.SessionStarted() if self._greeting is not None:
                self._started = event
                self.feed.transcript.replace(self._greeting, self._greet(conversation))
            case events.SessionRewound():
                self._reset_feed(conversation)
                self._greeting = self.feed.add(items.Item())
            case PromptReturned():
                self.put_back(event.text, event.files)
            case CommandOutput(language="diff"):
                self.show(items.PatchItem(event.text))
                self._show_from_start()
            case CommandOutput():
                self.show_text(event.text)
            case _ if _is_run_event(event):
                self.has_workers = True
                self.workers.on_event(event, self.cards)
            case _:
                self.feed.on_event(event)
                self.cards.on_event(event, self.feed.folder)

    def _reset_feed(self, conversation: "Conversation") -> None:
        self.feed = Feed(conversation.session.messages, conversation.session.record.workspace)

    def _greet(self, conversation: "Conversation") -> items.Item:
        home = str(self._app.homes.user)
        resumed = conversation.options.resume is not None
        return status.greeting(conversation.session.record, home, resumed, self._started)


def _is_run_event(event: events.Event) -> bool:
    # Loaded with the first event, as it would add a tenth to the time of the first frame.
    from linx.domain.delivery.events import LoopEvent

    return isinstance(event, LoopEvent)


class _Input(NamedTuple):
    text: str
    follow_up: bool
    chips: Sequence[Chip]
    typed: bool


class InputQueue:
    """Submits what was typed in order, also what was typed before the Conversation was open."""

    def __init__(self, app: App, view: ConversationView, terminal: Terminal) -> None:
        self._app, self._view, self._terminal = app, view, terminal
        self._waiting: deque[_Input] = deque()
        self._added = asyncio.Event()
        self._command: asyncio.Task[None] | None = None
        self._command_name = ""

    @property
    def unsent(self) -> list[str]:
        return [each.text for each in self._waiting]

    @property
    def runs_command(self) -> bool:
        return self._command is not None and not self._command.done()

    @property
    def doing(self) -> str:
        if self.runs_command:
            return f"Running /{self._command_name}"
        return "Starting" if self._waiting else ""

    def add(
        self, text: str, *, follow_up: bool = False, chips: Sequence[Chip] = (), typed: bool = False
    ) -> None:
        """Queue a text. Only one that was `typed` in the editor can be a `!COMMAND`."""
        self._waiting.append(_Input(text, follow_up, chips, typed))
        self._added.set()

    def stop(self) -> None:
        """Stop the turn, or else a command that takes long."""
        conversation = self._view.conversation
        if conversation and conversation.busy:
            self._view.run_in_background(conversation.cancel())
        elif self._command:
            self._command.cancel()

    async def serve(self, conversation: "Conversation") -> None:
        """Submit each text as it is added, until cancelled."""
        while await self._added.wait():
            self._added.clear()
            while self._waiting:
                text, follow_up, chips, typed = self._waiting[0]
                if chips and conversation.takes_files(text):
                    await self._send(conversation, text, follow_up, chips)
                elif command := split_command(text):
                    self._waiting.popleft()
                    if chips:
                        self._view.put_back("", [file for chip in chips if (file := await chip)])
                    running = self._terminal.spawn(conversation.submit(text, follow_up=follow_up))
                    self._command, self._command_name = running, command[0]
                    await asyncio.wait([running])
                elif typed and text.startswith("!"):
                    self._waiting.popleft()
                    await conversation.submit(text, typed=True)
                else:
                    await self._send(conversation, text, follow_up, chips)

    async def _send(
        self, conversation: "Conversation", text: str, follow_up: bool, chips: Sequence[Chip]
    ) -> None:
        chosen = [file for chip in chips if (file := await chip)]
        if len(chosen) < len(chips):
            # Why is on the screen, and the message may make no sense without its image.
            self._waiting.popleft()
            self._view.put_back(text, chosen)
            return
        was_busy = conversation.busy
        await conversation.submit(text, follow_up=follow_up, files=chosen)
        # Only now, so that an exit while its files are read still prints it as not sent.
        self._waiting.popleft()
        if conversation.busy and not was_busy:
            self._view.feed.expect(self._app.mask(text))
        for file in chosen:
            self._view.show(items.attached(file))

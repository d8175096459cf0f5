"""The screen of a Conversation: where each part is drawn, and which part gets a key."""

import asyncio
import math
import time
from typing import TYPE_CHECKING

from linx.app import App
from linx.domain.approval import Mode
from linx.frontends.tui import status
from linx.frontends.tui.composer import Composer
from linx.frontends.tui.conversation_view import ConversationView, InputQueue
from linx.frontends.tui.dialogs import Dialogs, Search
from linx.frontends.tui.feed import RUNNING
from linx.frontends.tui.rows import BLANK, CURSOR, SPIN_SECONDS, Row, clip, rule
from linx.frontends.tui.terminal import Terminal
from linx.frontends.tui.transcript import Transcript
from linx.presentation.commands import ACTIONS, LABELS, split_command

if TYPE_CHECKING:
    from linx.app import Session

_FLASH_SECONDS = 3
_MAX_COMPLETIONS = 8
_AGAIN = f"Press {LABELS['interrupt']} again to exit."
_MODES = {
    Mode.ASK: "asks before changes",
    Mode.EDITS: "edits without asking",
    Mode.PLAN: "only reads",
}
_HINTS = {
    "idle": f"Type a message · / commands · @ files · ! shell · {LABELS['cycle_mode']} mode",
    "busy": f"{LABELS['send']} steers after this turn · {LABELS['follow_up']} queues a follow-up",
    "steerable": f"{LABELS['send']} steers at the next step · {LABELS['follow_up']} afterwards",
    "shell": f"{LABELS['send']} queues a message",
    "form": "Answer above",
    "card": f"Answer above · {LABELS['complete']} to write a message",
}


class ChatScreen:
    """The View of a Conversation: the transcript, then cards, the editor and the status line."""

    def __init__(self, app: App, terminal: Terminal) -> None:
        self._app, self._terminal = app, terminal
        self.view = view = ConversationView(app, terminal)
        self.input_queue = InputQueue(app, view, terminal)
        self.dialogs = Dialogs(terminal, view.cards, lambda: self.input_queue.runs_command)
        self.composer = Composer(app, terminal, view, self.dialogs)
        self.interrupted = False
        self._showing_workers = False
        self._flash, self._flash_until = "", -math.inf
        self._busy_since: float | None = None
        self._foot_at = 0
        self._changing_mode, self._mode_changed_at = asyncio.Lock(), -math.inf

    @property
    def _busy(self) -> bool:
        return self.view.conversation is not None and self.view.conversation.busy

    @property
    def _steers_mid_turn(self) -> bool:
        conversation = self.view.conversation
        return (
            conversation is not None
            and conversation.session.steers_mid_turn
            and self.view.feed.doing != RUNNING
        )

    @property
    def _transcript(self) -> Transcript:
        return self.view.workers.transcript if self._showing_workers else self.view.feed.transcript

    def key(self, key: str) -> None:
        """Give a key to the first part that wants it, from a dialog down to the editor."""
        action, cards = ACTIONS.get(key, ""), self.view.cards
        flashed, self._flash = self._flashed, ""
        if action == "interrupt":
            return self._interrupt(again=flashed == _AGAIN)
        if action == "copy":
            return self._copy(self.view.feed.last_reply)
        if dialog := self.dialogs.current:
            return dialog.key(key)
        if cards.key(key):
            return None
        if self.composer.completions.key(key):
            return cards.typed()
        if self._showing_workers and self.view.workers.key(key):
            return None
        if self._transcript.key(key) or self._act(action):
            return None
        self.composer.key(key)
        return cards.typed()

    def _act(self, action: str) -> bool:
        """Carry out an action of the screen as a whole. Return False if it is not one."""
        conversation, editor = self.view.conversation, self.composer.editor
        match action:
            case "send" | "follow_up":
                self._send(follow_up=action == "follow_up")
            case "take_back" if conversation:
                if (newest := conversation.queues.newest) and conversation.pop_queued() is not None:
                    self.composer.put_back(newest.text, newest.files)
                self.view.cards.typed()
            case "stop" if self._showing_workers:
                self._showing_workers = False
            case "stop":
                self._transcript.to_end()
                self._app.stop_waiting()
                self.input_queue.stop()
            case "end" if not editor.text:
                self._terminal.close()
            case "cycle_mode" if conversation:
                self.view.run_in_background(self._cycle_mode(conversation.session))
            case "search":
                self.dialogs.show(Search(self._transcript))
            case "workers":
                self._showing_workers = self.view.has_workers and not self._showing_workers
                self._show_flash(
                    "" if self.view.has_workers else "No worker has run. See /symphony."
                )
            case _:
                return False
        return True

    def _send(self, *, follow_up: bool) -> None:
        if self.composer.continues_line():
            return self.view.cards.typed()
        text = self.composer.take()
        # Any command but a Markdown one leaves the images for the next message.
        chips = self.composer.take_chips() if self.view.takes_files(text) else []
        if (command := split_command(text)) and command[0] == "paste":
            self._paste_command(command[1])
        elif text.strip() or chips:
            self.input_queue.add(text, follow_up=follow_up, chips=chips, typed=True)
            self.view.cards.typed(finished=True)
        self._showing_workers = False
        return self._transcript.to_end()

    async def _cycle_mode(self, session: "Session") -> None:
        # Each press starts from the mode that the one before has set.
        async with self._changing_mode:
            modes = list(Mode)
            await session.set_mode(modes[(modes.index(session.mode) + 1) % len(modes)])
        self._mode_changed_at = time.monotonic()
        self._terminal.redraw(0)

    def _paste_command(self, argument: str) -> None:
        match argument.lower():
            case "":
                self.composer.paste_image()
            case "clear":
                self.composer.take_chips()
            case _:
                self._show_flash("Usage: /paste [clear]")

    def _interrupt(self, *, again: bool) -> None:
        self._app.stop_waiting()
        if again:
            self.interrupted = True
            return self._terminal.close()
        if dialog := self.dialogs.current:
            dialog.outcome.set_result(None)
        elif not any([self.composer.take(), self.composer.take_chips()]):
            self.input_queue.stop()
        return self._show_flash(_AGAIN)

    def _copy(self, reply: str) -> None:
        if reply:
            self._terminal.copy(reply)
            self.view.run_in_background(self._app.editor.copy(reply))
        self._show_flash("Copied." if reply else "There is no reply to copy yet.")

    def _show_flash(self, text: str) -> None:
        """Show a text in place of the status line for a few seconds."""
        self._flash, self._flash_until = text, time.monotonic() + _FLASH_SECONDS

    @property
    def _flashed(self) -> str:
        return self._flash if time.monotonic() < self._flash_until else ""

    def paste(self, text: str) -> None:
        if dialog := self.dialogs.current:
            dialog.paste(text)
        elif not self.view.cards.paste(text):
            self.composer.paste(text)
            self.view.cards.typed()

    def scroll(self, rows: int, at: int) -> None:
        if not (at >= self._foot_at and self.view.cards.scroll(rows)):
            self._transcript.scroll(rows)

    def click(self, at: int) -> None:
        if at < self._foot_at:
            (self.view.workers.click if self._showing_workers else self._transcript.toggle_at)(at)

    def rows(self, width: int, height: int) -> list[Row]:
        self.view.cards.drafting = bool(self.composer.editor.text)
        if dialog := self.dialogs.current:
            self.view.cards.mark_unseen()
            foot = [BLANK, *dialog.rows(width, height - 2), self._status_row(width)]
        else:
            foot = self._input_rows(width, height)
            # A card comes before everything else that would like the room.
            room = height - len(foot)
            foot = self.view.cards.rows(width, max(room * 3 // 4, min(room, 14))) + foot
            foot = self._activity_rows(width, (height - len(foot)) // 2) + foot
        self._foot_at = room = max(height - len(foot), 0)
        if self._showing_workers:
            return self.view.workers.rows("Symphony", width, room) + foot
        return self._transcript.rows(width, room) + foot

    def _activity_rows(self, width: int, height: int) -> list[Row]:
        """Draw the spinner, the agent's plan, the queued messages and Symphony's workers."""
        view, rows = self.view, []
        doing = (view.feed.doing or "Working") if self._busy else self.input_queue.doing
        self._busy_since = (self._busy_since or time.monotonic()) if doing else None
        if self._busy_since and view.cards:
            rows += status.activity(None, 0, width)
        elif self._busy_since:
            rows += status.activity(doing, time.monotonic() - self._busy_since, width)
            self._terminal.redraw(SPIN_SECONDS)
        rows += status.plan(view.feed.plan, width, max(height // 2, 1))
        if view.conversation:
            rows += status.waiting(view.conversation.queues, self._steers_mid_turn, width)
        if view.at_work:
            self._terminal.redraw(2 * SPIN_SECONDS)
            if not self._showing_workers:
                brief = view.workers.compact_rows("Symphony", width, height - len(rows) - 1)
                rows = [BLANK, *brief, *rows]
        return [*rows, BLANK]

    def _input_rows(self, width: int, height: int) -> list[Row]:
        """Draw the editor, with its completions or the status line below it."""
        editor, takes_keys = self.composer.editor, self.view.cards.takes_keys
        card = "form" if self.view.cards.has_form else "card"
        busy = "steerable" if self._steers_mid_turn else "busy"
        busy = "shell" if self.view.feed.doing == RUNNING else busy
        hint = _HINTS[card if takes_keys else busy if self._busy else "idle"]
        editor.hint = status.fitted(hint, width - 3)
        typed = editor.rows(width, max(height // 3, 1))
        if takes_keys:
            typed = [tuple(("dim", span[1]) for span in row if span != CURSOR) for row in typed]
        menu = self.composer.completions.menu.rows(width, min(_MAX_COMPLETIONS, height // 3))
        edge = rule((), (("accent", self._edge_note()),), width)
        files = [chip.result() if chip.done() else None for chip in self.composer.chips]
        return [
            edge,
            *status.chips(files, width),
            *typed,
            rule((), (), width),
            *(menu or [self._status_row(width)]),
        ]

    def _edge_note(self) -> str:
        conversation = self.view.conversation
        if conversation and (left := self._mode_changed_at + _FLASH_SECONDS - time.monotonic()) > 0:
            self._terminal.redraw(left)
            return _MODES[conversation.session.mode]
        if self.composer.editor.text.startswith("!"):
            return "a shell command"
        if self._transcript.scrolled:
            return f"↓ more below · {LABELS['to_end']}"
        if self._showing_workers:
            return f"↑↓ Task · {LABELS['workers']} back to the chat"
        return f"{LABELS['workers']} shows the workers' output" if self.view.at_work else ""

    def _status_row(self, width: int) -> Row:
        view = self.view
        if self._flashed:
            self._terminal.redraw(self._flash_until - time.monotonic())
            return clip([("warn", f" {self._flash}")], width)
        if view.conversation is None:
            return (("strong", " linx"),)
        at_work = view.workers.board.at_work if view.at_work else 0
        session, queues = view.conversation.session, view.conversation.queues
        return status.status_line(session, queues, at_work, self._app.account, width)

"""The screen of a Conversation: where each part is drawn, and which part gets a key."""

import math
import time

from linx.client import Client
from linx.frontends.tui import status
from linx.frontends.tui.composer import Composer
from linx.frontends.tui.conversation_view import ConversationView, InputQueue
from linx.frontends.tui.dialogs import Dialogs, Search
from linx.frontends.tui.figures import SPIN_SECONDS
from linx.frontends.tui.rows import BLANK, CURSOR, Row, clip, rule
from linx.frontends.tui.terminal import Terminal
from linx.frontends.tui.transcript import Transcript
from linx.presentation.commands import ACTIONS, LABELS

_FLASH_SECONDS = 3
_MOST_COMPLETIONS = 8
_AGAIN = f"Press {LABELS['interrupt']} again to exit."
_HINTS = {
    "idle": f"Type a message · / commands · @ files · {LABELS['new_line']} new line",
    "busy": f"{LABELS['send']} queues a steer · {LABELS['follow_up']} a follow-up",
    "form": "Answer above",
    "card": f"Answer above, or press {LABELS['complete']} to write a message",
}


class Chat:
    def __init__(self, client: Client, terminal: Terminal) -> None:
        self._client, self._terminal = client, terminal
        self.stage = stage = ConversationView(client, terminal)
        self.dialogs = Dialogs(terminal, stage.cards)
        self.composer = Composer(client, terminal, stage, self.dialogs)
        self.outbox = InputQueue(client, stage, terminal)
        self.interrupted = False
        self._watching = False
        self._flash, self._flash_until = "", -math.inf
        self._busy_since: float | None = None
        self._foot_at = 0

    @property
    def _busy(self) -> bool:
        return self.stage.conversation is not None and self.stage.conversation.busy

    @property
    def _transcript(self) -> Transcript:
        return self.stage.workers.transcript if self._watching else self.stage.feed.transcript

    def key(self, key: str) -> None:
        action, cards = ACTIONS.get(key, ""), self.stage.cards
        flashed, self._flash = self._flashed, ""
        if action == "interrupt":
            return self._interrupt(again=flashed == _AGAIN)
        if action == "copy":
            return self._copy(self.stage.feed.last_reply)
        if dialog := self.dialogs.current:
            return dialog.key(key)
        if cards.key(key):
            return None
        if self.composer.completions.key(key):
            return cards.typed()
        if self._watching and self.stage.workers.key(key):
            return None
        if self._transcript.key(key) or self._act(action):
            return None
        self.composer.key(key)
        return cards.typed()

    def _act(self, action: str) -> bool:
        conversation, editor = self.stage.conversation, self.composer.editor
        match action:
            case "send" | "follow_up":
                self._send(follow_up=action == "follow_up")
            case "take_back" if conversation:
                editor.put_back(conversation.take_back() or "")
                self.stage.cards.typed()
            case "stop" if self._watching:
                self._watching = False
            case "stop":
                self._transcript.to_end()
                self.outbox.stop()
            case "end" if not editor.text:
                self._terminal.close()
            case "search":
                self.dialogs.show(Search(self._transcript))
            case "workers":
                self._watching = self.stage.has_workers and not self._watching
                self._tell("" if self.stage.has_workers else "No worker has run. See /symphony.")
            case _:
                return False
        return True

    def _send(self, *, follow_up: bool) -> None:
        if self.composer.continues_line():
            return self.stage.cards.typed()
        if (text := self.composer.take()).strip():
            self.outbox.add(text, follow_up=follow_up)
            self.stage.cards.typed(finished=True)
        self._watching = False
        return self._transcript.to_end()

    def _interrupt(self, *, again: bool) -> None:
        if again:
            self.interrupted = True
            return self._terminal.close()
        if dialog := self.dialogs.current:
            dialog.outcome.set_result(None)
        elif not self.composer.take():
            self.outbox.stop()
        return self._tell(_AGAIN)

    def _copy(self, reply: str) -> None:
        if reply:
            self._terminal.copy(reply)
            self.stage.attempt(self._client.desk.copy(reply))
        self._tell("Copied." if reply else "There is no reply to copy yet.")

    def _tell(self, text: str) -> None:
        self._flash, self._flash_until = text, time.monotonic() + _FLASH_SECONDS

    @property
    def _flashed(self) -> str:
        return self._flash if time.monotonic() < self._flash_until else ""

    def paste(self, text: str) -> None:
        if dialog := self.dialogs.current:
            dialog.paste(text)
        elif not self.stage.cards.paste(text):
            self.composer.paste(text)
            self.stage.cards.typed()

    def scroll(self, rows: int, at: int) -> None:
        if not (at >= self._foot_at and self.stage.cards.scroll(rows)):
            self._transcript.scroll(rows)

    def click(self, at: int) -> None:
        if at < self._foot_at:
            (self.stage.workers.click if self._watching else self._transcript.toggle_at)(at)

    def rows(self, width: int, height: int) -> list[Row]:
        self.stage.cards.drafting = bool(self.composer.editor.text)
        if dialog := self.dialogs.current:
            self.stage.cards.cover()
            foot = [BLANK, *dialog.rows(width, height - 2), self._status(width)]
        else:
            foot = self._input(width, height)
            # A card comes before everything else that would like the room.
            room = height - len(foot)
            foot = self.stage.cards.rows(width, max(room * 3 // 4, min(room, 14))) + foot
            foot = self._goings_on(width, (height - len(foot)) // 2) + foot
        self._foot_at = room = max(height - len(foot), 0)
        if self._watching:
            return self.stage.workers.rows("Symphony", width, room) + foot
        return self._transcript.rows(width, room) + foot

    def _goings_on(self, width: int, height: int) -> list[Row]:
        stage, rows = self.stage, []
        doing = (stage.feed.doing or "Working") if self._busy else self.outbox.doing
        self._busy_since = (self._busy_since or time.monotonic()) if doing else None
        if self._busy_since and stage.cards:
            rows += status.activity(None, 0, width)
        elif self._busy_since:
            rows += status.activity(doing, time.monotonic() - self._busy_since, width)
            self._terminal.redraw(SPIN_SECONDS)
        rows += status.plan(stage.feed.plan, width, max(height // 2, 1))
        if stage.conversation:
            rows += status.waiting(stage.conversation.queues, width)
        if stage.at_work:
            self._terminal.redraw(2 * SPIN_SECONDS)
            if not self._watching:
                brief = stage.workers.brief("Symphony", width, height - len(rows) - 1)
                rows = [BLANK, *brief, *rows]
        return [*rows, BLANK]

    def _input(self, width: int, height: int) -> list[Row]:
        editor, listening = self.composer.editor, self.stage.cards.listening
        card = "form" if self.stage.cards.has_form else "card"
        editor.hint = _HINTS[card if listening else "busy" if self._busy else "idle"]
        typed = editor.rows(width, max(height // 3, 1))
        if listening:
            typed = [tuple(("dim", span[1]) for span in row if span != CURSOR) for row in typed]
        menu = self.composer.completions.menu.rows(width, min(_MOST_COMPLETIONS, height // 3))
        edge = rule((), (("accent", self._edge_note()),), width)
        return [edge, *typed, rule((), (), width), *(menu or [self._status(width)])]

    def _edge_note(self) -> str:
        if self._transcript.scrolled:
            return f"↓ more below · {LABELS['to_end']}"
        if self._watching:
            return f"↑↓ Task · {LABELS['workers']} back to the chat"
        return f"{LABELS['workers']} shows the workers' output" if self.stage.at_work else ""

    def _status(self, width: int) -> Row:
        stage = self.stage
        if self._flashed:
            self._terminal.redraw(self._flash_until - time.monotonic())
            return clip([("warn", f" {self._flash}")], width)
        if stage.conversation is None:
            return (("strong", " linx"),)
        at_work = stage.workers.board.at_work if stage.at_work else 0
        record, queues = stage.conversation.session.record, stage.conversation.queues
        return status.status_line(record, queues, at_work, self._client.account, width)

"""What takes the editor's place for a moment: a list to pick from, a line to type, a search."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from linx.frontends.tui.cards import CardHost, Cards
from linx.frontends.tui.inputs import LineField, Menu, MenuEntry
from linx.frontends.tui.rows import BLANK, Row, Span, boxed, clip, legend, width_of, wrap
from linx.frontends.tui.transcript import Transcript
from linx.presentation.commands import ACTIONS, LABELS
from linx.presentation.typed_input import has_words

if TYPE_CHECKING:
    from linx.ports.session import Option

T = TypeVar("T")
_MAX_LINES = 12


class Dialog(Generic[T]):
    """A framed line of text. `outcome` gets None if the person cancels."""

    confirm_label = "confirm"
    mark: Span = ("accent", "› ")

    def __init__(self, title: str, field: LineField) -> None:
        self.outcome: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self._title, self._field = title, field

    def key(self, key: str) -> None:
        before, action = self._field.text, ACTIONS.get(key)
        if action == "stop" or (action == "end" and not before):
            self.outcome.set_result(None)
        elif action == "send":
            self._confirm()
        elif not self._move(key):
            self._field.key(key)
        if self._field.text != before:
            self._changed()

    def paste(self, text: str) -> None:
        self._field.paste(text)
        self._changed()

    def rows(self, width: int, height: int) -> list[Row]:
        title: Row = (("strong", self._title),)
        above = [] if width_of(title) <= width - 6 else wrap(title, width - 4)
        keys = [
            (LABELS["send"], self.confirm_label),
            (LABELS["stop"], "cancel"),
            *self._more_keys(),
        ]
        foot = [BLANK, *legend(keys, width - 4)]
        field = self._field.rows(width - 4, mark=self.mark)
        body = self._body(width - 4, max(height - 2 - len(above + field + foot), 1))
        heading = (("strong", "linx"),) if above else title
        return boxed(heading, above + field + body + foot, width, "accent")

    def _confirm(self) -> None:
        raise NotImplementedError

    def _move(self, key: str) -> bool:
        return False

    def _changed(self) -> None:
        pass

    def _body(self, width: int, height: int) -> list[Row]:
        return []

    def _more_keys(self) -> list[tuple[str, str]]:
        return []


class TextDialog(Dialog[str]):
    def __init__(self, prompt: str, *, hidden: bool = False) -> None:
        hint = "What you type or paste stays hidden" if hidden else ""
        super().__init__(prompt.strip().removesuffix(":"), LineField(hint, hidden=hidden))

    def _confirm(self) -> None:
        self.outcome.set_result(self._field.text)


class Picker(Dialog[int]):
    """A list that narrows as one types. Its outcome is the index of the chosen line."""

    confirm_label = "choose"
    mark = ("plain", "  ")

    def __init__(self, title: str, lines: Sequence[MenuEntry]) -> None:
        super().__init__(title, LineField("Type to filter"))
        self._lines = [(" ".join(label[:400].split()), detail) for label, detail in lines]
        self._changed()

    def _changed(self) -> None:
        typed = self._field.text
        self._kept = [n for n, line in enumerate(self._lines) if has_words(typed, " ".join(line))]
        self._menu = Menu([self._lines[number] for number in self._kept])

    def _confirm(self) -> None:
        if self._kept:
            self.outcome.set_result(self._kept[self._menu.index])

    def _move(self, key: str) -> bool:
        return self._menu.key(key)

    def _body(self, width: int, height: int) -> list[Row]:
        # The height stays the same while the list narrows, so that the line being typed stays put.
        height = min(height, len(self._lines), _MAX_LINES)
        rows = self._menu.rows(width, height) or [clip([("dim", "  Nothing matches.")], width)]
        return rows + [BLANK] * (height - len(rows))

    def _more_keys(self) -> list[tuple[str, str]]:
        return [("↑↓", f"{min(self._menu.index + 1, len(self._kept))} of {len(self._kept)}")]


class Search(Dialog[bool]):
    """Searches the transcript as one types. Cancelling it goes back to the end."""

    confirm_label = "stay here"

    def __init__(self, transcript: Transcript) -> None:
        super().__init__("Search the transcript", LineField())
        self._transcript = transcript
        self._problem = ""
        self.outcome.add_done_callback(self._end)

    def _end(self, outcome: asyncio.Future[bool | None]) -> None:
        self._transcript.search("")
        if outcome.cancelled() or not outcome.result():
            self._transcript.to_end()

    def _changed(self) -> None:
        found = self._transcript.search(self._field.text)
        self._problem = "" if found or not self._field.text else "Not found."

    def _confirm(self) -> None:
        self.outcome.set_result(True)

    def _move(self, key: str) -> bool:
        step = {"earlier": -1, "search": -1, "later": 1}.get(ACTIONS.get(key, ""))
        if step:
            self._problem = "" if self._transcript.next_match(step) else "No more matches."
        return bool(step)

    def _more_keys(self) -> list[tuple[str, str]]:
        problem = [("", self._problem)] if self._problem else []
        return [("↑↓", "earlier, later"), *problem]


class Dialogs:
    """The screen's Prompter. Dialogs are shown one at a time, in the order that they came."""

    def __init__(self, host: CardHost, cards: Cards, runs_command: Callable[[], bool]) -> None:
        self._host, self._cards, self._runs_command = host, cards, runs_command
        self._open: list[Dialog[Any]] = []
        # Not during the first run, where each question follows the person's own answer.
        self.rings = False

    @property
    def current(self) -> Dialog[Any] | None:
        return next((dialog for dialog in self._open if not dialog.outcome.done()), None)

    async def choose(self, title: str, options: Sequence["Option"]) -> str | None:
        # A list that no command of the person's has asked for, such as at a usage limit.
        if self.rings and not self._runs_command():
            await self._call_person()
        number = await self.show(Picker(title, [(each.label, each.detail) for each in options]))
        return None if number is None else options[number].value

    async def ask(self, prompt: str, *, hidden: bool = False) -> str | None:
        await self._call_person()
        return await self.show(TextDialog(prompt, hidden=hidden))

    async def _call_person(self) -> None:
        # A dialog can come at any moment, and the rest of a message must not be taken for a key.
        while (typing_for := self._cards.typing_for) > 0:
            await asyncio.sleep(typing_for)
        if self.rings:
            self._host.notifier.waiting()

    def show(self, dialog: Dialog[T]) -> asyncio.Future[T | None]:
        """Queue a dialog, and return its outcome to wait for."""
        self._open.append(dialog)
        dialog.outcome.add_done_callback(lambda _: self._close(dialog))
        self._host.redraw(0)
        return dialog.outcome

    def _close(self, dialog: Dialog[Any]) -> None:
        self._open.remove(dialog)
        self._host.redraw()

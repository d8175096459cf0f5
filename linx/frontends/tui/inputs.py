"""Input widgets: a one-line field, the editor for messages, and a menu."""

import re
from collections.abc import Sequence

import urwid

from linx.frontends.text import escape_controls
from linx.frontends.tui.rows import (
    CURSOR,
    Row,
    Span,
    cells,
    clip,
    fill_background,
    hanging_indent,
    pad,
)
from linx.presentation.commands import ACTIONS

_READLINE = urwid.CommandMap()
_READLINE.bind_readline()
_SAME_AS = {
    "ctrl b": "left",
    "ctrl f": "right",
    "ctrl h": "backspace",
    "ctrl left": "meta b",
    "ctrl right": "meta f",
    "meta left": "meta b",
    "meta right": "meta f",
}
# A larger paste stands in the editor as a label, and is sent as it came.
_MAX_LINES, _MAX_CHARACTERS = 30, 4_000
_LABEL = re.compile(r"\[Pasted text #\d+, \d+ lines?\]")


class _Edit(urwid.Edit):
    _command_map = _READLINE


class LineField:
    """Text with a cursor and readline's keys."""

    def __init__(self, hint: str = "", *, hidden: bool = False) -> None:
        self.hint = hint
        mask = "•" if hidden else None
        self._edit = _Edit(mask=mask, expand_tabs=False, undo_limit=200, kill_buffer=[])
        self._width = 80

    @property
    def text(self) -> str:
        return str(self._edit.edit_text)

    def key(self, key: str) -> bool:
        """Edit the text with a key, and return whether the key was used."""
        return self._edit.keypress((self._width,), _SAME_AS.get(key, key)) is None

    def paste(self, text: str) -> None:
        self._insert(escape_controls(" ".join(text[:_MAX_CHARACTERS].strip().splitlines())))

    def _insert(self, text: str) -> None:
        with self._edit.editing():
            self._edit.insert_text(text)

    def rows(self, width: int, height: int = 3, mark: Span = ("accent", "› ")) -> list[Row]:
        # One cell stays free for the cursor.
        self._width = max(width - cells(mark[1]) - 1, 2)
        if not self._edit.edit_text:
            return [(mark, CURSOR, *clip([("dim", self.hint)], self._width))]
        canvas = self._edit.render((self._width,), focus=True)
        column, line = canvas.cursor or (0, 0)
        rows: list[Row] = [(("plain", text),) for text in canvas.decoded_text]
        text = canvas.decoded_text[line]
        at = urwid.calc_text_pos(text, 0, len(text), column)[0]
        rows[line] = (("plain", text[:at]), CURSOR, ("plain", text[at:]))
        first = min(max(line - height // 2, 0), max(len(rows) - height, 0))
        return hanging_indent(mark, rows)[first : first + height]


class Editor(LineField):
    """The field for messages: many lines, a history, and labels in place of large pastes."""

    def __init__(self) -> None:
        super().__init__()
        self._pastes: dict[str, str] = {}
        self._history: list[str] = []
        # How far back in the history the editor is, and the draft that it had before.
        self._back = 0
        self._draft = ""

    @property
    def text(self) -> str:
        return _LABEL.sub(lambda label: self._pastes.get(label[0], label[0]), super().text)

    @property
    def before_cursor(self) -> str:
        return super().text[: self._edit.edit_pos]

    @property
    def recalling(self) -> bool:
        """Whether the editor shows an earlier message, unchanged."""
        return bool(self._back) and self.text == self._history[-self._back]

    @property
    def history(self) -> list[str]:
        """The earlier messages, the newest first and each once."""
        return list(dict.fromkeys(reversed(self._history)))

    def key(self, key: str) -> bool:
        label = next(filter(self.before_cursor.endswith, self._pastes), "")
        if key == "backspace" and label:
            self.replace_last(len(label), "")
            return True
        return super().key(key)

    def paste(self, text: str) -> None:
        self._insert(self._shown(text))

    def _shown(self, text: str) -> str:
        """Return the text itself, or a label that stands for it if it is large or has controls."""
        lines = text.count("\n") + 1
        if lines <= _MAX_LINES and len(text) <= _MAX_CHARACTERS and escape_controls(text) == text:
            return text
        label = f"[Pasted text #{len(self._pastes) + 1}, {lines} line{'s' * (lines > 1)}]"
        self._pastes[label] = text
        return label

    def set(self, text: str) -> None:
        with self._edit.editing():
            self._edit.set_edit_text(self._shown(text))
            self._edit.set_edit_pos(len(self._edit.edit_text))

    def put_back(self, text: str) -> None:
        """Return a message to the editor, without losing what is there."""
        self.set("\n\n".join(filter(None, (text, self.text))))

    def replace_last(self, count: int, text: str) -> None:
        """Replace that many characters before the cursor."""
        whole, end = super().text, self._edit.edit_pos
        with self._edit.editing():
            self._edit.set_edit_text(whole[: end - count] + text + whole[end:])
            self._edit.set_edit_pos(end - count + len(text))

    def take(self) -> str:
        """Empty the editor, and return its text. That also goes into the history."""
        text = self.text
        if text.strip() and self._history[-1:] != [text]:
            self._history.append(text)
        self._back = 0
        self.set("")
        return text

    def remember(self, earlier: Sequence[str]) -> None:
        """Add messages from before this process, the oldest first."""
        self._history[:0] = earlier

    def move(self, step: int) -> None:
        """Move up (-1) or down (1) a line, and past the first or last line, through the history."""
        if not self.recalling and self.key("up" if step < 0 else "down"):
            return
        back = self._back - step
        if 0 <= back <= len(self._history):
            if not self._back:
                self._draft = self.text
            self._back = back
            self.set(self._history[-back] if back else self._draft)


# A label and what is said beside it.
MenuEntry = tuple[str, str]

_STEPS = {"earlier": -1, "later": 1}
_PAGES = {"page_up": -10, "page_down": 10}


class Menu:
    """A scrolling list with one selected entry."""

    def __init__(self, lines: Sequence[MenuEntry] = ()) -> None:
        self.lines = lines
        self.index = 0
        self._first = 0

    def key(self, key: str) -> bool:
        action = ACTIONS.get(key, "")
        if action in _STEPS and self.lines:
            self.index = (self.index + _STEPS[action]) % len(self.lines)
        elif action in _PAGES and self.lines:
            self.index = min(max(self.index + _PAGES[action], 0), len(self.lines) - 1)
        else:
            return False
        return True

    def rows(self, width: int, height: int) -> list[Row]:
        self._first = max(min(self._first, self.index), self.index - height + 1)
        shown = self.lines[self._first : self._first + height]
        widest = max((cells(label[:width]) for label, _ in shown), default=0)
        details = max((cells(detail[:width]) for _, detail in shown), default=0)
        column = min(widest, width - 4 - min(details, width // 2))
        rows = []
        for number, (label, detail) in enumerate(shown, self._first):
            chosen = number == self.index
            start = (("plain", "› " if chosen else "  "), *clip([("plain", label)], column))
            beside = ("plain" if chosen else "dim", detail)
            row = clip((*pad(start, column + 4), beside), width)
            rows.append(fill_background(row, width, "chosen") if chosen else row)
        return rows

"""Lists to choose from: a menu, and the completions under the editor."""

import re
from collections.abc import Callable, Sequence

from linx.frontends.tui.editor import Editor
from linx.frontends.tui.rows import Row, band, cells, clip, pad
from linx.ports.agent import AgentCommand
from linx.presentation.commands import ACTIONS, COMMANDS
from linx.presentation.typed_input import best_paths

# A label and what is said beside it.
Line = tuple[str, str]

_MOST_COMPLETIONS = 50
_STEPS = {"earlier": -1, "later": 1}
_PAGES = {"page_up": -10, "page_down": 10}


class Menu:
    def __init__(self, lines: Sequence[Line] = ()) -> None:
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
            rows.append(band(row, width, "chosen") if chosen else row)
        return rows


class Completions:
    """What the `/command` or `@file` before the cursor could become."""

    def __init__(
        self,
        editor: Editor,
        commands: Callable[[], Sequence[AgentCommand]],
        files: Callable[[], Sequence[str]],
    ) -> None:
        self._editor, self._commands, self._files = editor, commands, files
        self._word = ""
        self.menu = Menu()

    def update(self, *, again: bool = False) -> None:
        """Follow the editor. With `again`, also if its text is the same."""
        found = re.search(r"(\A/[^\s/]*|(?<!\S)@\S*)\Z", self._editor.before_cursor)
        word = found[0] if found and not self._editor.recalling else ""
        if word != self._word or again:
            self._word = word
            offer = {"/": self._slash, "@": self._file}.get(word[:1])
            self.menu = Menu(offer(word[1:]) if offer else ())

    def _slash(self, typed: str) -> list[Line]:
        known = {name: entry.help for entry in COMMANDS for name in (entry.name, *entry.aliases)}
        for offered in self._commands():
            known.setdefault(offered.name, offered.description)
        typed = typed.lower()
        names = [name for name in known if name.lower().startswith(typed)]
        return [(f"/{name}", known[name]) for name in sorted(names, key=lambda n: n != typed)]

    def _file(self, typed: str) -> list[Line]:
        paths = best_paths(typed, self._files(), _MOST_COMPLETIONS)
        return [(f'@"{path}"' if " " in path else f"@{path}", "") for path in paths]

    def key(self, key: str) -> bool:
        """Enter on a command completes it and is not used up, so that it also sends it."""
        action = ACTIONS.get(key)
        if not self.menu.lines:
            return False
        if action not in ("complete", "send", "stop"):
            return self.menu.key(key)
        chosen = self.menu.lines[self.menu.index][0]
        sends = action == "send" and (self._word.startswith("/") or self._word == chosen)
        if action != "stop":
            self._editor.replace_last(len(self._word), chosen if sends else chosen + " ")
        self.menu = Menu()
        return not sends

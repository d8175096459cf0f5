"""Writing a message: the editor with its completions, its history, images and `$EDITOR`."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from linx.app import App
from linx.domain.errors import LinxError
from linx.domain.thread import Attachment
from linx.frontends.tui import items
from linx.frontends.tui.conversation_view import Chip, ConversationView
from linx.frontends.tui.dialogs import Dialogs, Picker
from linx.frontends.tui.inputs import Editor, Menu, MenuEntry
from linx.frontends.tui.terminal import Terminal
from linx.ports.agent import AgentCommand
from linx.presentation.commands import ACTIONS, COMMANDS
from linx.presentation.typed_input import best_paths, unmentioned

_MAX_COMPLETIONS = 50


class Composer:
    """Handles the editor's keys, and fetches its history and what it can complete."""

    def __init__(
        self, app: App, terminal: Terminal, view: ConversationView, dialogs: Dialogs
    ) -> None:
        self._app, self._terminal = app, terminal
        self._dialogs, self._view = dialogs, view
        self.editor = Editor()
        self.completions = Completions(self.editor, self._commands, self._file_names)
        self.chips: list[Chip] = []
        view.put_back = self.put_back
        self._files: Sequence[str] = ()
        self._files_are_fresh = False

    async def load_history(self) -> None:
        self.editor.remember(self._app.editor.history())

    def key(self, key: str) -> None:
        match ACTIONS.get(key):
            case "new_line":
                self.editor.paste("\n")
            case "earlier":
                self.editor.move(-1)
            case "later":
                self.editor.move(1)
            case "recall" if self.editor.history:
                self._view.run_in_background(self._recall())
            case "edit_outside":
                self._view.run_in_background(self._edit_outside())
            case "complete":
                self.completions.update(again=True)
            case "paste_image":
                self.paste_image()
            case "remove_image" if self.chips and not self.editor.before_cursor:
                self.chips.pop()
            case _:
                self.editor.key(key)
        self.completions.update()

    def paste(self, text: str) -> None:
        """Take a paste. One that is only the paths of images, as a drop is, attaches them."""
        from linx.frontends.dropped_files import dropped_images

        paths, rest = dropped_images(text)
        if not text:
            # That is what some terminals paste when the clipboard holds an image.
            self.paste_image()
        elif paths and not rest and self._view.takes_files(self.editor.text):
            for path in paths:
                self._attach(partial(asyncio.to_thread, self._app.attachment, path))
        else:
            self.editor.paste(text)
            self.completions.update()

    def paste_image(self) -> None:
        self._attach(self._app.editor.clipboard_image)

    def _attach(self, read: Callable[[], Awaitable[Attachment]]) -> None:
        async def reading() -> Attachment | None:
            try:
                return await read()
            except LinxError as error:
                self._view.show(items.error(str(error)))
                self.chips = [each for each in self.chips if each is not chip]
                return None

        chip: Chip = self._terminal.spawn(reading())
        self.chips.append(chip)

    def put_back(self, text: str, files: Sequence[Attachment]) -> None:
        """Return a message to the editor. Files that it names with @ are read again when sent."""
        self.editor.put_back(text)
        for file in unmentioned(files, text):
            self.chips.append(asyncio.get_running_loop().create_future())
            self.chips[-1].set_result(file)

    def take_chips(self) -> list[Chip]:
        chips, self.chips = self.chips, []
        return chips

    def continues_line(self) -> bool:
        """Turn a backslash before the cursor into a new line, if there is one."""
        if found := self.editor.before_cursor.endswith("\\"):
            self.editor.replace_last(1, "\n")
        return found

    def take(self) -> str:
        """Return the editor's text, clear the editor, and add the text to the history."""
        text, self._files_are_fresh = self.editor.take(), False
        self.completions.update()
        if text.strip():
            self._view.run_in_background(self._remember(text))
        return text

    async def _remember(self, text: str) -> None:
        self._app.editor.remember(text)

    def _commands(self) -> Sequence[AgentCommand]:
        return self._view.conversation.commands if self._view.conversation else ()

    def _file_names(self) -> Sequence[str]:
        if not self._files_are_fresh:
            self._files_are_fresh = True
            self._view.run_in_background(self._list_files())
        return self._files

    async def _list_files(self) -> None:
        self._files = await self._app.editor.files(self._view.feed.folder or ".")
        self.completions.update(again=True)

    async def _recall(self) -> None:
        history = self.editor.history
        number = await self._dialogs.show(Picker("Earlier messages", [(t, "") for t in history]))
        if number is not None:
            self.editor.put_back(history[number])

    async def _edit_outside(self) -> None:
        with self._terminal.paused():
            self.editor.set(await self._app.editor.edit(self.editor.text))
        self.completions.update()


class Completions:
    """The menu of what the `/command` or `@file` before the cursor could become."""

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
        """Rebuild the menu if the word before the cursor changed, or with `again`."""
        found = re.search(r"(\A/[^\s/]*|(?<!\S)@\S*)\Z", self._editor.before_cursor)
        word = found[0] if found and not self._editor.recalling else ""
        if word != self._word or again:
            self._word = word
            offer = {"/": self._slash, "@": self._file}.get(word[:1])
            self.menu = Menu(offer(word[1:]) if offer else ())

    def _slash(self, typed: str) -> list[MenuEntry]:
        known = {name: entry.help for entry in COMMANDS for name in (entry.name, *entry.aliases)}
        for offered in self._commands():
            known.setdefault(offered.name, offered.description)
        typed = typed.lower()
        names = [name for name in known if name.lower().startswith(typed)]
        return [(f"/{name}", known[name]) for name in sorted(names, key=lambda n: n != typed)]

    def _file(self, typed: str) -> list[MenuEntry]:
        paths = best_paths(typed, self._files(), _MAX_COMPLETIONS)
        return [(f'@"{path}"' if " " in path else f"@{path}", "") for path in paths]

    def key(self, key: str) -> bool:
        """Give a key to the menu, and return whether it was used up.

        Enter on a command completes it and is not used up, so that it also sends it.
        """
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

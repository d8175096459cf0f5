"""The editor with all that serves it: completion, history and `$EDITOR`."""

from collections.abc import Sequence

from linx.client import Client
from linx.frontends.tui.conversation_view import ConversationView
from linx.frontends.tui.dialogs import Dialogs, Picker
from linx.frontends.tui.editor import Editor
from linx.frontends.tui.menus import Completions
from linx.frontends.tui.terminal import Terminal
from linx.ports.agent import AgentCommand
from linx.presentation.commands import ACTIONS


class Composer:
    def __init__(
        self, client: Client, terminal: Terminal, stage: ConversationView, dialogs: Dialogs
    ) -> None:
        self._client, self._terminal = client, terminal
        self._dialogs, self._stage = dialogs, stage
        self.editor = Editor()
        self.completions = Completions(self.editor, self._commands, self._file_names)
        self._files: Sequence[str] = ()
        self._files_are_fresh = False

    async def load_history(self) -> None:
        self.editor.remember(self._client.desk.history())

    def key(self, key: str) -> None:
        match ACTIONS.get(key):
            case "new_line":
                self.editor.paste("\n")
            case "earlier":
                self.editor.move(-1)
            case "later":
                self.editor.move(1)
            case "recall" if self.editor.history:
                self._stage.attempt(self._recall())
            case "edit_outside":
                self._stage.attempt(self._edit_outside())
            case "complete":
                self.completions.update(again=True)
            case _:
                self.editor.key(key)
        self.completions.update()

    def paste(self, text: str) -> None:
        self.editor.paste(text)
        self.completions.update()

    def continues_line(self) -> bool:
        """Turn a backslash before the cursor into a new line, if there is one."""
        if found := self.editor.before_cursor.endswith("\\"):
            self.editor.replace_last(1, "\n")
        return found

    def take(self) -> str:
        """Empty the editor into the history."""
        text, self._files_are_fresh = self.editor.take(), False
        self.completions.update()
        if text.strip():
            self._stage.attempt(self._remember(text))
        return text

    async def _remember(self, text: str) -> None:
        self._client.desk.remember(text)

    def _commands(self) -> Sequence[AgentCommand]:
        return self._stage.conversation.session.commands if self._stage.conversation else ()

    def _file_names(self) -> Sequence[str]:
        if not self._files_are_fresh:
            self._files_are_fresh = True
            self._stage.attempt(self._list_files())
        return self._files

    async def _list_files(self) -> None:
        self._files = await self._client.desk.files(self._stage.feed.folder or ".")
        self.completions.update(again=True)

    async def _recall(self) -> None:
        history = self.editor.history
        number = await self._dialogs.show(Picker("Earlier messages", [(t, "") for t in history]))
        if number is not None:
            self.editor.put_back(history[number])

    async def _edit_outside(self) -> None:
        with self._terminal.lent():
            self.editor.set(await self._client.desk.edit(self.editor.text))
        self.completions.update()

"""The user's own slash commands: Markdown files whose text is sent as a message, to any agent.

They are read from linx's `commands`, Claude's `commands` and Codex's `prompts`, and a skill can be
called up the same way. A command is only text: linx runs nothing in it, and it allows nothing.
"""

import re
from collections.abc import Iterator
from pathlib import PurePath

import attrs

from linx._util.text import title_of
from linx.domain.errors import BadInput
from linx.ports.folders import UserFolders, up_to_repo_root
from linx.presentation.commands import find_command
from linx.protocols.prompt_files import PromptFile, filled, read_prompt_file
from linx.services.agent.skill_files import SkillFinder
from linx.services.conversation.mentions import MentionReader

MAX_COMMANDS = 500
_DEPTH = 3
_SHELL_NOTE = (
    "[From linx] The commands written above as !`…` have not been run. "
    "Run those that you need with your own tools."
)


@attrs.frozen(kw_only=True)
class CustomCommand:
    name: str
    description: str = ""
    arguments: str = ""
    template: str = ""
    # False for one of a repo, whose mentions must stay inside it.
    is_own: bool = True
    # Why it cannot be used, if its file is damaged.
    problem: str = ""

    def message(self, arguments: str) -> str:
        if self.problem:
            raise BadInput(self.problem)
        text = filled(self.template, arguments)
        return f"{text}\n\n{_SHELL_NOTE}" if re.search(r"(?<!\S)!`[^`]+`", self.template) else text


class CustomCommands:
    """The commands as they are on disk now. The user's own win a name over a repo's.

    `problems` names each file that is damaged or cannot be called.
    """

    def __init__(self, places: UserFolders, reader: MentionReader) -> None:
        self._reader, self._folders = reader, reader.folders
        self.by_name: dict[str, CustomCommand] = {}
        self.problems: list[str] = []
        in_repo = up_to_repo_root(self._folders, reader.workspace)
        for place in dict.fromkeys([*places.commands, *(p / ".claude/commands" for p in in_repo)]):
            for file in self._files(place, _DEPTH):
                self._add_file(place, file, is_own=place in places.commands)
        self._add_skills(places)

    def find(self, name: str) -> CustomCommand | None:
        """Return a command by its name, also as Codex writes it: `prompts:NAME`."""
        return self.by_name.get(name) or self.by_name.get(name.removeprefix("prompts:"))

    def _files(self, folder: PurePath, depth: int) -> Iterator[PurePath]:
        listing = self._folders.list(folder)
        yield from (folder / n for n in listing.files if n[0] != "." and n.lower().endswith(".md"))
        for name in listing.folders if depth > 1 else ():
            if name[0] != ".":
                yield from self._files(folder / name, depth - 1)

    def _add_file(self, place: PurePath, file: PurePath, *, is_own: bool) -> None:
        name = ":".join(file.relative_to(place).with_suffix("").parts).lower()
        name = re.sub(r"[^\w:.-]+", "-", name)
        try:
            if not is_own:
                self._reader.check(str(file), only_in_repo=True)
            if not self._folders.is_file(file):
                raise BadInput("It is a broken link, or no regular file.")
            command = _command(name, read_prompt_file(self._folders.read(file)), is_own=is_own)
        except BadInput as error:
            problem = f"The command in {file} cannot be used. {error}"
            command = CustomCommand(name=name, description="(cannot be used)", problem=problem)
            self.problems.append(command.problem)
        if find_command(name):
            self.problems.append(f"{file} is left out, as /{name} is linx's own. Rename it.")
        elif len(self.by_name) >= MAX_COMMANDS:
            self.problems.append(f"Only the first {MAX_COMMANDS} commands are taken from {place}.")
        elif self.by_name.setdefault(name, command).template != command.template:
            self.problems.append(f"{file} is left out, as there is a /{name}. Rename it.")

    def _add_skills(self, places: UserFolders) -> None:
        finder = SkillFinder()
        finder.add_own(self._folders, places.skills)
        finder.add_from_repo(self._folders, self._reader.workspace, self._may_show)
        self.problems += finder.problems
        for name, skill in finder.skills.items():
            if skill.for_user and not find_command(name):
                command = CustomCommand(
                    name=name,
                    description=title_of(skill.description),
                    template=skill.with_folder_note(skill.content.body),
                    is_own=skill.is_own,
                )
                self.by_name.setdefault(name, command)

    def _may_show(self, path: str, repo: PurePath) -> bool:
        try:
            self._reader.check(path, only_in_repo=True)
        except BadInput:
            return False
        return True


def _command(name: str, content: PromptFile, *, is_own: bool) -> CustomCommand:
    if not content.body:
        raise BadInput("It has no text to send.")
    first_line = content.body.partition("\n")[0].lstrip("# ")
    return CustomCommand(
        name=name,
        description=title_of(content.field("description") or first_line),
        arguments=title_of(content.field("argument-hint"), 40),
        template=content.body,
        is_own=is_own,
    )

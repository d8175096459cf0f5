"""Agent Skills: finding them, listing them for the model, and the tool `skill`, which reads them.

A repo's skills are read through the Session's Environment. The user's own are settings, like
`config.toml`: linx reads them itself, and so also where a sandbox hides their folder. Nothing in a
skill allows anything, so `allowed-tools` is not even read.
"""

import os.path
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath

import attrs

from linx._util.text import shortened
from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.rules.risk import is_secrets_file
from linx.domain.sandbox import Access
from linx.domain.tools import ToolKind
from linx.ports.folders import Folders, up_to_repo_root
from linx.protocols.prompt_files import PromptFile, read_prompt_file
from linx.services.agent.file_tools import read_path
from linx.services.agent.tool import Action, Tool, ToolContext, ToolOutput, spec

MOST_SKILLS = 200
DESCRIPTION_LIMIT = 1024
_IN_A_REPO = (".agents/skills", ".claude/skills")
_FILE_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
_INTRODUCTION = (
    "Skills are the user's instructions for kinds of task. When a task fits one of these, first "
    "read it with the tool `skill`, and follow it. A skill allows nothing by itself."
)


@attrs.frozen(kw_only=True)
class Skill:
    name: str
    description: str
    file: PurePath
    content: PromptFile
    # False for one of a repo.
    is_own: bool

    @property
    def folder_note(self) -> str:
        return f"[The skill's folder is {self.file.parent}. Its relative paths start there.]"


class SkillFinder:
    """Collects skills. The first of a name counts, and `problems` names each that is left out."""

    def __init__(self) -> None:
        self.skills: dict[str, Skill] = {}
        self.problems: list[str] = []

    def add_own(self, folders: Folders, places: Iterable[PurePath]) -> None:
        for place in places:
            for file in _skill_files(folders, place):
                self._add(folders, file, is_own=True)

    def add_from_repo(
        self, folders: Folders, workspace: PurePath, may_show: Callable[[str, PurePath], bool]
    ) -> None:
        levels, seen = up_to_repo_root(folders, workspace), {s.file for s in self.skills.values()}
        for place in (level / name for level in levels for name in _IN_A_REPO):
            # In the home folder, these are the user's own again.
            for file in (each for each in _skill_files(folders, place) if each not in seen):
                if may_show(str(file), levels[-1]):
                    self._add(folders, file, is_own=False)
                else:
                    why = "A rule denies it, or it links to a secret or out of the repo."
                    self._leave_out(file, why)

    def _add(self, folders: Folders, file: PurePath, *, is_own: bool) -> None:
        try:
            skill = _read_skill(folders, file, is_own=is_own)
        except BadInput as error:
            self._leave_out(file, str(error))
            return
        if known := self.skills.get(skill.name):
            # Installers put one skill in every agent's folder.
            if known.content != skill.content:
                self._leave_out(file, f"{known.file} has the same name. Rename one.")
        elif len(self.skills) >= MOST_SKILLS:
            self._leave_out(file.parent.parent, f"Only the first {MOST_SKILLS} skills are taken.")
        else:
            self.skills[skill.name] = skill

    def _leave_out(self, path: PurePath, why: str) -> None:
        self.problems.append(f"The skill in {path} is left out. {why}")


def _skill_files(folders: Folders, place: PurePath, depth: int = 2) -> Iterator[PurePath]:
    """Yield the SKILL.md of each folder in `place`, and of each in a folder that groups some."""
    for name in folders.list(place).folders:
        if not name.startswith("."):
            files = folders.list(place / name).files
            if file := next((each for each in _FILE_NAMES if each in files), None):
                yield place / name / file
            elif depth > 1:
                yield from _skill_files(folders, place / name, depth - 1)


def _read_skill(folders: Folders, file: PurePath, *, is_own: bool) -> Skill:
    if not folders.is_file(file):
        raise BadInput("It is a broken link, or no regular file.")
    content = read_prompt_file(folders.read(file))
    name = re.sub(r"[^\w.:-]+", "-", content.field("name") or file.parent.name).lower()[:64]
    if not (description := content.field("description")):
        raise BadInput("Its front matter has no `description`. Add one that says when to use it.")
    description = shortened(description, DESCRIPTION_LIMIT)
    return Skill(name=name, description=description, file=file, content=content, is_own=is_own)


class Skills:
    """The skills that one Session's model is offered."""

    def __init__(self) -> None:
        self._skills: dict[str, Skill] = {}

    def find(self, context: ToolContext) -> list[str]:
        """Look for skills anew, and return a warning for each that cannot be used."""
        finder, services = SkillFinder(), context.services
        finder.add_own(services.own_folders, services.skill_places)
        # So that a command in the sandbox can run their scripts.
        own = tuple(str(skill.file.parent) for skill in finder.skills.values())
        context.host.environment.admit(Access(read=own))
        finder.add_from_repo(context.folders, context.root, context.may_show)
        self._skills = finder.skills
        return finder.problems

    def listing(self) -> str:
        """Return the names and descriptions, but for skills that only the user may call up."""
        lines = [
            f"- {name}: {skill.description}"
            for name, skill in sorted(self._skills.items())
            if not skill.content.is_set("disable-model-invocation")
        ]
        return "\n".join([_INTRODUCTION, *lines]) if lines else ""

    def tools(self) -> list[Tool]:
        return [Tool(_SPEC, ToolKind.READ, self._prepare)] if self._skills else []

    def _prepare(self, context: ToolContext, name: str, file: str = "", offset: int = 1) -> Action:
        if (skill := self._skills.get(name.lower())) is None:
            raise BadInput(f"There is no skill {name}. Use one of: {', '.join(self._skills)}.")
        services = context.services
        folders = services.own_folders if skill.is_own else context.folders
        files = services.own_files if skill.is_own else context.files
        path = skill.file.parent / context.named(file) if file else skill.file
        path = PurePath(os.path.normpath(path))
        title = f"Read {file} of the skill {skill.name}" if file else f"Use the skill {skill.name}"

        async def perform() -> ToolOutput:
            _check_readable(context, skill, folders, path)
            read = await read_path(services, folders, files, folders.resolve(".", path), offset)
            return read if file else ToolOutput(f"{skill.folder_note}\n{read.text}")

        return Action(Request(kind=ToolKind.READ, title=title), perform, needs_approval=False)


def _check_readable(context: ToolContext, skill: Skill, folders: Folders, path: PurePath) -> None:
    """Raise BadInput unless the path is the skill's own, and neither secret nor denied."""
    real, main = folders.resolve(".", path), folders.resolve(".", skill.file)
    tops = [folders.resolve(".", skill.file.parent)]
    # Tools that manage dotfiles link each file by itself.
    if main.name == skill.file.name:
        tops.append(main.parent)
    if real != main and not any(map(real.is_relative_to, tops)):
        raise BadInput(f"{path} is outside the skill's folder. Use `read` for other files.")
    if skill.is_own:
        request = Request(kind=ToolKind.READ, title=str(path), paths=(str(path),))
        is_secret = is_secrets_file(str(path)) or is_secrets_file(str(real))
        is_allowed = not (is_secret or context.host.forbids(request))
    else:
        is_allowed = context.may_show(str(path), up_to_repo_root(folders, context.root)[-1])
    if not is_allowed:
        raise BadInput(f"{path} is not shown: a rule denies it, or it may hold a secret.")


_SPEC = spec(
    "skill",
    "Read a skill's instructions, or another of its files.",
    "name",
    name=("string", "The skill's name."),
    file=("string", "A file or folder, relative to the skill's folder. Leave it out at first."),
    offset=("integer", "The first line, counted from 1."),
)

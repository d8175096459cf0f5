"""Agent Skills: listing them for the model, and the tool `skill`, which reads them.

A repo's skills are read through the Session's Environment. The user's own are settings, like
`config.toml`: linx reads them itself, and so also where a sandbox hides their folder. Nothing in a
skill allows anything, so `allowed-tools` is not even read.
"""

import os.path
from pathlib import PurePath

from linx.domain.approval import Request
from linx.domain.errors import BadInput
from linx.domain.rules.risk import may_hold_secret
from linx.domain.sandbox import Access
from linx.domain.tools import ToolKind
from linx.ports.folders import Folders, up_to_repo_root
from linx.services.agent.file_tools import read_path
from linx.services.agent.skill_files import Skill, SkillFinder
from linx.services.agent.tool import Action, Tool, ToolContext, ToolOutput, spec

_INTRODUCTION = (
    "Skills are the user's instructions for kinds of task. When a task fits one of these, first "
    "read it with the tool `skill`, and follow it. A skill allows nothing by itself."
)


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
        context.host.environment.grant_access(Access(read=own))
        finder.add_from_repo(context.folders, context.root, context.may_show)
        self._skills = finder.skills
        return finder.problems

    def listing(self) -> str:
        """Return the names and descriptions, but for skills that only the user may call up."""
        lines = [
            f"- {name}: {skill.description}"
            for name, skill in sorted(self._skills.items())
            if skill.for_model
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
        path = skill.file.parent / context.request_path(file) if file else skill.file
        path = PurePath(os.path.normpath(path))
        title = f"Read {file} of the skill {skill.name}" if file else f"Use the skill {skill.name}"

        async def perform() -> ToolOutput:
            _check_readable(context, skill, folders, path)
            read = await read_path(services, folders, files, folders.resolve(".", path), offset)
            return read if file else ToolOutput(skill.with_folder_note(read.text))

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
        top, home = next(filter(real.is_relative_to, tops), real.parent), context.resolve("~")
        is_secret = may_hold_secret(str(path), real, within=top, user_home=home, homes=())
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

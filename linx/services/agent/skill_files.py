"""Finding Agent Skills, which are folders with a `SKILL.md`, for the model and for `/name`."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath

import attrs

from linx._util.text import shortened
from linx.domain.errors import BadInput
from linx.ports.folders import Folders, up_to_repo_root
from linx.protocols.prompt_files import PromptFile, read_prompt_file

MAX_SKILLS = 200
DESCRIPTION_LIMIT = 1024
_IN_A_REPO = (".agents/skills", ".claude/skills")
_FILE_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")


@attrs.frozen(kw_only=True)
class Skill:
    name: str
    description: str
    file: PurePath
    content: PromptFile
    # False for one of a repo.
    is_own: bool
    # Whether the model is told of it, and whether `/name` calls it up.
    for_model: bool
    for_user: bool

    def with_folder_note(self, text: str) -> str:
        """Return some of its instructions, with where its files are."""
        folder = str(self.file.parent)
        note = f"[The skill's folder is {folder}. Its relative paths start there.]"
        return f"{note}\n{text.replace('${CLAUDE_SKILL_DIR}', folder)}"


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
        elif len(self.skills) >= MAX_SKILLS:
            self._leave_out(file.parent.parent, f"Only the first {MAX_SKILLS} skills are taken.")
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
    return Skill(
        name=name,
        description=description,
        file=file,
        content=content,
        is_own=is_own,
        for_model=not content.is_set("disable-model-invocation"),
        for_user=not content.is_set("user-invocable", "false"),
    )

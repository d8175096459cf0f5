"""What the modes `edits` and `plan` allow and refuse."""

import posixpath

from linx.domain.approval import Request
from linx.domain.rules.acts import Acts
from linx.domain.rules.boundary import Boundary
from linx.domain.rules.effects import first_change, is_read_only
from linx.domain.rules.risk import misplaced_edit, secrets_touched, why_unclear
from linx.domain.sandbox import PROTECTED_NAMES
from linx.domain.tools import ToolKind

# Files that make an agent, an editor, git or a shell run a program without anyone asking it to.
_STARTS_PROGRAMS = frozenset(
    {
        *PROTECTED_NAMES,
        *(".linx", ".husky", ".githooks", ".vscode", ".idea", ".envrc", ".gitconfig"),
        *(".bashrc", ".zshrc", ".profile", ".bash_profile", ".zprofile"),
    }
)


def edits_allows(request: Request, acts: Acts, confined: bool) -> bool:
    """Return whether it is an ordinary edit in the workspace, or a command that is confined."""
    names = (name for edit in acts.of(ToolKind.EDIT) for name in (edit.target, *edit.aliases))
    if any(_STARTS_PROGRAMS.intersection(name.lower().split("/")) for name in names):
        return False
    if request.kind is ToolKind.COMMAND:
        return confined and Boundary(may_change_files=True, confined=True).permits(acts)
    is_edit = request.kind is ToolKind.EDIT and all(p.kind is ToolKind.EDIT for p in acts.parts)
    return is_edit and not (why_unclear(acts) or misplaced_edit(acts) or secrets_touched(acts))


def only_drafts_plan(acts: Acts) -> bool:
    """Return whether the request only writes an agent's own plan file, outside the workspace."""
    drafts = (
        part.kind is ToolKind.EDIT
        and part.outside
        and part.target.endswith(".md")
        and posixpath.dirname(part.target) in acts.plan_folders
        for part in acts.parts
    )
    return not why_unclear(acts) and all(drafts)


def plan_forbids(acts: Acts) -> str | None:
    """Return why plan mode refuses the request, if it is known to change something."""
    if only_drafts_plan(acts):
        return None
    change = first_change(acts)
    return change and f"Plan mode only reads, and {change}."


def why_plan_needs_person(request: Request, acts: Acts) -> str | None:
    """Return why only a person may allow the request in plan mode, or None if it only reads."""
    if request.plan:
        return "it ends plan mode"
    commands = (is_read_only(tuple(each.words)) for each in acts.of(ToolKind.COMMAND))
    if why_unclear(acts) or acts.of(ToolKind.OTHER) or not all(commands):
        return "this is plan mode, and it may do more than read"
    return None

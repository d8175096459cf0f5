"""Files whose names are nearly those that linx reads, and which would be passed over in silence."""

import os
import re
from pathlib import Path

from linx.domain.errors import BadInput

_SETTINGS_SUFFIX = r"\.(json[c5l]?|ya?ml|toml)(\.txt|\.json)?"
_STEMS = {
    "backlog.json": "backlogs?",
    "policy.json": "polic(y|ies)",
    "project.json": "projects?",
    "verify.yaml": "verify",
}


def named_like(folder: Path, pattern: str) -> list[Path]:
    """Return what a folder has under a name that matches, in any letter case."""
    _, folders, files = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(folders + files) if re.fullmatch(pattern, name, re.I)]


def refuse_lookalike(wanted: Path, *, within: Path | None = None) -> None:
    """Raise if a file beside `wanted`, or `within` another folder, was meant to be it.

    Call it when `wanted` is missing or says nothing. Otherwise the other may be a source or a copy.
    """
    if wanted.name not in _STEMS:
        return
    if wanted.is_symlink() and not wanted.exists():
        raise BadInput(f"{wanted} is a link that leads nowhere. Repair or remove it.")
    for found in named_like(within or wanted.parent, _STEMS[wanted.name] + _SETTINGS_SUFFIX):
        if found.is_file() and not (wanted.exists() and found.samefile(wanted)):
            form = "JSON" if wanted.suffix == ".json" else "`- command` lines"
            raise BadInput(f"{found} is not read. Save it as {form} in {wanted}, or remove it.")

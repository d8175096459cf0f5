"""Which repo and which docs a run is about, how linx knows, and what the docs say."""

import re
from collections.abc import Collection
from enum import StrEnum
from pathlib import PurePath
from typing import Literal

import attrs

from linx.domain.delivery.tree import DOCS_COPY
from linx.domain.errors import BadInput

DOC_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc")
NOT_TEXT_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".pages", ".xls", ".xlsx", ".png", ".jpg")
_DATA_SUFFIXES = (".json", ".jsonc", ".jsonl", ".yaml", ".yml", ".toml", ".csv", ".html")
# Ralph's plan and Task Master's, by name and by place.
PLAN_FILES = ("prd.json", "tasks.json")
TASK_MASTER_FOLDER = ".taskmaster"
USUAL_PLANS = (
    "prd.json",
    "scripts/ralph/prd.json",
    f"{TASK_MASTER_FOLDER}/tasks/tasks.json",
    "tasks/tasks.json",
)
# In bytes, which follow tokens more closely than characters do once there is Chinese.
PROMPT_BUDGET = 300_000
# The same for the docs that each worker and each review is given whole.
BRIEF_DOCS_LIMIT = 30_000
MAX_DOCS = 2000
# Each is a mount, which slows the start of every confined program.
MAX_OUTSIDE_DOCS = 200
MAX_DOC_BYTES = 50_000_000


def is_doc(name: str) -> bool:
    return PurePath(name).suffix.lower() in DOC_SUFFIXES


def has_file_suffix(name: str) -> bool:
    """Return whether the name ends like a doc, a data file or a picture.

    A missing path with such a name is no project to make.
    """
    return PurePath(name).suffix.lower() in (*DOC_SUFFIXES, *NOT_TEXT_SUFFIXES, *_DATA_SUFFIXES)


def sounds_like_a_plan(name: str) -> bool:
    """Return whether a file is named like a statement of the target, and not like code."""
    path = PurePath(name.lower())
    is_plan = re.fullmatch(r"(.*[-_.])?(prd|tasks|stories|plan|todo|backlog)([-_.].*)?", path.stem)
    return is_doc(name) or bool(is_plan and (has_file_suffix(name) or not path.suffix))


@attrs.frozen(kw_only=True)
class Doc:
    """One doc. `path` is relative if it is in the repo. `text` is all, or None past the budget.

    For a plan or a checklist, `guide` tells an analysis what is done in it and what is left.
    """

    path: str
    size: int
    text: str | None
    guide: str = ""

    def tagged(self) -> str:
        return f'<doc path="{self.path}">\n{self.text}\n</doc>'


@attrs.frozen(kw_only=True)
class Docs:
    """All docs of a run. `skipped` are the other files among them, such as images and PDFs."""

    files: tuple[Doc, ...]
    skipped: tuple[str, ...]
    digest: str
    # The docs and pictures that lie outside the repo, and that a sandbox shows.
    outside: tuple[str, ...] = ()

    @property
    def by_path(self) -> tuple[str, ...]:
        """The docs that do not fit in the prompt, which the engine is told to read itself."""
        return tuple(doc.path for doc in self.files if doc.text is None)

    def for_briefs(self) -> str:
        """Return the text of the docs that are not among the project's files, as far as it fits.

        An agent's read tool may refuse a file that is outside the project, or that git ignores.
        """
        parts, room = [], BRIEF_DOCS_LIMIT
        for doc in self.files:
            path = PurePath(doc.path)
            is_apart = path.is_absolute() or path.is_relative_to(DOCS_COPY)
            if is_apart and doc.text is not None and doc.size <= room:
                parts.append(doc.tagged())
                room -= doc.size
        return "\n\n".join(parts)

    def as_prompt(self) -> str:
        parts = [doc.tagged() for doc in self.files if doc.text is not None]
        if self.by_path:
            parts.append(
                "These docs are too large to include, and count just as much. "
                "Read each one in full yourself before you answer:\n"
                + "\n".join(f"- {path}" for path in self.by_path)
            )
        parts += [f"About {doc.path}: {doc.guide}" for doc in self.files if doc.guide]
        return "\n\n".join(parts)


DOCS_FOLDER_NAMES = ("docs", "doc", "documentation")
_PROJECT_FILES = frozenset(
    {".git", "package.json", "pyproject.toml", "Cargo.toml", "go.mod", "pom.xml", "composer.json"}
)
_PROJECT_FOLDERS = frozenset({"src", "app", "apps", "packages", "tests"})
# Instructions for agents and lists of dependencies have a doc's suffix, and describe no target.
NOT_A_TARGET = frozenset(
    {"agents.md", "claude.md", "gemini.md", "requirements.txt", "cmakelists.txt", "license.txt"}
)


class DiscoverySource(StrEnum):
    ARGUMENT = "argument"
    NEW_PROJECT = "new_project"
    GIT_ROOT = "git_root"
    CURRENT_FOLDER = "current_folder"
    ONLY_PROJECT = "only_project"
    AROUND_DOCS = "around_docs"
    PATH_IN_DOCS = "path_in_docs"
    NAME_IN_DOCS = "name_in_docs"
    SAVED = "saved"
    DOCS_FOLDER = "docs_folder"
    ONLY_DOC = "only_doc"
    ISSUE = "issue"


_GUESSED = (
    DiscoverySource.ONLY_PROJECT,
    DiscoverySource.PATH_IN_DOCS,
    DiscoverySource.NAME_IN_DOCS,
    DiscoverySource.ONLY_DOC,
)


@attrs.frozen
class DiscoveredPath:
    """An absolute path, and how it was found. The wording for that is `reason.<source>`."""

    path: str
    source: DiscoverySource

    @property
    def confidence(self) -> Literal["high", "medium"]:
        return "medium" if self.source in _GUESSED else "high"


@attrs.frozen(kw_only=True)
class Target:
    """The repo and the docs of a run."""

    repo: DiscoveredPath
    docs: tuple[DiscoveredPath, ...]

    @property
    def doc_paths(self) -> tuple[str, ...]:
        return tuple(found.path for found in self.docs)


class DiscoveryFailed(BadInput):
    """The `item`, "repo" or "docs", has to be named: there is none, or several `candidates`."""

    def __init__(self, item: str, candidates: Collection[str] = ()) -> None:
        self.item, self.candidates = item, tuple(sorted(candidates))
        among = f" ({', '.join(self.candidates)})" if candidates else ""
        super().__init__(f"Cannot tell which {item} to use{among}. Say so with --{item} PATH.")


def is_marked_project(names: Collection[str]) -> bool:
    return not _PROJECT_FILES.isdisjoint(names)


def has_source_folders(folders: Collection[str]) -> bool:
    return not _PROJECT_FOLDERS.isdisjoint(folders)

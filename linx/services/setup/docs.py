"""Reading a run's docs. A file that is named is read or refused, whatever its suffix."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePath

from linx._util.json_data import BadJson, object_in, parse_json
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import (
    MAX_DOC_BYTES,
    MAX_DOCS,
    MAX_OUTSIDE_DOCS,
    NOT_TEXT_SUFFIXES,
    PLAN_FILES,
    PROMPT_BUDGET,
    TASK_MASTER_FOLDER,
    Doc,
    Docs,
    is_doc,
)
from linx.ports.folders import Folders
from linx.protocols.analysis import Lists, checklist_guide, lists_in, plan_guide

_MAX_FILES = 50 * MAX_DOCS
_ILLUSTRATIONS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf")
_NARROW = "Name a smaller folder or one file with --docs."
_DESCRIBE = "Describe the target in a .md, .txt, .rst or .adoc file, and name it with --docs."


def read_docs(folders: Folders, repo: PurePath, paths: Sequence[str]) -> Docs:
    """Read the docs at these paths. Those past the prompt's budget are listed without text."""
    chosen, skipped = _select_docs(folders, repo, paths)
    if len(chosen) > MAX_DOCS:
        raise BadInput(f"There are {len(chosen):,} docs; the limit is {MAX_DOCS:,}. {_NARROW}")
    if (total := sum(map(folders.size, chosen))) > MAX_DOC_BYTES:
        raise BadInput(f"The docs are {total:,} bytes; the limit is {MAX_DOC_BYTES:,}. {_NARROW}")
    named = {folders.resolve(path, repo) for path in paths}
    digest, room, docs, said_something = hashlib.sha256(), PROMPT_BUDGET, [], False
    for file in chosen:
        name, text = _name(file, repo), _text(folders, file)
        if file in named and not text.strip():
            raise BadInput(f"There is no text to work from in {name}. {_DESCRIBE}")
        lists = _plan_in(file, text)
        tag = _current_tag(folders, file, repo) if lists and len(lists) > 1 else ""
        guide = plan_guide(lists, tag, room // 2) if lists else checklist_guide(text)
        room -= len(guide.encode(errors="replace"))
        size = len(text.encode())
        digest.update(f"{name!r} {size} {text}{tag}".encode(errors="replace"))
        docs.append(Doc(path=name, size=size, text=text if size <= room else None, guide=guide))
        room -= size if size <= room else 0
        said_something = said_something or bool(text.strip())
    if not said_something:
        raise BadInput(f"There is no text to work from in {', '.join(paths)}. {_DESCRIBE}")
    names = tuple(_name(file, repo) for file in skipped)
    # A link with a picture's name may lead to any of the user's files.
    pictures = [file for file in _pictures(skipped) if folders.resolve(str(file), repo) == file]
    outside = (str(file) for file in (*chosen, *pictures) if not file.is_relative_to(repo))
    shown = tuple(islice(outside, MAX_OUTSIDE_DOCS))
    return Docs(files=tuple(docs), skipped=names, digest=digest.hexdigest(), outside=shown)


def docs_and_illustrations(folders: Folders, repo: PurePath, paths: Sequence[str]) -> list[str]:
    """Return the doc files and the pictures among them: all that a new project is built from."""
    texts, others = _select_docs(folders, repo, paths)
    return [str(file) for file in (*texts, *_pictures(others))]


def _pictures(files: Sequence[PurePath]) -> list[PurePath]:
    return [file for file in files if file.suffix.lower() in _ILLUSTRATIONS]


def _select_docs(
    folders: Folders, repo: PurePath, paths: Sequence[str]
) -> tuple[list[PurePath], list[PurePath]]:
    """Return the doc files that the paths stand for, and the other files among them."""
    found = list(islice(_files(folders, repo, paths), _MAX_FILES))
    if len(found) == _MAX_FILES:
        raise BadInput(f"The docs folder holds {_MAX_FILES:,} files or more. {_NARROW}")
    # A file that is named is a doc, also if it lies in a folder that is named too.
    docs = {file: None for file, chosen in found if chosen}
    return list(docs), list(dict.fromkeys(file for file, _ in found if file not in docs))


def _files(
    folders: Folders, repo: PurePath, paths: Sequence[str]
) -> Iterator[tuple[PurePath, bool]]:
    for path in (folders.resolve(path, repo) for path in paths):
        if folders.is_file(path):
            yield path, True
        elif folders.is_folder(path):
            for file in folders.walk(path):
                # A link in a cloned repo must not put one of the user's own files in a prompt.
                real = folders.resolve(str(file), path)
                near = real.is_relative_to(path) or real.is_relative_to(repo)
                yield file, near and folders.is_file(file) and _counts_as_doc(file, path)
        else:
            raise BadInput(
                f"The docs {path} do not exist. "
                "Check the path that you gave, or requiredDocs in project.json."
            )


def _counts_as_doc(file: PurePath, folder: PurePath) -> bool:
    """Return whether a file in a folder of docs counts as a doc."""
    if file.name.lower() in PLAN_FILES:
        return True
    if TASK_MASTER_FOLDER in (folder.name, folder.parent.name):
        # Its other text files are examples, and copies of the tasks that may be out of date.
        return is_doc(file.name) and f"/{TASK_MASTER_FOLDER}/docs/" in str(file)
    return is_doc(file.name)


def _text(folders: Folders, file: PurePath) -> str:
    if file.suffix.lower() in NOT_TEXT_SUFFIXES:
        raise BadInput(f"{file} is not a text file. Save it as Markdown or text, and name that.")
    if "\0" in (text := folders.read(file)):
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return text


def _plan_in(file: PurePath, text: str) -> Lists | None:
    """Return the items of a plan in JSON, or None for a doc that is read as plain text.

    A plan that is damaged or lists nothing is refused: it would pass for one with no work left.
    """
    is_plan = file.name.lower() in PLAN_FILES
    if is_doc(file.name) or not (is_plan or text.lstrip().startswith(("{", "["))):
        return None
    try:
        data = parse_json(text, last_key_wins=True)
    except BadJson as error:
        if is_plan:
            raise BadInput(f"{file} {error}") from error
        return None
    lists = lists_in(data)
    if lists and any(lists.values()):
        return lists
    if not data or (lists and is_plan):
        raise BadInput(f"{file} lists no stories or tasks. Add some, or name other docs.")
    return None


def _current_tag(folders: Folders, plan: PurePath, repo: PurePath) -> str:
    """Return the tag that Task Master is switched to, or nothing if its state does not say."""
    own = [folder for folder in plan.parents if folder.name == TASK_MASTER_FOLDER]
    state = (own[0] if own else repo / TASK_MASTER_FOLDER) / "state.json"
    tag = object_in(folders.read(state)).get("currentTag") if folders.is_file(state) else None
    return tag if isinstance(tag, str) else ""


def _name(file: PurePath, repo: PurePath) -> str:
    return str(file.relative_to(repo) if file.is_relative_to(repo) else file)

"""Reading the development docs: each one whole, or not at all and said so."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePath

from linx.domain.errors import BadInput
from linx.domain.loop.docs import MOST_DOC_BYTES, MOST_DOCS, PROMPT_BUDGET, Doc, Docs, is_doc
from linx.ports.folders import Folders

_MOST_FILES = 50 * MOST_DOCS
_NARROW = "Name a smaller folder or one file with --docs."


def read_docs(folders: Folders, repo: PurePath, paths: Sequence[str]) -> Docs:
    """Read the docs at these paths. Those past the prompt's budget are listed without text."""
    chosen, skipped = select_docs(folders, repo, paths)
    if len(chosen) > MOST_DOCS:
        raise BadInput(f"There are {len(chosen):,} docs; the limit is {MOST_DOCS:,}. {_NARROW}")
    if (total := sum(map(folders.size, chosen))) > MOST_DOC_BYTES:
        raise BadInput(f"The docs are {total:,} bytes; the limit is {MOST_DOC_BYTES:,}. {_NARROW}")
    digest, room, docs, said_something = hashlib.sha256(), PROMPT_BUDGET, [], False
    for file in chosen:
        name, text = _name(file, repo), folders.read(file)
        if "\0" in text:
            raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.")
        size = len(text.encode())
        digest.update(f"{name!r} {size} {text}".encode())
        docs.append(Doc(path=name, size=size, text=text if size <= room else None))
        room -= size if size <= room else 0
        said_something = said_something or bool(text.strip())
    if not said_something:
        raise BadInput(
            f"There is no text to work from in {', '.join(paths)}. "
            "Describe the target in a .md, .txt, .rst or .adoc file, and name it with --docs."
        )
    names = tuple(_name(file, repo) for file in skipped)
    return Docs(files=tuple(docs), skipped=names, digest=digest.hexdigest())


def select_docs(
    folders: Folders, repo: PurePath, paths: Sequence[str]
) -> tuple[list[PurePath], list[PurePath]]:
    """Return the doc files that the paths stand for, and the other files among them."""
    found = dict(islice(_files(folders, repo, paths), _MOST_FILES))
    if len(found) == _MOST_FILES:
        raise BadInput(f"The docs folder holds {_MOST_FILES:,} files or more. {_NARROW}")
    return [file for file in found if found[file]], [file for file in found if not found[file]]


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
                yield file, near and is_doc(file.name) and folders.is_file(file)
        else:
            raise BadInput(f"The docs {path} do not exist. Check the path.")


def _name(file: PurePath, repo: PurePath) -> str:
    return str(file.relative_to(repo) if file.is_relative_to(repo) else file)

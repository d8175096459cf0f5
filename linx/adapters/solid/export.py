"""Records as Turtle files in a folder, laid out as a Pod is."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import quote

from linx.adapters.solid import turtle
from linx.adapters.solid.rdf.document import Document
from linx.adapters.solid.rdf.layout import PodLayout
from linx.adapters.solid.rdf.terms import Triple
from linx.adapters.system.files import private_folder, read_bytes, write_atomically
from linx.domain.errors import BadInput
from linx.domain.kinds import SYNCED
from linx.domain.providers import Provider
from linx.domain.record import Record

FILE_LIMIT = 256 * 2**20
# Never written: the files name each other by relative IRIs, so they fit under any Pod's root.
_ROOT = "https://pod.invalid/"


class TurtleFolder:
    """The Archive port, which `linx pod export` writes and `linx pod import` reads."""

    def write(self, folder: Path, records: Collection[Record], web_id: str | None) -> None:
        layout = PodLayout(_ROOT, web_id or f"{_ROOT}profile/card#me")
        private_folder(folder)
        for url, own in layout.by_document(records).items():
            path = folder / url.removeprefix(_ROOT)
            document = Document(layout, _triples(path, url) if path.exists() else ())
            for record in own:
                document.put(record)
            private_folder(path.parent)
            text = turtle.write(document.triples, functools.partial(_relative, url=url))
            write_atomically(path, text, durable=False)

    def read(self, folder: Path) -> Sequence[Record]:
        paths = sorted(path for path in folder.rglob("*.ttl") if path.is_file())
        # macOS leaves a `._` file of its own beside each that it copies or zips.
        paths = [path for path in paths if not path.name.startswith("._")]
        if not paths:
            raise BadInput(f"{folder} has no .ttl files. Give a folder from `linx pod export`.")
        found: dict[type[Record], list[Record]] = {cls: [] for cls in (*SYNCED, Provider)}
        for path in paths:
            url = _ROOT + quote(path.relative_to(folder).as_posix(), safe="/%:", errors="replace")
            document = Document(PodLayout(_ROOT, ""), _triples(path, url))
            for cls, records in found.items():
                records.extend(document.records(cls))
            if document.unreadable:
                name = _relative(document.unreadable[0], url)
                raise BadInput(f"<{name}> in {path} is not a whole record. Repair or remove it.")
        return [record for own in found.values() for record in sorted(own, key=lambda r: r.created)]


def _triples(path: Path, url: str) -> set[Triple]:
    try:
        return turtle.parse(read_bytes(path, limit=FILE_LIMIT), url)
    except turtle.NotTurtle as error:
        raise BadInput(f"{path} is not valid Turtle ({error}). Repair or remove it.") from error


def _relative(iri: str, url: str) -> str:
    if iri.partition("#")[0] == url:
        return iri.removeprefix(url)
    if not iri.startswith(_ROOT):
        return iri
    return "../" * url.removeprefix(_ROOT).count("/") + iri.removeprefix(_ROOT)

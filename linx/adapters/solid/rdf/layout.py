"""Where each record is in a Pod."""

import functools
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, unquote

import attrs

from linx.domain.record import Record

_CHAT = ".data/chat/{chat}/"
PATHS = {
    "chat": _CHAT + "index.ttl#this",
    "thread": _CHAT + "index.ttl#{id}",
    "message": _CHAT + "{Y}/{M}/{D}/messages.ttl#{id}",
    "session": ".data/sessions/{Y}/{M}/{D}/{id}.ttl",
    "issue": ".data/issues/{id}.ttl",
    "task": ".data/task/index.ttl#{id}",
    "delivery": ".data/task/{task}/{Y}/{M}/{D}/deliveries.ttl#{id}",
    "approval": ".data/approvals/{Y}/{M}/{D}.ttl#{id}",
    "question": ".data/input-requests/{Y}/{M}/{D}.ttl#{id}",
    "audit": ".data/audits/{Y}/{M}/{D}.ttl#{id}",
    "grant": "settings/autonomy/grants/{id}.ttl",
    "notification": "inbox/{id}.ttl",
    "provider": "settings/providers/{id}.ttl",
    "model": "settings/providers/{provider}.ttl#{id}",
    "credential": "settings/credentials.ttl#{id}",
    "agent": "agents/{id}/",
}
# Read as well. What is in the present place wins.
OLDER_PATHS = {"provider": "settings/ai/providers.ttl#{id}"}


@attrs.frozen
class PodLayout:
    """Gives the address of each record in a Pod, or in a folder laid out as one."""

    root: str
    web_id: str

    def iri(self, kind: str, created: datetime | None = None, **names: str) -> str:
        parts = {name: segment(value) for name, value in names.items()}
        if kind == "model":
            parts["id"] = parts["id"].replace("%2F", "/")
        return self.root + PATHS[kind].format(**parts, **(day_of(created) if created else {}))

    def subject(self, record: Any) -> str:
        """Return the IRI that a record's triples are about."""
        names = {"chat": getattr(record, "chat", "")}
        if record.kind == "delivery":
            names["task"] = record.scope + record.task_id
        return self.iri(record.kind, record.created, id=record.id, **names)

    def document(self, record: Record) -> str:
        """Return the URL of the document that holds a record."""
        return self.subject(record).partition("#")[0]

    def by_document(self, records: Iterable[Record]) -> dict[str, list[Record]]:
        grouped: dict[str, list[Record]] = {}
        for record in records:
            grouped.setdefault(self.document(record), []).append(record)
        return grouped


def day_of(moment: datetime) -> dict[str, str]:
    day = moment.astimezone(UTC)
    return {"Y": f"{day.year:04}", "M": f"{day.month:02}", "D": f"{day.day:02}"}


def segment(name: str) -> str:
    """Return a name as one step of a path, whatever it holds."""
    step = quote(name, safe=":", errors="replace")
    return step if step.strip(".") else f"_{step}"


def last_name(iri: str) -> str:
    """Return the id in an IRI of any layout: its fragment, or else its file's name."""
    document, _, fragment = iri.partition("#")
    return unquote(fragment or document.rpartition("/")[2].removesuffix(".ttl"))


def names_in(template: str, text: str) -> dict[str, str] | None:
    """Return what stands for each `{name}`, if the text ends as the template does."""
    found = _pattern(template).search(text)
    return found and {name: unquote(value) for name, value in found.groupdict().items()}


@functools.cache
def _pattern(template: str) -> re.Pattern[str]:
    def group(name: re.Match[str]) -> str:
        return f"(?P<{name[1]}>{'[0-9]+' if name[1].isupper() else '[^/#]+'})"

    return re.compile("(?:^|/)" + re.sub(r"\\\{(\w+)\\\}", group, re.escape(template)) + "$")

"""Finding the documents that hold one kind of record, by listing containers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from linx.adapters.pod.rdf.layout import day_of, names_in, segment
from linx.adapters.pod.resources import Resources

T = TypeVar("T")
U = TypeVar("U")

AT_ONCE = 6


async def each(work: Callable[[T], Awaitable[U]], items: Iterable[T]) -> list[U]:
    """A few at a time. The first failure ends the others, and is raised as it is."""
    turns = asyncio.Semaphore(AT_ONCE)

    async def in_turn(item: T) -> U:
        async with turns:
            return await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(item)) for item in items]
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__
    return [task.result() for task in tasks]


async def documents(
    resources: Resources,
    root: str,
    template: str,
    *,
    chat: str | None = None,
    since: datetime | None = None,
) -> Mapping[str, str | None]:
    """Their URLs and marks. `chat` keeps to one Chat, and `since` to that day and later."""
    path = template.partition("#")[0]
    steps = (path if chat is None else path.replace("{chat}", segment(chat))).split("/")
    first_day = "".join(day_of(since).values()) if since else ""
    found: Mapping[str, str | None] = {root: None}
    for depth, step in enumerate(steps, start=1):
        is_last = depth == len(steps)
        if "{" not in step and not is_last:
            found = dict.fromkeys(f"{url}{step}/" for url in found)
            continue
        wanted = "/".join(steps[:depth]) + ("" if is_last else "/")
        listings: Sequence[Mapping[str, str | None]] = await each(resources.children, found)
        found = {
            url: mark
            for listing in listings
            for url, mark in listing.items()
            if _fits(wanted, url, first_day)
        }
    return found


def _fits(template: str, url: str, first_day: str) -> bool:
    if (names := names_in(template, url)) is None:
        return False
    day = "".join(names.get(part, "") for part in "YMD")
    return day >= first_day[: len(day)]

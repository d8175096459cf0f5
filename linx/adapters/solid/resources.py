"""A Solid Pod's documents and containers over HTTP."""

import asyncio
import contextlib
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from linx.adapters.solid import turtle
from linx.adapters.solid.identity.auth import LoginAuth, clock_advice
from linx.adapters.solid.rdf.layout import day_of, names_in, segment
from linx.adapters.solid.rdf.terms import IRI, SOLID, Triple
from linx.adapters.system.http import client_for, root_cause
from linx.domain.errors import NotSignedIn, PodUnreachable, StorageError
from linx.domain.login import Login
from linx.domain.sync import TooLarge, WriteRefused
from linx.ports.identity import Identity

DOCUMENT_LIMIT = 256 * 2**20
TIMEOUT = httpx.Timeout(30, connect=5, pool=None)
# A first sync asks for every Thread at once, and each open connection is a file descriptor.
_READS_AT_ONCE = 64
_CONTAINS = "http://www.w3.org/ns/ldp#contains"
_MODIFIED = "http://purl.org/dc/terms/modified"
_STREAM = SOLID + "updatesViaStreamingHttp2023"
_OUTAGES = (408, 429, 502, 503, 504, 511)
# What a Solid server answers to a write. A proxy's own page comes with 200.
_STORED = (201, 204, 205)
# A proxy may drop the connection of a request this large, instead of answering 413.
_LARGE_BYTES = 100_000
# Some servers keep whole seconds, so a time this recent does not show that nothing came after.
_SETTLED = timedelta(seconds=2)


class Resources:
    """Reads and patches a Pod's documents, and turns HTTP failures into linx's errors."""

    def __init__(self, identity: Identity, login: Login, root: str) -> None:
        self._login, self._root = login, root
        self._client = client_for(root, timeout=TIMEOUT, auth=LoginAuth(login, identity.headers))
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)

    async def read(self, url: str) -> set[Triple]:
        """Return a document's triples. A missing document is an empty one."""
        return (await self._get(url))[0]

    async def children(self, container: str) -> Mapping[str, str | None]:
        """Return each child's URL, with a mark that changes when it does, if one can be had."""
        triples, headers = await self._get(container)
        times = {t.subject: t.object.value for t in triples if t.predicate == _MODIFIED}
        urls = (t.object.value for t in triples if t.predicate == _CONTAINS)
        inside = sorted(url for url in urls if url.startswith(container))
        return {url: _mark(times.get(url, ""), headers.get("date", "")) for url in inside}

    async def patch(
        self, url: str, deletes: Collection[Triple], inserts: Collection[Triple]
    ) -> bool:
        """Apply a patch, and return whether it was applied.

        False, with nothing changed, if someone else has removed a triple to delete.
        """
        if not deletes and not inserts:
            return True
        body = await asyncio.to_thread(turtle.n3_patch, deletes, inserts)
        options = {"content": body.encode("ascii"), "headers": {"Content-Type": "text/n3"}}
        try:
            async with self._request("PATCH", url, 409, **options) as response:
                await response.aread()
        except PodUnreachable as error:
            if len(body) < _LARGE_BYTES or not isinstance(error.__cause__, httpx.HTTPError):
                raise
            await self.ping()
            raise WriteRefused(
                f"Your Pod answers, but a write of {len(body):,} bytes to {url} broke off. "
                "Check the request size limit of the server and of its proxy."
            ) from error
        if response.is_success and response.status_code not in _STORED:
            await self._confirm(url, deletes, inserts, response)
        return response.is_success

    async def ping(self) -> None:
        """Make one small request, and raise if the Pod does not answer it."""
        async with self._request("HEAD", self._root + "settings/", 404) as response:
            await response.aread()

    async def updates(self, url: str) -> AsyncIterator[None]:
        """Yield whenever the document may have changed. End if the server does not say."""
        async with self._request("HEAD", url, 404) as response:
            stream = response.links.get(_STREAM, {}).get("url")
        if stream and self._login.may_send_token_to(stream):
            async with self._request("GET", stream, timeout=httpx.Timeout(None)) as response:
                async for _ in response.aiter_raw():
                    yield

    async def close(self) -> None:
        await self._client.aclose()

    async def _confirm(
        self,
        url: str,
        deletes: Collection[Triple],
        inserts: Collection[Triple],
        answer: httpx.Response,
    ) -> None:
        """Read a document back, and raise unless the patch is in it."""
        held = await self.read(url)
        # A server may respell a date or a number.
        exact = {triple for triple in inserts if triple.object.type in ("", IRI)}
        if not exact <= held or not held.isdisjoint(deletes):
            raise StorageError(
                f"A write to your Pod at {self._root} was answered with {_status(answer)}, but "
                "was not stored. Check for a proxy or a sign-in page in between."
            )

    async def _get(self, url: str) -> tuple[set[Triple], httpx.Headers]:
        data = bytearray()
        request = self._request("GET", url, 404, headers={"Accept": "text/turtle"})
        async with self._reading, request as response:
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > DOCUMENT_LIMIT:
                    raise StorageError(
                        f"{url} is over the limit of {DOCUMENT_LIMIT // 2**20} MiB. Move it aside."
                    )
        if not response.is_success:
            # A proxy whose server is gone says 404 too, without the links that Solid adds.
            if data and "link" not in response.headers:
                await self._require_root()
            return set(), response.headers
        media_type = response.headers.get("content-type", "")
        if "html" in media_type or (not data and "turtle" not in media_type):
            raise self._intercepted(response)
        try:
            return await asyncio.to_thread(turtle.parse, bytes(data), url), response.headers
        except turtle.NotTurtle as error:
            raise StorageError(
                f"{url} is not valid Turtle ({error}). Repair or remove it, then `linx pod sync`."
            ) from error

    async def _require_root(self) -> None:
        """Raise PodUnreachable if even the Pod's root is missing."""
        async with self._request("HEAD", self._root, 403, 404) as response:
            if response.status_code == 404:
                raise self._intercepted(response)

    def _intercepted(self, response: httpx.Response) -> PodUnreachable:
        return PodUnreachable(
            f"Something other than your Pod answers at {self._root} ({_status(response)}). "
            "Check for a proxy or a sign-in page in between."
        )

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, url: str, *expected: int, **options: Any
    ) -> AsyncIterator[httpx.Response]:
        try:
            async with self._client.stream(method, url, **options) as response:
                if not response.is_success and response.status_code not in expected:
                    raise self._error_for(url, response)
                yield response
        except httpx.HTTPError as error:
            cause = root_cause(error).partition(". ")[0]
            raise PodUnreachable(
                f"Cannot reach your Pod at {self._root} ({cause}). Try again when it is back."
            ) from error

    def _error_for(self, url: str, response: httpx.Response) -> Exception:
        """Return the error for an answer that was not expected."""
        status, is_write = _status(response), response.request.method == "PATCH"
        if response.status_code == 401:
            return NotSignedIn(
                f"Your Pod refused the login. {clock_advice(response)}"
                f"Run `linx login --url {self._login.issuer}` again."
            )
        if response.status_code == 413:
            return TooLarge(
                f"Your Pod answered {status} to {len(response.request.content):,} bytes for {url}. "
                "Raise the request size limit of the server or its proxy, then `linx pod sync`."
            )
        if response.is_redirect:
            return self._intercepted(response)
        if response.status_code in _OUTAGES:
            return PodUnreachable(f"Your Pod at {self._root} is not serving ({status}). Try later.")
        return (WriteRefused if is_write else StorageError)(
            f"Your Pod answered {status} for {url}. Check that document, its access rules and the "
            "server's log."
        )


def _status(response: httpx.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}".strip()


def _mark(modified: str, now: str) -> str | None:
    """Return a modification time as a mark, or None if it is too recent to rely on."""
    with contextlib.suppress(TypeError, ValueError):
        if parsedate_to_datetime(now) - datetime.fromisoformat(modified) > _SETTLED:
            return modified
    return None


T = TypeVar("T")
U = TypeVar("U")

AT_ONCE = 6


async def map_concurrently(work: Callable[[T], Awaitable[U]], items: Iterable[T]) -> list[U]:
    """Return the result of `work` for each item, running a few at a time.

    The first failure ends the others, and is raised as it is.
    """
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


async def find_documents(
    resources: Resources,
    root: str,
    template: str,
    *,
    chat: str | None = None,
    since: datetime | None = None,
) -> Mapping[str, str | None]:
    """Return the URL and mark of each document that fits a path template.

    `chat` keeps to one Chat, and `since` to that day and later.
    """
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
        listings: Sequence[Mapping[str, str | None]] = await map_concurrently(
            resources.children, found
        )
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

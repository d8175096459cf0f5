"""Requests to a forge's API. The token goes to the API's own address and nowhere else."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from linx._util.json_data import object_in
from linx._util.text import title_of
from linx.adapters.system.http import client_for, root_cause
from linx.domain.errors import NotSignedIn
from linx.domain.forge import ForgeError, ForgeLogin, ForgeUnavailable, RequestRefused
from linx.domain.masking import Secrets
from linx.ports.clock import Clock

REPLY_SIZE_LIMIT = 32 * 1024 * 1024
MAX_PAGES = 100
LIST_SIZE_LIMIT = 128 * 1024 * 1024
LOG_TAIL_LIMIT = 256 * 1024
REQUEST_SECONDS = 120
_REDIRECTS = 3
# What GitHub asks for at a limit that names no time.
_USUAL_WAIT = timedelta(minutes=1)


class ForgeApi:
    """The API at `base`. Paths start with a slash, and replies are parsed JSON."""

    def __init__(
        self,
        login: ForgeLogin,
        base: str,
        *,
        headers: Mapping[str, str],
        page_size: tuple[str, int],
        secrets: Secrets,
        clock: Clock,
    ) -> None:
        self.login, self.base, self.secrets, self.requests = login, base, secrets, 0
        self._headers = {**headers, "Authorization": f"Bearer {login.token}"}
        self._page_size, self._clock = page_size, clock
        self._client = client_for(base, timeout=httpx.Timeout(60, connect=15))
        self._etag_cache: dict[str, tuple[httpx.Response, bytes]] = {}
        self._limited: ForgeUnavailable | None = None

    async def aclose(self) -> None:
        await self._client.aclose()

    async def get(self, path: str) -> Any:
        return json.loads((await self._get(httpx.URL(self.base + path)))[1])

    async def send(self, method: str, path: str, data: Mapping[str, Any]) -> Any:
        return (await self.send_to(method, self.base + path, data))[1]

    async def send_to(
        self, method: str, url: str, data: Mapping[str, Any]
    ) -> tuple[httpx.Response, Any]:
        async with self._request(method, httpx.URL(url), data=data) as response:
            return response, json.loads(await self._body(response))

    async def pages(
        self, path: str, key: str = "", *, first: int | None = None, **query: str
    ) -> list[Any]:
        """Return the items of all pages, or of the `first` few. `key` names the list in a page."""
        name, size = self._page_size
        # By id, since an item can move to the next page while the list is read.
        found: dict[object, Any] = {}
        room = LIST_SIZE_LIMIT
        for page in range(1, MAX_PAGES + 1):
            # A Link header only says whether there is more. Its address is not used.
            url = httpx.URL(self.base + path, params={**query, name: size, "page": page})
            # A full page of a bare list keeps its ETag when a new page follows it. Others have a
            # total in their body.
            response, body = await self._get(url, conditional=bool(key))
            if (room := room - len(body)) < 0:
                raise ForgeError(f"{self.base}{path} is a list that is too large to read.")
            data, before = json.loads(body), len(found)
            found |= {item["id"]: item for item in (data[key] if key else data) or ()}
            # Gitea often gives only the total, and for some lists it ignores `page`.
            total = int(response.headers.get("X-Total-Count", 0))
            has_more = "next" in response.links or len(found) < total
            if not has_more or len(found) == before or page == first:
                return list(found.values())
        raise ForgeError(
            f"{self.base}{path} has over {MAX_PAGES} pages, which is too many to read."
        )

    async def tail(self, path: str) -> bytes:
        """Return the last whole lines of a download, which the API may send on to its storage."""
        kept, is_cut = b"", False
        async with self._request("GET", httpx.URL(self.base + path), may_leave=True) as response:
            async for piece in response.aiter_bytes():
                is_cut |= len(kept) + len(piece) > LOG_TAIL_LIMIT
                kept = (kept + piece)[-LOG_TAIL_LIMIT:]
        return kept.split(b"\n", 1)[-1] if is_cut else kept

    async def _get(self, url: httpx.URL, conditional: bool = True) -> tuple[httpx.Response, bytes]:
        seen = self._etag_cache.get(str(url))
        headers = {"If-None-Match": seen[0].headers["ETag"]} if seen else {}
        async with self._request("GET", url, headers=headers) as response:
            if seen and response.status_code == 304:
                return seen
            reply = response, await self._body(response)
        if conditional and "ETag" in response.headers:
            self._etag_cache[str(url)] = reply
        return reply

    @contextlib.asynccontextmanager
    async def _request(
        self,
        method: str,
        url: httpx.URL,
        *,
        data: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        may_leave: bool = False,
    ) -> AsyncIterator[httpx.Response]:
        """Yield a successful response. With `may_leave`, a redirect may lead to another server."""
        # GitHub bans those who keep asking during a limit.
        if self._limited and self._limited.retry_at and self._clock.now() < self._limited.retry_at:
            raise ForgeUnavailable(str(self._limited), self._limited.retry_at)
        # In ASCII, unlike httpx's own JSON: Gitea garbles a character that two packets split.
        content = None if data is None else json.dumps(data)
        headers = {**(headers or {}), **({"Content-Type": "application/json"} if content else {})}
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                for _ in range(_REDIRECTS + 1):
                    sent = {**self._headers, **headers} if self._is_ours(url) else {}
                    self.requests += 1
                    async with self._client.stream(
                        method, url, content=content, headers=sent
                    ) as response:
                        if not response.has_redirect_location:
                            if not response.is_success and response.status_code != 304:
                                raise await self._error(response)
                            yield response
                            return
                    url = self._redirected(response, may_leave)
        except (httpx.HTTPError, TimeoutError) as error:
            cause = self.secrets.mask(root_cause(error))
            raise ForgeUnavailable(
                f"Cannot reach {self.login.url}: {cause}. Check the address and the network."
            ) from None
        raise ForgeError(f"{self.login.url} redirects in a circle. Check its address.")

    def _is_ours(self, url: httpx.URL) -> bool:
        api = httpx.URL(self.base)
        # Another program may be served beside the forge, under another path.
        root = re.sub(r"/v\d$", "", api.path).rstrip("/") + "/"
        is_same_server = (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port)
        return is_same_server and url.path.startswith(root) and ".." not in url.path.split("/")

    def _redirected(self, response: httpx.Response, may_leave: bool) -> httpx.URL:
        url = response.url.join(response.headers["Location"])
        if self._is_ours(url) or (may_leave and url.scheme in ("https", response.url.scheme)):
            return url
        raise ForgeError(
            f"{self.login.url} sends linx on to {url.scheme}://{url.netloc.decode()}, where the "
            "token does not go. If the forge has moved, run `linx forge connect` with its address."
        )

    async def _body(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > REPLY_SIZE_LIMIT:
                raise ForgeError(f"{self.login.url} sent a reply that is too large to read.")
        return bytes(body)

    async def _error(self, response: httpx.Response) -> Exception:
        status, site = response.status_code, self.login.url
        said = self.quoted(object_in(await self._body(response))) or response.reason_phrase
        names_a_limit = "Retry-After" in response.headers or "rate limit" in said.lower()
        if status == 429 or (status == 403 and names_a_limit):
            return self.rate_limit(response)
        if status >= 500 or status == 408:
            return ForgeUnavailable(f"{site} failed with {status}: {said}. Try again later.")
        if status == 401 and self._is_ours(response.url):
            return NotSignedIn(
                f"{site} refused the token {self.login.source}: {said}. "
                f"Run `linx forge connect {site} --token-stdin` with a new one."
            )
        advice = {
            403: " Check the token's scopes, and your access to the repo.",
            404: " Check that it exists, and that the token may see it.",
        }
        request = f"{response.request.method} {response.url.path}"
        return RequestRefused(
            f"{site} refused {request} with {status}: {said}.{advice.get(status, '')}", status
        )

    def quoted(self, reply: Mapping[str, Any]) -> str:
        """Return the messages in an error's JSON as one line that is safe to show."""
        errors = reply.get("errors")
        parts = [reply.get("message"), *(errors if isinstance(errors, list) else ())]
        texts = (_message_of(part) if isinstance(part, dict) else part for part in parts)
        said = title_of(self.secrets.mask(": ".join(str(text) for text in texts if text)), 400)
        return "".join(filter(str.isprintable, said)).rstrip(".")

    def rate_limit(self, response: httpx.Response) -> ForgeUnavailable:
        """Return the error for a rate limit, and make no request until it is over."""
        now = self._clock.now()
        until = max(self._stated_ends(response.headers, now), default=now + _USUAL_WAIT)
        until = max(until, now + timedelta(seconds=1))
        self._limited = ForgeUnavailable(
            f"{self.login.url} is at its rate limit. Try again at {until.astimezone():%H:%M:%S}.",
            until,
        )
        return self._limited

    @staticmethod
    def _stated_ends(headers: httpx.Headers, now: datetime) -> Iterator[datetime]:
        wait, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
        with contextlib.suppress(ValueError, OverflowError):
            yield now + timedelta(seconds=int(wait))
        if headers.get("X-RateLimit-Remaining") == "0":
            with contextlib.suppress(ValueError, OverflowError, OSError, TypeError):
                # By the forge's clock, as this machine's may be off.
                its_now = parsedate_to_datetime(headers["Date"]) if "Date" in headers else now
                yield now + (datetime.fromtimestamp(int(reset), UTC) - its_now)


def _message_of(error: Mapping[str, Any]) -> str:
    return str(error.get("message") or f"{error.get('field', '')} {error.get('code', '')}".strip())

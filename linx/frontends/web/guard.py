"""Keeps everyone but the owner out. Every request passes through `Guard`, whatever its address."""

import ipaddress
import re
import time
from collections import deque
from collections.abc import Callable, Collection
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linx.domain.errors import LinxError
from linx.frontends.web.rendering import Renderer
from linx.ports.web_access import WebAccess

SIGN_IN = "/sign-in"
BODY_LIMIT = 2**20
# Wrong sign-in addresses that one client may try in a minute.
MAX_ATTEMPTS = 10
_ATTEMPT_SECONDS = 60
# The server ends a device's access on time. The cookie only has to outlast that.
_COOKIE_SECONDS = 400 * 24 * 3600
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:\d{1,5})?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' '{style}'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a browser would send a form's Origin as `null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
# The first mark that a User-Agent holds counts, as Edge also names Chrome, and Chrome Safari.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "FxiOS": "Firefox", "CriOS": "Chrome"}
_BROWSERS |= {"Chrome": "Chrome", "Safari": "Safari", "curl": "curl"}
_SYSTEMS = {"iPhone": "iPhone", "iPad": "iPad", "Android": "Android", "Windows": "Windows"}
_SYSTEMS |= {"Macintosh": "Mac", "CrOS": "ChromeOS", "Linux": "Linux"}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def sign_in_address(origin: str, token: str) -> str:
    return f"{origin}{SIGN_IN}?token={token}"


def safe_redirect_path(given: str) -> str:
    """Return an address on this site to go on to: the given one if it is that, else `/`."""
    return given if re.fullmatch(r"/(?![/\\])[!-~]*", given) else "/"


class Guard:
    """ASGI middleware. It puts the signed-in `device` and the `origin` in the request's state.

    `names` are the host names of this server beyond loopback, and `link` is `[notify] link`.
    """

    def __init__(
        self,
        site: ASGIApp,
        access: WebAccess,
        renderer: Renderer,
        *,
        names: Collection[str],
        link: str,
        warn: Callable[[str], None],
    ) -> None:
        self._site, self._access, self._renderer, self._warn = site, access, renderer, warn
        self._link = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", link.lower())
        self._names = {name.lower() for name in (*names, urlsplit(link).hostname) if name}
        self._headers = _HEADERS | {
            "Content-Security-Policy": _POLICY.format(style=renderer.sign_in_style_hash)
        }
        # The time and the client of each wrong sign-in in the last minute.
        self._failures: deque[tuple[float, str]] = deque()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        try:
            response = self._check(Request(scope))
        except LinxError as error:
            self._warn(str(error))
            response = self._renderer.signed_out(Request(scope), "web.sign_in.broken", 503)
        await (response or self._site)(scope, receive, send_with_headers)

    def _check(self, request: Request) -> Response | None:
        """Return the response to a request that must not reach a page, or else None."""
        if (origin := self._origin_of(request)) is None:
            advice = "If you reach linx by this name, set `link` under [notify] in config.toml."
            return PlainTextResponse(f"This Host is refused. {advice}", 403)
        reads, sent = request.method in ("GET", "HEAD"), request.headers.get("origin")
        if not (sent in (origin, self._link or origin) or (sent is None and reads)):
            return PlainTextResponse("This Origin is refused. Use linx's own page.", 403)
        if "transfer-encoding" in request.headers:
            return PlainTextResponse("A body needs a Content-Length.", 411)
        if int(request.headers.get("content-length", 0)) > BODY_LIMIT:
            return PlainTextResponse(f"That is over {BODY_LIMIT:,} bytes. Send less.", 413)
        device = self._access.device(request.cookies.get(self._access.cookie_name(), ""))
        if request.scope["path"] == SIGN_IN and request.method == "GET":
            # A device that is signed in stays the one that it is.
            onward = RedirectResponse(safe_redirect_path(request.query_params.get("next", "")), 303)
            return onward if device else self._sign_in(request, origin, onward)
        if device is None:
            return self._renderer.signed_out(request, "web.sign_in.how", 401)
        request.state.device, request.state.origin = device, origin
        return None

    def _origin_of(self, request: Request) -> str | None:
        """Return the origin that the browser sees, or None if the Host is not this server's.

        Any port passes, for `ssh -L`. It is the name that DNS rebinding cannot fake.
        """
        host = request.headers.get("host", "").lower()
        if (match := _HOST.fullmatch(host)) is None:
            return None
        name, (own_address, _) = match[1].strip("[]"), request.scope["server"]
        if not (is_loopback(name) or name in self._names or name == own_address):
            return None
        # Behind a proxy that ends TLS, the link knows the scheme and the connection does not.
        if self._link == f"https://{host}":
            return self._link
        return f"{request.scope['scheme']}://{host}"

    def _sign_in(self, request: Request, origin: str, onward: Response) -> Response:
        client, now = request.client.host if request.client else "", time.monotonic()
        while self._failures and self._failures[0][0] < now - _ATTEMPT_SECONDS:
            self._failures.popleft()
        if sum(each == client for _, each in self._failures) >= MAX_ATTEMPTS:
            refusal = self._renderer.signed_out(request, "web.sign_in.slow_down", 429)
            refusal.headers["Retry-After"] = str(_ATTEMPT_SECONDS)
            return refusal
        given = request.query_params.get("token", "").strip()
        # The form takes a whole pasted address too.
        token = parse_qs(given.partition("?")[2]).get("token", [given])[0]
        cookie = self._access.sign_in(token, _device_name(request.headers.get("user-agent", "")))
        if cookie is None:
            self._failures.append((now, client))
            return self._renderer.signed_out(request, "web.sign_in.wrong", 401)
        onward.set_cookie(
            self._access.cookie_name(),
            cookie,
            max_age=_COOKIE_SECONDS,
            httponly=True,
            secure=origin.startswith("https:"),
            # `strict` would leave the cookie out when a notification's link is opened.
            samesite="lax",
        )
        return onward


def _device_name(user_agent: str) -> str:
    """Return a name such as `Safari, iPhone`, made of known words only."""
    parts = (
        next((name for mark, name in known.items() if mark in user_agent), "")
        for known in (_BROWSERS, _SYSTEMS)
    )
    return ", ".join(filter(None, parts)) or "Browser"

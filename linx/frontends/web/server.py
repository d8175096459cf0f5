"""Listening: the socket, TLS, and uvicorn for as long as a block lasts."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

import attrs
import uvicorn

from linx._util.tasks import cancel_and_wait
from linx.domain.errors import BadInput
from linx.frontends.web.guard import Guard, is_loopback
from linx.frontends.web.rendering import Renderer
from linx.frontends.web.site import Site

if TYPE_CHECKING:
    from linx.app import App

DEFAULT_PORT = 8765
MAX_CONNECTIONS = 500
_EVERY_ADDRESS = ("0.0.0.0", "::")


def _host(given: str) -> str:
    return given.strip("[]").lower()


def _port(given: int | None) -> int:
    return DEFAULT_PORT if given is None else given


def _file(given: str | os.PathLike[str] | None) -> str | None:
    return os.path.expanduser(given) if given else None


@attrs.frozen(kw_only=True)
class ListenOptions:
    """Where and how to serve. `insecure` allows plain HTTP beyond loopback."""

    host: str = attrs.field(default="127.0.0.1", converter=_host)
    port: int = attrs.field(default=None, converter=_port)
    tls_cert: str | None = attrs.field(default=None, converter=_file)
    tls_key: str | None = attrs.field(default=None, converter=_file)
    insecure: bool = False

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.port <= 65535:
            raise BadInput(f"{self.port} is not a port. Give 1 to 65535, or 0 for any free one.")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise BadInput("TLS needs both --tls-cert FILE and --tls-key FILE.")
        if not (is_loopback(self.host) or self.tls_cert or self.insecure):
            raise BadInput(
                f"--host {self.host} is beyond loopback, where plain HTTP shows the sign-in to "
                "the network. Add --tls-cert FILE --tls-key FILE, or --insecure-http on a network "
                "that is encrypted itself. `ssh -L` needs neither."
            )

    @property
    def name(self) -> str:
        """The host name for a browser."""
        return socket.gethostname().lower() if self.host in _EVERY_ADDRESS else self.host

    def origin(self, port: int) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{'https' if self.tls_cert else 'http'}://{name}:{port}"


@contextlib.asynccontextmanager
async def serve(
    app: "App", where: ListenOptions, renderer: Renderer, warn: Callable[[str], None]
) -> AsyncIterator[str]:
    """Serve the pages during the block, and give their origin. Its end drops every connection."""
    # So that a key in a reason or in an error is masked.
    await app.sessions.learn_keys()
    site, web = Site(app, renderer), app.web
    names = [where.name, f"{where.name}.local"] if where.host in _EVERY_ADDRESS else [where.name]
    config = uvicorn.Config(
        Guard(site.asgi, web.access, renderer, names=names, link=web.link(), warn=warn),
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        # The access log would hold the sign-in address.
        access_log=False,
        log_config=None,
        log_level=logging.CRITICAL,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        ssl_certfile=where.tls_cert,
        ssl_keyfile=where.tls_key,
        # Without one, OpenSSL would ask on the terminal for an encrypted key's password.
        ssl_keyfile_password="-",
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise BadInput(
            f"Cannot use {where.tls_cert} and {where.tls_key} for TLS: {error.strerror or error}. "
            "Give a certificate and its key as PEM files, with no password."
        ) from error
    # uvicorn's own `serve` would take over the signals, and wait for open pages at the end.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with _listen(where) as listener, web.serving():
        await server.startup([listener])
        watching = [asyncio.create_task(run()) for run in (site.watcher.run, web.follow_clusters)]
        try:
            yield where.origin(listener.getsockname()[1])
        finally:
            for each in server.servers:
                each.close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await cancel_and_wait([*watching, *server.server_state.tasks])


def _listen(where: ListenOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
    try:
        listener = socket.create_server((where.host, where.port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "it is in use, perhaps by another `linx web`" if taken else str(error)
        advice = "Choose another with --port." if taken else "Check --host and --port."
        raise BadInput(f"Cannot listen on {where.host}:{where.port}: {cause}. {advice}") from error
    # asyncio does this only for sockets of its own making. Without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

"""Starting the server, for `linx web` and the SDK. This file imports without the `web` extra."""

import contextlib
import importlib.util
import sys
from collections.abc import AsyncIterator
from os import PathLike
from typing import TYPE_CHECKING

from linx.domain.errors import BadInput
from linx.presentation.wording import Translator, choose_language
from linx.presentation.wording.web import PageTranslator

if TYPE_CHECKING:
    from linx.api.client import Client

_LIBRARIES = ("starlette", "uvicorn", "sse_starlette", "python_multipart", "segno")


def require_extra(translator: Translator) -> None:
    if not all(map(importlib.util.find_spec, _LIBRARIES)):
        raise BadInput(translator("web.cli.install", python=sys.executable))


@contextlib.asynccontextmanager
async def serve_web(
    client: "Client",
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    tls_cert: str | PathLike[str] | None = None,
    tls_key: str | PathLike[str] | None = None,
    insecure_http: bool = False,
    lang: str | None = None,
) -> AsyncIterator[str]:
    """Serve the web page for an `async with`, and give an address that signs a browser in.

    The arguments are the flags of `linx web`. It needs the `web` extra.
    """
    translator = PageTranslator(choose_language(lang, "linx", {}))
    require_extra(translator)
    from linx.frontends.web.guard import sign_in_address
    from linx.frontends.web.rendering import Renderer
    from linx.frontends.web.server import ListenOptions, serve

    # A method of the Client could not do this: the SDK lies below the front-ends.
    app = client._app
    where = ListenOptions(
        host=host, port=port, tls_cert=tls_cert, tls_key=tls_key, insecure=insecure_http
    )
    renderer = Renderer(translator.language if lang else None, translator.language, app.secrets)
    async with serve(app, where, renderer, app.web.notice) as origin:
        yield sign_in_address(origin, app.web.access.new_address())

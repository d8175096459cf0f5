"""`linx web`: serve the pages, or list and revoke who may open them."""

import asyncio
import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from linx._util.text import columns
from linx.frontends.cli import output
from linx.frontends.web.start import require_extra
from linx.presentation.wording import Translator, choose_language
from linx.presentation.wording.web import PageTranslator

if TYPE_CHECKING:
    from linx.app import App

# Black on white whatever the terminal's theme, as not every scanner reads an inverted code.
_QR_COLOURS, _QR_BLOCKS = "\x1b[38;5;16;48;5;231m", " ▀▄█"


async def web(app: "App", args: Namespace) -> int:
    translator = PageTranslator(choose_language(args.lang, args.program, os.environ))
    if args.revoke is not None:
        output.line(translator("web.cli.revoked", count=len(app.web.access.revoke(args.revoke))))
    elif args.list:
        _list_keys(app, translator)
    else:
        await _serve(app, args, translator)
    return 0


async def _serve(app: "App", args: Namespace, translator: Translator) -> None:
    require_extra(translator)
    from linx.frontends.web.guard import is_loopback, sign_in_address
    from linx.frontends.web.rendering import Renderer
    from linx.frontends.web.server import ListenOptions, serve

    link = app.web.link()
    where = ListenOptions(
        host=args.host,
        port=args.port,
        tls_cert=args.tls_cert,
        tls_key=args.tls_key,
        insecure=args.insecure_http,
    )
    named = args.lang or os.environ.get("LINX_LANG") or args.program == "helloloop"
    renderer = Renderer(translator.language if named else None, translator.language, app.secrets)
    async with serve(app, where, renderer, output.warning) as origin:
        token = app.web.access.new_address()
        output.line(sign_in_address(origin, token))
        for_phone = sign_in_address(link or origin, token)
        if sys.stdout.isatty():
            if link:
                output.line(for_phone)
            _print_qr_code(for_phone)
        output.notice(translator("web.cli.serving"))
        if is_loopback(urlsplit(for_phone).hostname or ""):
            output.notice(translator("web.cli.loopback", port=urlsplit(origin).port))
        if not (is_loopback(where.host) or where.tls_cert):
            output.warning(translator("web.cli.insecure"))
        await asyncio.Event().wait()


def _list_keys(app: "App", translator: Translator) -> None:
    rows = [
        (
            key.id,
            f"{key.created.astimezone():%Y-%m-%d %H:%M}",
            f"{key.expires.astimezone():%Y-%m-%d %H:%M}",
            translator("web.cli.device", name=key.name, address=key.address_id)
            if key.is_device
            else translator("web.cli.address"),
        )
        for key in app.web.access.current()
    ]
    output.line(
        columns([translator("web.cli.columns").split(), *rows])
        if rows
        else translator("web.cli.none")
    )


def _print_qr_code(address: str) -> None:
    """Draw a QR code with half blocks, two of its rows on each line."""
    import segno

    rows = [list(row) for row in segno.make_qr(address, error="l").matrix_iter(border=3)]
    rows.append([0] * len(rows))
    for upper, lower in zip(rows[::2], rows[1::2], strict=False):
        line = "".join(_QR_BLOCKS[a + 2 * b] for a, b in zip(upper, lower, strict=True))
        plain = os.environ.get("TERM") == "dumb"
        sys.stdout.write(f"{line}\n" if plain else f"{_QR_COLOURS}{line}\x1b[0m\n")
    sys.stdout.flush()

"""`linx forge connect|list|disconnect`."""

from argparse import Namespace

from linx._util.text import columns
from linx.app import App
from linx.domain.errors import BadInput
from linx.domain.forge import forge_url
from linx.frontends.cli import output, reader
from linx.frontends.text import one_line


async def connect(app: App, args: Namespace) -> int:
    url = forge_url(args.url)
    if reader.is_terminal():
        token = await reader.read_line(f"Token for {url} (hidden): ", hidden=True)
    elif args.token_stdin:
        token = await reader.read_all()
    else:
        raise BadInput(f"{url} needs a token. Pipe it in, and add --token-stdin.")
    login = await app.forges.connect(url, token=token or "", kind=args.kind)
    output.line(
        f"Connected {login.url} ({login.kind}) as {one_line(await app.forges.user(login))}."
    )
    return 0


async def list(app: App, args: Namespace) -> int:
    logins = await app.forges.list()
    if args.json:
        rows = [{"url": e.url, "kind": e.kind, "token": e.source} for e in logins]
        output.document({"forges": rows})
    elif logins:
        output.line(columns([one_line(e.url), e.kind, f"the token {e.source}"] for e in logins))
    else:
        output.line("No forge is connected. Run `linx forge connect URL --token-stdin`.")
    return 0


async def disconnect(app: App, args: Namespace) -> int:
    url = forge_url(args.url)
    if await app.forges.disconnect(url):
        output.line(f"Disconnected {url}. The token stays valid until you revoke it there.")
    else:
        output.line(f"linx keeps no token for {url}. `linx forge list` shows where each is from.")
    return 0

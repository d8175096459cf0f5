"""`linx login`, `whoami`, `logout` and `pod`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from linx._util.text import count
from linx.domain.errors import BadInput
from linx.frontends.cli import output, reader
from linx.ports.identity import Dialogue
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App


def _dialogue(*, open_browser: bool = False) -> Dialogue:
    return Dialogue(show=output.line, ask=reader.read_line, open_browser=open_browser)


async def login(app: "App", args: Namespace) -> int:
    if bool(args.client_id) != args.client_secret_stdin or (args.client_id and not args.url):
        raise BadInput("Give --url, --app-id and --app-secret-stdin together.")
    secret = None
    if args.client_secret_stdin:
        secret = await reader.read_line("App secret: " * reader.is_terminal(), hidden=True)
        if not (secret or "").strip():
            raise BadInput("There was no client secret on stdin. Pipe it in as the first line.")
    await app.account.login(
        args.url,
        client_id=args.client_id,
        client_secret=secret,
        upload=args.upload or None,
        dialogue=_dialogue(open_browser=not args.no_browser),
    )
    return 0


async def whoami(app: "App", args: Namespace) -> int:
    found = app.account.whoami()
    facts = to_json(found) | {"runtimeUrl": found.runtime_url}
    del facts["hasRuntime"]
    if args.json:
        output.document(facts)
        return 0
    output.line(found.web_id)
    labels = {"issuer": "Issuer", "podUrl": "Pod", "runtimeUrl": "Runtime", "expires": "Expires"}
    for key, label in labels.items() if args.verbose else ():
        output.line(f"{label + ':':<9}{facts[key] or 'none'}")
    return 0


async def logout(app: "App", args: Namespace) -> int:
    await app.account.logout(keep_keys=args.keep_keys or None, dialogue=_dialogue())
    return 0


async def status(app: "App", args: Namespace) -> int:
    found = await app.account.status()
    if args.json:
        output.document(to_json(found))
        return 0
    output.line(f"Pod: {found.pod}" + ("" if found.web_id else " (embedded; not logged in)"))
    output.line(f"Waiting: {count(found.waiting, 'record')}")
    if found.web_id and found.local_only:
        only_here = count(found.local_only, "record")
        output.line(f"Only on this machine: {only_here}. `linx pod sync --upload` moves them.")
    for web_id, waiting in found.waiting_for_others.items():
        output.line(f"Waiting until {web_id} logs in again: {count(waiting, 'record')}")
    return 0


async def sync(app: "App", args: Namespace) -> int:
    uploaded = await app.account.upload() if args.upload else 0
    done = await app.account.sync()
    output.line(f"Sent {count(uploaded + done.sent, 'record')}, fetched {done.fetched:,}.")
    return 0


async def export(app: "App", args: Namespace) -> int:
    written = await app.account.export(args.folder)
    output.line(f"Exported {count(written, 'record')} to {args.folder}")
    return 0


async def import_(app: "App", args: Namespace) -> int:
    taken = await app.account.import_(args.folder)
    output.line(f"Imported {count(taken, 'new record')} from {args.folder}")
    return 0

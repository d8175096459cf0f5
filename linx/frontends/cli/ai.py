"""`linx ai connect|status|disconnect` and `linx models`."""

from argparse import Namespace
from collections.abc import Sequence

from linx._util.text import columns
from linx.app import App
from linx.domain.dialects import other_addresses, usual_api
from linx.domain.errors import BadInput
from linx.domain.providers import Connection, KeyNeeded, provider_id
from linx.frontends.cli import output, reader
from linx.frontends.text import one_line
from linx.protocols.codec import to_json


async def connect(app: App, args: Namespace) -> int:
    """Store a provider, and say what that changes for the chat and the backends."""
    backends = [app.backends.get(name).name for name in args.backend]
    known = [backend.name for backend in app.backends.list()]

    async def store(key: str | None) -> Connection:
        return await app.providers.connect(
            args.provider,
            api_key=key,
            base_url=args.base_url,
            model=args.model,
            backends=backends,
            api=args.api,
        )

    before, variables = await app.models.default_provider(), await app.models.in_environment()
    try:
        connection = await store(await _read_key(args) if args.api_key_stdin else args.api_key)
    except KeyNeeded:
        if not reader.is_terminal():
            raise
        connection = await store(await _read_key(args))
    name = connection.provider
    output.line(f"Connected {name} at {connection.base_url}, {_key_in_words(connection)}.")
    paying = {backend: await app.backends.connection(backend) for backend in known}
    users = [backend for backend, used in paying.items() if used and used.provider == name]
    output.line(
        f"Backends that will now use it: {', '.join(users)}."
        if users
        else "No backend uses it. To make it one's gateway, add --backend NAME."
    )
    if not connection.model:
        output.notice(f"It has no default model. Pick one from `linx models {name}` for --model.")
    if args.base_url is None and (others := other_addresses(name, connection.base_url)):
        output.notice(f"A key works only at its own account's address. {others}")
    if before not in (None, name) and await app.models.default_provider() == name:
        output.warning(
            f"Chat and the built-in agent now use {name}, and no longer {before}.\nTo keep that "
            f'one, run `linx ai connect {before}`, or set model = "{before}/ID" in config.toml.'
        )
    if unused := [variable for provider, variable in variables.items() if provider != name]:
        output.warning(
            f"With a provider connected, chat and the built-in agent ignore {', '.join(unused)}. "
            "Use `linx ai connect` for those too."
        )
    return 0


async def status(app: App, args: Namespace) -> int:
    connections = await app.providers.status(args.provider)
    if args.json:
        output.document({"providers": [_as_json(each) for each in connections]})
    elif connections:
        _table(
            [
                [
                    each.provider,
                    each.base_url,
                    each.model or "no default model",
                    each.masked_key or "no key",
                    f"{each.api or usual_api(each.base_url)} API",
                    f"gateway for {', '.join(each.backends)}" if each.backends else "",
                ]
                for each in connections
            ]
        )
    else:
        output.line("No provider is connected. Run `linx ai connect PROVIDER`.")
        for name, variable in (await app.models.in_environment()).items():
            output.line(f"Until then, {variable} serves `--model {name}/ID`.")
    return 0


async def disconnect(app: App, args: Namespace) -> int:
    name = provider_id(args.provider)
    if await app.providers.disconnect(name):
        output.line(f"Disconnected {name}, and removed its keys.")
    else:
        output.line(f"{name} was not connected. `linx ai status` lists those that are.")
    return 0


async def models(app: App, args: Namespace) -> int:
    listed = await app.models.list(args.provider)
    if listed.offline:
        output.warning(f"{listed.cause}\nShowing the offline snapshot instead.")
    if args.json:
        output.document(to_json(listed))
    elif listed.models:
        _table(
            [
                [m.id, m.owned_by or "", f"{m.context_window:,} tokens" if m.context_window else ""]
                for m in listed.models
            ]
        )
    else:
        output.notice(f"{listed.source} offers no models.")
    return 0


async def _read_key(args: Namespace) -> str:
    if reader.is_terminal():
        key = await reader.read_line(f"API key for {args.provider} (hidden): ", hidden=True)
    else:
        key = await reader.read_all()
    # An empty key would replace the stored one, and mostly comes from a command that failed.
    if not key or not key.strip():
        raise BadInput("No key was given, so nothing was changed. Paste it, or pipe it in.")
    return key


def _key_in_words(connection: Connection) -> str:
    return f"with the key {connection.masked_key}" if connection.api_key else "with no key"


def _as_json(connection: Connection) -> dict[str, object]:
    return {
        "provider": connection.provider,
        "baseUrl": connection.base_url,
        "api": connection.api or usual_api(connection.base_url),
        "model": connection.model,
        "maskedKey": connection.masked_key or None,
        "backends": connection.backends,
    }


def _table(rows: Sequence[Sequence[str]]) -> None:
    output.line(columns([one_line(cell) for cell in row] for row in rows))

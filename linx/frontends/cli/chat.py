"""`linx chat`."""

import argparse

import attrs

from linx.client import Client
from linx.domain.session import BUILT_IN
from linx.frontends.cli import reader
from linx.frontends.cli.one_turn import one_turn
from linx.ports.agent import AgentOptions
from linx.ports.session import SessionOptions


async def chat(client: Client, args: argparse.Namespace) -> int:
    async def options() -> SessionOptions:
        latest = await client.sessions.latest(backend=BUILT_IN) if args.latest else None
        return SessionOptions(
            backend=BUILT_IN,
            model=args.model,
            model_options=dict(args.model_options),
            system=args.system,
            resume=latest.id if latest else args.thread,
            agent=AgentOptions(tools=False, stream=not args.no_stream, priced=args.json),
        )

    if args.prompt or args.json or args.schema or not reader.is_terminal():
        return await one_turn(
            client, options, args.prompt, files=args.file, schema=args.schema, as_json=args.json
        )
    from linx.frontends.cli.plain import converse

    files = [client.attachment(file) for file in args.file]
    return await converse(client, attrs.evolve(await options(), interactive=True), files=files)

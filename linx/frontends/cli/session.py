"""`linx [PROMPT]`, `linx --backend NAME` and `linx chat`: which Session, and which front-end."""

import argparse
import shlex

import attrs

from linx.app import App
from linx.domain.approval import Mode
from linx.domain.errors import NobodyToAsk
from linx.domain.session import BUILT_IN
from linx.frontends.cli import output, reader
from linx.ports.agent import AgentOptions
from linx.ports.session import SessionOptions
from linx.protocols.codec import to_json


async def session(app: App, args: argparse.Namespace) -> int:
    """Open a Session with an agent: for one turn, on the full screen, or line by line."""
    if args.list_backends:
        return _list_backends(app, as_json=args.json)
    pick, prompt = args.resume == "", " ".join(args.prompt)
    if args.print or args.json:
        from linx.frontends.cli.one_turn import one_turn

        if pick:
            raise NobodyToAsk("With --print or --json, give --resume an id, or use --continue.")
        return await one_turn(
            app, lambda: _options(app, args), args.prompt, files=args.file, as_json=args.json
        )
    options = attrs.evolve(await _options(app, args), interactive=reader.is_terminal())
    files = [app.attachment(file) for file in args.file]
    if options.interactive and output.allows_full_screen() and not args.plain:
        from linx.frontends.cli.full_screen import run

        options = attrs.evolve(options, pickers=True)
        return await run(app, options, prompt=prompt or None, files=files, pick_resume=pick)
    from linx.frontends.cli.plain import run_plain

    await app.require_sandbox(options)
    return await run_plain(app, options, prompt=prompt, files=files, pick_resume=pick)


async def chat(app: App, args: argparse.Namespace) -> int:
    """Talk with a model that has no tools: for one turn, or line by line."""

    async def options() -> SessionOptions:
        latest = await app.sessions.latest(backend=BUILT_IN) if args.latest else None
        return SessionOptions(
            backend=BUILT_IN,
            model=args.model,
            model_options=dict(args.model_options),
            system=args.system,
            resume=latest.id if latest else args.thread,
            agent=AgentOptions(tools=False, stream=not args.no_stream, priced=args.json),
        )

    if args.prompt or args.json or args.schema or not reader.is_terminal():
        from linx.frontends.cli.one_turn import one_turn

        return await one_turn(
            app, options, args.prompt, files=args.file, schema=args.schema, as_json=args.json
        )
    from linx.frontends.cli.plain import run_plain

    files = [app.attachment(file) for file in args.file]
    return await run_plain(app, attrs.evolve(await options(), interactive=True), files=files)


async def _options(app: App, args: argparse.Namespace) -> SessionOptions:
    resume = args.resume or None
    if args.latest:
        resume = (await app.sessions.latest(backend=args.backend, cwd=args.cwd or ".")).id
    return SessionOptions(
        backend=args.backend,
        cwd=args.cwd,
        model=args.model,
        model_options=dict(args.model_options),
        agent=AgentOptions(priced=args.json or not args.print),
        resume=resume,
        may_change_agent=True,
        mode=args.mode and Mode(args.mode),
        agent_args=args.agent_args,
        allow=args.allow,
        deny=args.deny,
        auto=args.auto,
        approval_timeout=args.approval_timeout,
        sandbox=args.sandbox,
    )


def _list_backends(app: App, *, as_json: bool) -> int:
    from linx._util.text import columns

    backends = app.backends.list()
    if as_json:
        output.document([to_json(backend) for backend in backends])
        return 0
    rows = []
    for backend in backends:
        hint = f"not installed: {backend.install}" if backend.install else "not installed"
        rows.append(
            (backend.name, shlex.join(backend.command), "installed" if backend.installed else hint)
        )
    output.line(columns(rows))
    return 0

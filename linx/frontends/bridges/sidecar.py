"""`linx codex-sidecar`: runs the relay for a Codex client on stdio."""

import argparse

from linx.app import App
from linx.frontends.bridges.stdio import StdioTransport
from linx.frontends.cli import output
from linx.frontends.text import uncoloured
from linx.ports.session import SessionOptions


async def serve(app: App, args: argparse.Namespace) -> int:
    options = SessionOptions(
        allow=args.allow, deny=args.deny, approval_timeout=args.approval_timeout
    )
    await app.sidecar(StdioTransport(), args.agent_args, options, _show_log)
    return 0


def _show_log(text: str) -> None:
    output.notice(uncoloured(text), None, end="")

"""The transport on linx's own stdin and stdout, and the command that relays it to Codex."""

import argparse
import json
import sys
from collections.abc import Sequence

from linx.app import App
from linx.domain.errors import BadInput
from linx.frontends.cli import output, reader
from linx.frontends.text import uncoloured
from linx.ports.acp import MESSAGE_LIMIT, Disconnected
from linx.ports.session import SessionOptions
from linx.protocols import jsonrpc as wire

PARSE_ERROR, INVALID_REQUEST = -32700, -32600


class StdioTransport:
    """Reads JSON-RPC messages from stdin, and writes lines to stdout.

    Any other line is answered with an error, and ends nothing.
    """

    def __init__(self) -> None:
        self._gone = False

    async def receive(self) -> Sequence[str]:
        while not self._gone:
            try:
                line = await reader.read_line(exact=True, limit=MESSAGE_LIMIT)
                if line is None:
                    break
                if wire.parse(line) is not None:
                    return [line]
            except (BadInput, wire.BrokenMessage) as error:
                self._refuse(PARSE_ERROR, f"Parse error: {error}")
            else:
                if line.strip():
                    self._refuse_non_message(line)
        raise Disconnected("went away")

    def send(self, line: str) -> None:
        if not self._gone:
            try:
                sys.stdout.write(line + "\n")
                sys.stdout.flush()
            except (BrokenPipeError, ConnectionResetError):
                self._gone = True

    async def close(self) -> None:
        self._gone = True

    def _refuse_non_message(self, line: str) -> None:
        try:
            json.loads(line)
        except ValueError:
            self._refuse(PARSE_ERROR, "Parse error: send one JSON-RPC message a line.")
        else:
            self._refuse(INVALID_REQUEST, "Invalid request: that is no JSON-RPC message.")

    def _refuse(self, code: int, message: str) -> None:
        self.send(wire.line_of(id=None, error={"code": code, "message": message}))


async def serve_sidecar(app: App, args: argparse.Namespace) -> int:
    """Run `linx codex-sidecar`: hand stdio to the relay, until either side goes away."""
    options = SessionOptions(
        allow=args.allow, deny=args.deny, approval_timeout=args.approval_timeout
    )
    await app.sidecar(StdioTransport(), args.agent_args, options, _show_log)
    return 0


def _show_log(text: str) -> None:
    output.notice(uncoloured(text), None, end="")

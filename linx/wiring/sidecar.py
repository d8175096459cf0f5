"""Builds the Codex sidecar's relay."""

from typing import TYPE_CHECKING

from linx.adapters.acp.transports import ProcessLauncher
from linx.adapters.codex_sidecar import Relay
from linx.ports.acp import Transport
from linx.ports.session import SessionOptions
from linx.wiring.backends import children

if TYPE_CHECKING:
    from linx.wiring import Wiring


def sidecar(w: "Wiring", client: Transport, options: SessionOptions) -> Relay:
    return Relay(
        client=client,
        launcher=ProcessLauncher(children(w), w.secrets),
        env=w.env,
        sessions=w.sessions,
        options=options,
        secrets=w.secrets,
        warn=w.notice,
    )

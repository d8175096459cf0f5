"""Connecting to a Temporal server."""

import functools
import logging
from collections.abc import Mapping
from pathlib import Path

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import TLSConfig

from linx.adapters.system.files import read_bytes
from linx.domain.config import ClusterConfig
from linx.domain.errors import BadInput


async def connect(config: ClusterConfig, env: Mapping[str, str]) -> Client:
    """Return a client. Raise BadInput for bad settings, and RuntimeError if nothing answers."""
    key = env.get(config.api_key_env)
    if config.api_key_env and not key:
        raise BadInput(f"{config.api_key_env}, which api_key_env names, is not set. Set it.")
    tls: TLSConfig | bool = False
    if config.uses_tls:
        tls = TLSConfig(
            server_root_ca_cert=_pem(config.tls_ca),
            client_cert=_pem(config.tls_cert),
            client_private_key=_pem(config.tls_key),
        )
    return await Client.connect(
        config.temporal,
        namespace=config.namespace,
        api_key=key,
        tls=tls,
        identity="linx",
        runtime=_quiet_runtime(),
    )


def _pem(path: str) -> bytes | None:
    return read_bytes(Path(path).expanduser()) if path else None


@functools.cache
def _quiet_runtime() -> Runtime:
    """Return a runtime that prints nothing. The SDK's own would write over linx's screen."""
    logging.getLogger("temporalio").addHandler(logging.NullHandler())
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)

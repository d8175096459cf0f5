"""Connecting to a Temporal server, and saying why that failed."""

import codecs
import functools
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import TLSConfig

from linx.adapters.system.files import read_bytes
from linx.domain.config import ClusterConfig
from linx.domain.errors import BadInput

_PORT_OR_TLS = (
    "Check the port: for an SSH tunnel it is the one on this machine, not sshd's. "
    "For TLS, set tls = true or tls_ca"
)
# The SDK tells these apart only in the text of its Rust errors. The first that matches counts.
_CAUSES = {
    "ConnectionRefused": "nothing listens there. Start the server, or the tunnel to it",
    "not healthy yet": "it is still starting. Try again in a moment",
    "dns error": "that name does not resolve. Check the address",
    "UnknownIssuer|BadSignature": (
        "its certificate is not from an authority that is trusted. Name that one in tls_ca"
    ),
    "NotValidForName": "its certificate is for another name. Use that name in the address",
    "Expired|NotValidYet": "a certificate is out of date. Renew it, or set this machine's clock",
    "InvalidContentType": "it does not speak TLS. Remove the settings for TLS and the API key",
    "KeyMismatch|PrivateKeyParseError|CertificateParseError": (
        "tls_cert and tls_key are not a certificate and its key. Give both in PEM, with no password"
    ),
    "401 Unauthorized|403 Forbidden|Unauthenticated|PermissionDenied|Request unauthorized": (
        "it does not let this machine in. Check the key that api_key_env names, and the namespace"
    ),
    "400 Bad Request|CertificateRequired|UnknownCA|BadCertificate": (
        "it wants a client certificate that it trusts. Check tls_cert and tls_key"
    ),
    # Any first bytes but those of HTTP/2 give this, such as an sshd's greeting or a TLS alert.
    "FRAME_SIZE_ERROR": f"what answers there is another program, or wants TLS. {_PORT_OR_TLS}",
    "50[234] (Bad Gateway|Service|Gateway)": "its proxy cannot reach it. Start the server",
    "Namespace .* is not found": "it has no such namespace. Create that, or correct the setting",
    # Such a program may also hang up before its first bytes are read.
    "ConnectionReset|BrokenPipe|connection closed": (
        "it hangs up, as a tunnel does that has no server behind it. Start the server. "
        + _PORT_OR_TLS
    ),
}


async def connect(config: ClusterConfig, env: Mapping[str, str]) -> Client:
    """Return a client. Raise BadInput for bad settings, and RuntimeError if nothing answers."""
    address = re.fullmatch(r"(?:[\w.-]+|\[[\w:.]+\]):(\d{1,5})", config.temporal, re.ASCII)
    if not address or int(address[1]) > 65535:
        raise BadInput(f'temporal = "{config.temporal}" is no address. Write it as "HOST:PORT".')
    key = env.get(config.api_key_env, "").strip() or None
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


def explain(failure: str) -> str:
    """Return the cause of a failed call and the next step, from what the SDK said."""
    said = " ".join(failure.split())
    known = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, said))
    usual = f"{said[:300].rstrip('.')}. Check that it runs, and the cluster's settings"
    return f"{next(known, usual)}."


def _pem(path: str) -> bytes | None:
    if not path:
        return None
    data = read_bytes(Path(path).expanduser()).removeprefix(codecs.BOM_UTF8)
    if b"-----BEGIN " not in data:
        raise BadInput(f"{path} is not in PEM. Convert it with `openssl`, or check the path.")
    return data


@functools.cache
def _quiet_runtime() -> Runtime:
    """Return a runtime that prints nothing. The SDK's own would write over linx's screen."""
    logging.getLogger("temporalio").addHandler(logging.NullHandler())
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)

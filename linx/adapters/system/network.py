"""This machine's proxy and certificate settings."""

import ipaddress
import os
import re
import ssl
import sys
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

from linx.domain.errors import LinxError
from linx.domain.login import is_loopback, origin

# Desktop settings and proxy apps write `socks://` for SOCKS5.
_SCHEMES = {"http": "http", "https": "https"} | dict.fromkeys(
    ("socks", "socks5", "socks5h"), "socks5h"
)
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5h": 1080}
# Python's own default is no guide: a conda or standalone build does not look at these.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Alpine, Arch, NixOS
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # BSD
)


class BadNetworkSettings(LinxError):
    """A proxy or certificate setting that a request needs cannot be used."""


class Proxy(NamedTuple):
    """A proxy, and the variable that names it. Messages show that: `url` may hold a password."""

    url: str
    variable: str


def proxy_for(url: str) -> Proxy | None:
    """Return the proxy for a request to `url`, or None to connect directly.

    Only the one variable that applies is looked at, so a broken one for other requests is harmless.
    """
    scheme, host, port = origin(url)
    if not host or _is_this_machine(host):
        return None
    settings = getproxies()
    exempt = re.split(r"[,;\s]+", settings.get("no", "").lower())
    kind = scheme if settings.get(scheme, "").strip() else "all"
    value = settings.get(kind, "").strip()
    if not value or any(_exempts(entry, host, port) for entry in exempt if entry):
        return None
    variable = f"{kind}_proxy" if os.environ.get(f"{kind}_proxy") else f"{kind}_proxy".upper()
    try:
        return Proxy(_proxy_url(value), variable)
    except ValueError:
        # The cause is left out, since it may quote the password.
        raise BadNetworkSettings(
            f"{variable} is not the address of an HTTP or SOCKS5 proxy. "
            "Set it to one such as http://HOST:PORT or socks5://HOST:PORT, or unset it."
        ) from None


def tls_context() -> ssl.SSLContext:
    """Return a new context that trusts SSL_CERT_FILE and SSL_CERT_DIR, or else the system's CAs."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file or folder:
        try:
            return ssl.create_default_context(cafile=file or None, capath=folder or None)
        except OSError as error:
            raise BadNetworkSettings(
                f"Cannot read certificates from SSL_CERT_FILE, {file}: {error.strerror}. "
                "Set it to a PEM file, or unset it."
            ) from error
    if sys.platform == "darwin":
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # On Linux, truststore parses the whole store again for each connection, which takes 70 ms.
    import certifi

    # A minimal container has no store of its own.
    bundle = next(filter(os.path.isfile, _SYSTEM_BUNDLES), certifi.where())
    return ssl.create_default_context(cafile=bundle, capath=ssl.get_default_verify_paths().capath)


def _proxy_url(value: str) -> str:
    """Return a proxy's URL with a scheme and a port. Raise ValueError if it is unusable."""
    parts = urlsplit(value if "://" in value else f"http://{value}")
    if parts.scheme not in _SCHEMES or not parts.hostname or re.search(r"\s", parts.hostname):
        raise ValueError
    scheme = _SCHEMES[parts.scheme]
    port = "" if parts.port else f":{_DEFAULT_PORTS[scheme]}"
    return f"{scheme}://{parts.netloc.removesuffix(':')}{port}"


def _is_this_machine(host: str) -> bool:
    """Return whether the host is this machine, whose servers a proxy cannot reach."""
    return is_loopback(host) or host == "0.0.0.0" or _in_network(host, "127.0.0.0/8")


def _exempts(entry: str, host: str, port: int) -> bool:
    """Return whether a NO_PROXY entry (`*`, a network, or a domain and port) covers the host."""
    if entry == "*" or _in_network(host, entry):
        return True
    try:
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        if parts.port not in (None, port):
            return False
    except ValueError:
        # Other programs read the same variable, each with forms of its own.
        return False
    domain = (parts.hostname or "").lstrip("*").strip(".")
    return bool(domain) and f".{host.rstrip('.')}".endswith(f".{domain}")


def _in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False

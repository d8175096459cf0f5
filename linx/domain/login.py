"""A Solid login, and the addresses that follow from it."""

from datetime import datetime
from enum import StrEnum
from urllib.parse import urlsplit

import attrs

from linx.domain.errors import BadInput, NotSignedIn

CLOUD_ISSUER = "https://id.undefineds.co/"
CLOUD_RUNTIME = "https://api.undefineds.co/v1"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class LoginMethod(StrEnum):
    BROWSER = "oidc_oauth"
    CLIENT_CREDENTIALS = "client_credentials"


@attrs.frozen(kw_only=True)
class Login:
    """Who is logged in. It holds no secret.

    `pod_url` and `has_runtime` are None until found out, as in a login that xpod wrote.
    """

    web_id: str
    issuer: str
    method: LoginMethod = LoginMethod.BROWSER
    pod_url: str | None = None
    has_runtime: bool | None = None
    # When the access token ends. It is renewed unasked.
    expires: datetime | None = None

    @property
    def runtime_url(self) -> str | None:
        """The address of the login's model runtime, or None if it is known to have none."""
        if self.has_runtime is False:
            return None
        if urlsplit(self.issuer).hostname == urlsplit(CLOUD_ISSUER).hostname:
            return CLOUD_RUNTIME
        return self.issuer.rstrip("/").removesuffix("/v1") + "/v1"

    def may_send_token_to(self, url: str) -> bool:
        """Whether the URL is on this login's issuer, Pod or runtime."""
        own = (self.issuer, self.pod_url, self.runtime_url)
        return origin(url) in {origin(known) for known in own if known}


@attrs.frozen(kw_only=True)
class ClientCredentials:
    id: str
    secret: str = attrs.field(repr=False)


class LoggedOut(NotSignedIn):
    def __init__(self) -> None:
        super().__init__("You are not logged in. Run `linx login`.")


class LoginEnded(NotSignedIn):
    def __init__(self, issuer: str, cause: str) -> None:
        self.issuer = issuer
        super().__init__(
            f"The login at {issuer} has ended ({cause}). Run `linx login --url {issuer}` again."
        )


def is_loopback(host: str) -> bool:
    return host in _LOOPBACK or host.endswith(".localhost")


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def server_url(text: str) -> str:
    """Return a typed address of an issuer or a Pod as a URL that ends in a slash.

    Raise BadInput if it is none, or if a login there would travel unencrypted.
    """
    typed = text.strip()
    try:
        parts = urlsplit(typed if "://" in typed else f"//{typed}")
        host = origin(parts.geturl())[1]
    except ValueError:
        host = None
    if not host or parts.scheme not in ("", "http", "https") or "@" in parts.netloc or " " in typed:
        raise BadInput(f"{text!r} is not a server's address. Give one like https://pod.example/.")
    local = is_loopback(host)
    if parts.scheme == "http" and not local:
        raise BadInput(f"A login at {typed} would travel unencrypted. Use https, or localhost.")
    scheme = parts.scheme or ("http" if local else "https")
    netloc = parts.netloc.lower().removesuffix(":443" if scheme == "https" else ":80")
    return f"{scheme}://{netloc}{parts.path.rstrip('/')}/"

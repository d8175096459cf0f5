"""A URL, in the forms that a rule may name it by."""

import re
from urllib.parse import unquote, urlsplit

from linx.domain.rules.acts import Act
from linx.domain.tools import ToolKind

_USUAL_PORTS = {"http": 80, "https": 443}
_READ_IN_SEVERAL_WAYS = re.compile(r"[\x00-\x20\\]")
_HOST = re.compile(r"[a-z0-9_.:-]+")


def fetch_of(url: str) -> tuple[Act, bool]:
    """The act, and whether every client would take the URL to mean the same place."""
    address = urlsplit(url if "://" in url else f"https://{url}")
    name = (address.hostname or "").removesuffix(".")
    host = f"[{name}]" if ":" in name else name
    usual = address.port in (None, _USUAL_PORTS.get(address.scheme))
    origin = host if usual else f"{host}:{address.port}"
    rest = (address.path or "/") + (f"?{address.query}" if address.query else "")
    target = f"{address.scheme}://{origin}{rest}"
    bare = (f"{address.scheme}://{origin}", origin) if rest == "/" else ()
    act = Act(
        kind=ToolKind.FETCH,
        target=target,
        spellings=(origin + rest, *bare),
        aliases=(host, host + unquote(rest), f"{address.scheme}://{host}{unquote(rest)}"),
    )
    climbs = ".." in unquote(address.path).split("/")
    return act, bool(_HOST.fullmatch(name)) and not climbs and not _READ_IN_SEVERAL_WAYS.search(url)

"""A notification, what may stand under `[notify]`, and which parts of a URL are secret."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote, urlsplit

import attrs

from linx.domain.masking import MASK

MAX_NOTIFY_URLS = 10
_URL = re.compile(r"[a-z0-9][a-z0-9+]*://[^\x00-\x1f]*", re.I)
_HOST = re.compile(r"(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|\[[0-9a-f:]+\])(:\d{1,5})?")
_PASSWORD = re.compile(
    r"://[^/:]*:([^/]+)@|[?&][^=&]*(?:pass|token|key|secret)[^=&]*=([^&]+)", re.I
)
_SHORTEST_TOKEN = 12


@attrs.frozen(kw_only=True)
class Push:
    """A notification in plain text. `link` is the page that a tap opens, if there is one."""

    title: str
    body: str
    link: str = ""


def check_urls(urls: Sequence[str]) -> None:
    """Raise ValueError for a list that cannot be one of URLs. The error quotes none of them."""
    if len(urls) > MAX_NOTIFY_URLS:
        raise ValueError(f"notify.urls has {len(urls)} items, and may have {MAX_NOTIFY_URLS}")
    for number, url in enumerate(urls, 1):
        if not _URL.fullmatch(url):
            raise ValueError(
                f"item {number} of notify.urls must be an Apprise URL, such as ntfys://HOST/TOPIC"
            )


def check_link(link: str) -> None:
    """Raise ValueError unless the link is a scheme, a host and perhaps a port.

    The error does not quote it, as it may be the address that signs a browser in.
    """
    try:
        parts = urlsplit(link)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or re.search(r"[\s\\]", link) or not link.isprintable():
        raise ValueError('notify.link must be an address such as "https://box.example:8765"')
    if parts.path or re.search("[@?#]", link):
        raise ValueError(
            "notify.link must end after the host or the port, and hold no password. "
            "Every notification carries it, so it is never the address that signs a browser in"
        )


def service_name(url: str) -> str:
    """Return the scheme, with the host where that cannot be a token: `ntfy://box.example`."""
    scheme, _, rest = url.partition("://")
    # A password may hold a `/`, so only what follows the last `@` is surely none.
    place = rest.partition("?")[0].rpartition("@")[2].partition("/")[0]
    return f"{scheme.lower()}://{place if _HOST.fullmatch(place) else ''}"


def secrets_in(url: str) -> Iterator[str]:
    """Yield the URL, its passwords, and each part of it that looks like a token.

    Every service puts its token somewhere else, so this goes by looks. A plain name, such as a
    topic that is called after a project, is masked only as part of the URL.
    """
    yield url
    for found in _PASSWORD.finditer(url):
        password = found[1] or found[2]
        if not (password.isalpha() and password.islower() and len(password) < 16):
            yield from (password, unquote(password))
    for part in _private_parts(url):
        kinds = sum(bool(re.search(kind, part)) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
        if len(part) >= _SHORTEST_TOKEN and kinds > 1:
            yield part


def without_parts_of(url: str, text: str) -> str:
    """Mask every part of the URL but its scheme and host, however short, in a text about it."""
    secrets = sorted({*secrets_in(url), *_private_parts(url)}, key=len, reverse=True)
    # Apprise shows the first and last letter of a secret, as in `s...t`.
    patterns = [r"\S\.\.\.\S", *(rf"(?<!\w){re.escape(each)}(?!\w)" for each in secrets)]
    return re.sub("|".join(patterns), MASK, text, flags=re.I)


def _private_parts(url: str) -> Iterator[str]:
    host = re.split("[.:]", service_name(url).partition("://")[2])
    for part in re.split("[/?&=@:#,]", url.partition("://")[2]):
        if not set(part.split(".")).issubset({*host, ""}):
            yield from (part, unquote(part))

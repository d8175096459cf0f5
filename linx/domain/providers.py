"""Model providers and their keys."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import ClassVar
from urllib.parse import urlsplit

import attrs

from linx.domain.dialects import AZURE_HOSTS, DIALECTS, Api
from linx.domain.errors import BadInput, NotSignedIn
from linx.domain.record import Record

EMBEDDED = "local"
# The default comes first.
EMBEDDED_MODELS = tuple(
    f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "135M", "1.7B")
)
KEY_LIMIT = 16_384

BASE_URLS = {name: dialect.url for name, dialect in DIALECTS.items() if dialect.url}
ALIASES = {
    "alibaba": "dashscope",
    "claude": "anthropic",
    "codex": "openai",
    "dashscope-cn": "dashscope",
    "gemini": "google",
    "qwen": "dashscope",
    "xai": "x-ai",
}

# What comes along with a value that is copied from a page, a chat or a file.
_WRAPPING = " \t\r\n\"'`<>“”‘’\ufeff\u200b\u00a0\u3000"


@attrs.frozen(kw_only=True)
class Provider(Record):
    """A stored model provider: its address, its default model and its API.

    `modified` is when it was last connected. `backends` may use it as their gateway.
    """

    kind: ClassVar[str] = "provider"

    base_url: str | None = None
    model: str | None = None
    backends: tuple[str, ...] = ()
    round_robin: bool = False
    # The API that it was connected with. None takes the usual one for its address.
    api: str | None = None


@attrs.frozen(kw_only=True)
class Credential(Record):
    """A stored API key for one provider.

    A provider is connected while it has one. A keyless server's has an empty key.
    """

    kind: ClassVar[str] = "credential"

    provider: str
    api_key: str = attrs.field(repr=False)
    base_url: str | None = None
    active: bool = True
    is_default: bool = True
    last_used: datetime | None = None
    fail_count: int = 0


@attrs.frozen(kw_only=True)
class Connection:
    """How to reach a provider: the result of choosing among its Credentials."""

    provider: str
    base_url: str
    api_key: str = attrs.field(repr=False)
    model: str | None = None
    backends: tuple[str, ...] = ()
    # The API that the user named. None takes the usual one for the address.
    api: Api | None = None
    # It comes from environment variables, and is stored nowhere.
    from_environment: bool = False

    @property
    def masked_key(self) -> str:
        """Enough to tell two keys apart, and never more than a quarter of one."""
        if not self.api_key:
            return ""
        return "****" + (self.api_key[-4:] if len(self.api_key) >= 16 else "")


def provider_id(name: str) -> str:
    """The id that a name or an alias stands for."""
    name = name.strip().lower()
    return ALIASES.get(name, name)


def needs_key(provider: str, base_url: str | None) -> bool:
    """Return whether the provider needs a key at this address, as only a vendor's does."""
    dialect = DIALECTS.get(provider)
    return bool(dialect and dialect.needs_key and base_url in (None, *dialect.urls))


def usable(provider: Provider, credentials: Iterable[Credential]) -> list[Credential]:
    """Return the provider's usable Credentials, with the next one to use first."""

    def works(credential: Credential) -> bool:
        base_url = base_url_of(provider, credential)
        has_key = bool(credential.api_key) or not needs_key(provider.id, base_url)
        return credential.active and bool(base_url) and has_key

    def turn(credential: Credential) -> tuple[bool, float, int, str]:
        last_used = credential.last_used.timestamp() if credential.last_used else 0
        preferred = credential.is_default or provider.round_robin
        return not preferred, last_used, credential.fail_count, credential.id

    own = (each for each in credentials if provider_id(each.provider) == provider_id(provider.id))
    return sorted(filter(works, own), key=turn)


def base_url_of(provider: Provider, credential: Credential) -> str:
    return credential.base_url or provider.base_url or BASE_URLS.get(provider_id(provider.id), "")


def clean_name(name: str) -> str:
    provider = provider_id(name)
    if provider == EMBEDDED:
        raise BadInput(f"`{EMBEDDED}` names the embedded model. Give the provider another name.")
    if not re.fullmatch(r"\w[\w.-]{0,63}", provider):
        raise BadInput(
            "A provider's name is up to 64 letters, digits, dots, dashes and underscores, such as "
            "`openrouter`. Its address goes after --base-url."
        )
    return provider


def clean_key(pasted: str) -> str:
    """Return the API key in pasted text, or raise BadInput without repeating the text."""
    key = re.sub(r"(?i)^(authorization:\s*)?bearer\s+", "", pasted.strip(_WRAPPING))
    if not re.fullmatch(r"[!-~]*", key) or len(key) > KEY_LIMIT:
        raise BadInput(
            "That is not an API key: a key is one word of plain ASCII. Paste the key alone."
        )
    return key


def clean_api(name: str) -> Api:
    try:
        return Api(name.strip().lower())
    except ValueError:
        raise BadInput(f"There is no API `{name[:40]}`. Use one of: {', '.join(Api)}.") from None


def deployment_in(pasted: str) -> str | None:
    """Return the deployment that an address from Azure's portal names. It serves as the model."""
    found = re.search(r"/openai/deployments/([\w.-]+)", pasted)
    return found[1] if found else None


def clean_base_url(pasted: str) -> str:
    """The API's base in what was pasted, which may be the address of one of its endpoints."""
    text = pasted.strip(_WRAPPING)
    advice = "Give it as https://HOST/v1, or http://localhost:PORT/v1."
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not text.isprintable() or " " in text:
        raise BadInput(f"The base URL is not an http or https address. {advice}")
    # Azure's portal shows many addresses for a resource, and one path serves all its models.
    if re.fullmatch(AZURE_HOSTS, url.netloc.lower()) and not url.path.startswith("/anthropic"):
        return f"{url.scheme}://{url.netloc.lower()}/openai/v1"
    if "@" in url.netloc or url.query:
        raise BadInput(f"A base URL holds no password or query; a key goes in --api-key. {advice}")
    path = re.sub(r"/+(chat/completions|completions|responses|messages|models)/*$", "", url.path)
    return f"{url.scheme}://{url.netloc.lower()}{path.rstrip('/')}"


class KeyNeeded(BadInput):
    def __init__(self, provider: str) -> None:
        self.provider = provider
        super().__init__(f"{provider} needs a key. Pass it with --api-key-stdin or --api-key.")


class NotConnected(NotSignedIn):
    def __init__(self, provider: str) -> None:
        self.provider = provider
        address = "" if provider in BASE_URLS else " --base-url URL"
        super().__init__(f"{provider} is not connected. Run `linx ai connect {provider}{address}`.")


def providers_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return each provider that the environment names, with the variable that does."""
    found = {}
    for name, dialect in DIALECTS.items():
        # An address alone says little where the provider needs a key: other tools may have set it.
        variable = dialect.key_variable or dialect.url_variable
        if environment.get(variable, "").strip():
            found[name] = variable
    return found


def connection_in(environment: Mapping[str, str], provider: str) -> Connection | None:
    """Return how to reach a provider by the environment, or None if that does not name it."""
    name = provider_id(provider)
    dialect = DIALECTS.get(name)
    if dialect is None:
        return None
    key = environment.get(dialect.key_variable, "").strip()
    url = environment.get(dialect.url_variable, "").strip()
    if not (key or url):
        return None
    variable = dialect.key_variable
    try:
        key, variable = clean_key(key), dialect.url_variable
        if url and not dialect.needs_key:
            url = _host_as_url(url, dialect.url)
        base_url = clean_base_url(url or dialect.url)
    except BadInput as error:
        raise BadInput(f"{variable} cannot be used. {error}") from error
    return Connection(
        provider=name,
        base_url=base_url,
        api_key=key,
        # ANTHROPIC_BASE_URL is always a Messages server, while OPENAI_BASE_URL may be either kind.
        api=Api.MESSAGES if dialect.api is Api.MESSAGES else None,
        from_environment=True,
    )


def _host_as_url(value: str, default_url: str) -> str:
    """Read a value as Ollama reads OLLAMA_HOST, in which all but the host may be left out."""
    if "://" not in value:
        host, slash, path = value.partition("/")
        if not re.search(r":\d+$", host):
            host += re.findall(r":\d+", default_url)[0]
        value = f"http://{host}{slash}{path}"
    # A server listens on "every address", and a client reaches it on loopback.
    value = re.sub(r"//(0\.0\.0\.0|\[::\]|)(?=:)", "//127.0.0.1", value).rstrip("/")
    return value.removesuffix("/v1") + "/v1"

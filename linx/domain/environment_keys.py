"""Providers that the environment names, for someone who has connected none."""

import re
from collections.abc import Mapping

from linx.domain.dialects import DIALECTS, Api
from linx.domain.errors import BadInput
from linx.domain.providers import Connection, clean_base_url, clean_key, provider_id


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

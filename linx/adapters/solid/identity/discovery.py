"""Where a WebID keeps its data, and whether its server has a model runtime."""

import asyncio
from collections.abc import Mapping
from urllib.parse import urljoin

import attrs
import httpx

from linx.adapters.solid import turtle
from linx.adapters.solid.identity.auth import LoginAuth, Prove, clock_advice
from linx.adapters.solid.identity.oidc import TIMEOUT
from linx.adapters.solid.rdf.terms import SOLID
from linx.adapters.system.http import client_for, json_object, root_cause
from linx.domain.errors import NobodyToAsk, NotSignedIn, PodUnreachable
from linx.domain.login import CLOUD_RUNTIME, Login, server_url
from linx.ports.identity import Dialogue

_PIM = "http://www.w3.org/ns/pim/space#"
_STORAGE = (_PIM + "storage", SOLID + "storage")
_REDIRECTS = 5


async def discover(login: Login, prove: Prove, dialogue: Dialogue) -> Login:
    """Return the login with its Pod's address, and whether it has a model runtime."""
    pod_url = login.pod_url or await _in_profile(login.web_id) or await _by_link(login.web_id)
    pod_url = pod_url or await dialogue.ask(f"{login.web_id} names no Pod. Its address: ")
    if not pod_url:
        raise NobodyToAsk(
            f"{login.web_id} names no Pod. Add `pim:storage` to that profile, "
            "or run `linx login` in a terminal to enter the address."
        )
    login = attrs.evolve(login, pod_url=server_url(pod_url))
    return attrs.evolve(login, has_runtime=await _has_runtime(login, prove))


async def check_access(login: Login, prove: Prove) -> None:
    """Raise NotSignedIn unless the Pod accepts the login.

    It tries a private folder, as anyone can read a Pod's root.
    """
    response = await _send("HEAD", f"{login.pod_url}settings/", auth=LoginAuth(login, prove))
    if response.status_code in (401, 403):
        raise NotSignedIn(
            f"The Pod at {login.pod_url} does not accept {login.web_id} ({response.status_code}). "
            f"{clock_advice(response)}Log in with the WebID that owns it."
        )


async def _in_profile(web_id: str) -> str | None:
    """Return the Pod that a WebID's profile names, if any."""
    url = web_id.partition("#")[0]
    for _ in range(_REDIRECTS):
        response = await _send("GET", url, headers={"Accept": "text/turtle"})
        if response.next_request is None:
            break
        url = str(response.next_request.url)
    try:
        triples = await asyncio.to_thread(turtle.parse, response.content, url)
    except turtle.NotTurtle:
        return None
    own = sorted(triple for triple in triples if triple.subject == web_id)
    return next((t.object.value for name in _STORAGE for t in own if t.predicate == name), None)


async def _by_link(web_id: str) -> str | None:
    """Return the nearest folder above a WebID that says it is a Pod's root, if any."""
    url, folder = None, urljoin(web_id, ".")
    while folder != url:
        url, folder = folder, urljoin(folder, "..")
        links = (await _send("HEAD", url)).headers.get_list("link", split_commas=True)
        if any(link.startswith(f"<{_PIM}Storage>") for link in links):
            return url
    return None


async def _has_runtime(login: Login, prove: Prove) -> bool | None:
    """Whether the server has a model runtime, or None if that cannot be told now."""
    if login.runtime_url == CLOUD_RUNTIME:
        return True
    # A plain Solid server takes this for a Pod's resource, and denies it or knows nothing of it.
    url = f"{login.runtime_url}/models"
    try:
        response = await _send("GET", url, auth=LoginAuth(login, prove))
    except PodUnreachable:
        return None
    if response.is_server_error or response.status_code == 429:
        return True
    # A runtime that lists no models still refuses in the words of OpenAI's API.
    answer = json_object(response)
    return "data" in answer or isinstance(answer.get("error"), dict)


async def _send(
    method: str, url: str, auth: httpx.Auth | None = None, headers: Mapping[str, str] | None = None
) -> httpx.Response:
    try:
        async with client_for(url, timeout=TIMEOUT, auth=auth) as client:
            return await client.request(method, url, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise PodUnreachable(
            f"Cannot reach {url} ({root_cause(error)}). Check the network, then try again."
        ) from error

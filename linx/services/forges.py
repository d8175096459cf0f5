"""Connecting forges, and finding the token for a repo.

A token is stored as a provider's key is: a Credential in the Solid Pod when logged in, and else in
the embedded one. It is marked inactive, so that nothing that reads the Pod takes it for a model's.
"""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial
from urllib.parse import urlsplit

import attrs

from linx._util.ids import short_id
from linx.domain.diagnosis import Diagnosis, diagnose
from linx.domain.errors import BadInput, NotSignedIn
from linx.domain.forge import (
    GITHUB,
    ForgeError,
    ForgeKind,
    ForgeLogin,
    ForgeUnavailable,
    RepoAddress,
    RequestRefused,
    forge_url,
    is_github_cloud,
)
from linx.domain.masking import Secrets
from linx.domain.providers import Credential, clean_key
from linx.ports.clock import Clock
from linx.ports.forge import Forge, ForgeConnector
from linx.ports.pod import Pod

# As `gh` reads them, so that github.com's token never goes to a server of one's own.
_CLOUD_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
_SERVER_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_STORED = "that linx keeps"


@attrs.frozen(kw_only=True)
class Forges:
    """The forges that the user connected, and the GitHub that their variables or `gh` give."""

    _store: Pod
    _key_store: Callable[[], Pod | None]
    _connector: ForgeConnector
    _env: Mapping[str, str]
    _secrets: Secrets
    _clock: Clock

    async def connect(self, url: str, *, token: str, kind: str | None = None) -> ForgeLogin:
        """Store a token once the forge has accepted it. With no `kind`, that is found out too."""
        url, token = forge_url(url), clean_key(token)
        if not token:
            raise BadInput("No token was given, so nothing was changed. Paste it, or pipe it in.")
        if kind not in (None, *ForgeKind):
            raise BadInput(f"There is no forge of that kind. Use one of: {', '.join(ForgeKind)}.")
        self._secrets.add(token)
        kinds = [ForgeKind(kind)] if kind else [ForgeKind.GITEA, ForgeKind.GITHUB]
        if not kind and is_github_cloud(url):
            kinds = [ForgeKind.GITHUB]
        login = await self._accepted(
            [ForgeLogin(url=url, kind=each, token=token, source="you gave") for each in kinds]
        )
        replaced = await self._credentials(url)
        digest = hashlib.sha256(url.encode()).hexdigest()[:12]
        credential = Credential(
            id=f"cred_{short_id(16)}",
            created=self._clock.now(),
            provider=f"forge:{login.kind}:{digest}",
            api_key=token,
            base_url=url,
            active=False,
        )
        await (self._key_store() or self._store).put(credential)
        for pod, old in replaced:
            await pod.delete(old)
        return attrs.evolve(login, source=_STORED)

    async def _accepted(self, candidates: Sequence[ForgeLogin]) -> ForgeLogin:
        errors: list[Exception] = []
        for login in candidates:
            try:
                await self._connector.user(login)
                return login
            except ForgeUnavailable:
                raise
            except (ForgeError, NotSignedIn) as error:
                errors.append(error)
        # The kind that is not there says only that it has no such page.
        auth_errors = [
            error
            for error in errors
            if isinstance(error, NotSignedIn)
            or (isinstance(error, RequestRefused) and error.status == 403)
        ]
        if auth_errors or len(errors) == 1:
            raise (auth_errors or errors)[0]
        raise BadInput(
            f"No GitHub, Gitea or Forgejo answers at {candidates[0].url}. "
            "Give the address of the forge's front page, and not of a repo."
        )

    async def list(self) -> Sequence[ForgeLogin]:
        """Return every forge that linx has a token for. None of them is sent a request."""
        logins = await self._stored()
        for url in self._githubs():
            if url not in logins and (login := await self._outside_login(url)):
                logins[url] = login
        return [*logins.values()]

    async def disconnect(self, url: str) -> bool:
        """Remove a forge's token from every Pod, and return whether there was one."""
        found = await self._credentials(forge_url(url))
        for pod, credential in found:
            await pod.delete(credential)
        return bool(found)

    async def user(self, login: ForgeLogin) -> str:
        """Ask the forge whose token it is."""
        return await self._connector.user(login)

    async def diagnose(self) -> Sequence[Diagnosis]:
        """Try each stored token. Those from variables or from `gh` are left alone."""

        async def examine(login: ForgeLogin) -> str:
            return f"{login.kind}, as {await self.user(login)}"

        stored = (await self._stored()).values()
        return [await diagnose(f"forge {each.url}", partial(examine, each)) for each in stored]

    @contextlib.asynccontextmanager
    async def open(self, remote_url: str) -> AsyncIterator[Forge]:
        """Open the repo that a remote's URL names. `ports.forge.ForgeOpener` has the promises."""
        address, stored = RepoAddress.parse(remote_url), await self._stored()
        known = [*stored, *self._githubs()]
        if not address.served_by(known) and address.scheme.endswith("ssh"):
            host = await self._connector.ssh_host(address.host)
            address = RepoAddress.parse(f"ssh://{_bracketed(host)}{address.prefix}/{address.name}")
        urls = address.served_by(known)
        if len(urls) > 1:
            raise BadInput(
                f"{address.name} could be on {' or '.join(urls)}. "
                "Give the remote an https address, or run `linx forge disconnect` for one of them."
            )
        login = urls and (stored.get(urls[0]) or await self._outside_login(urls[0]))
        if not login:
            site = urls[0] if urls else address.site
            others = ", set GH_TOKEN or run `gh auth login`" if site == GITHUB else ""
            raise NotSignedIn(
                f"{site} is not connected. Run `linx forge connect {site} --token-stdin`{others}."
            )
        self._keep_from_agents([login, *stored.values()])
        async with self._connector.open(login, address.name) as forge:
            yield forge

    async def keep_tokens_from_agents(self) -> None:
        """Give no agent a variable that holds a forge's token from now on, as `open` does too."""
        self._keep_from_agents((await self._stored()).values())

    def _keep_from_agents(self, logins: Iterable[ForgeLogin]) -> None:
        variables = (self._env.get(name, "") for name in (*_CLOUD_VARIABLES, *_SERVER_VARIABLES))
        for token in (*variables, *(login.token for login in logins)):
            self._secrets.keep_from_agents(token.strip())

    def _githubs(self) -> Sequence[str]:
        """Return the forges that variables and `gh` may serve. A remote cannot add one."""
        named = self._env.get("GH_HOST", "").strip()
        try:
            return [GITHUB, *([forge_url(named)] if named else [])]
        except BadInput as error:
            raise BadInput(f"GH_HOST cannot be used. {error}") from error

    async def _outside_login(self, url: str) -> ForgeLogin | None:
        names = _CLOUD_VARIABLES if is_github_cloud(url) else _SERVER_VARIABLES
        if name := next((name for name in names if self._env.get(name, "").strip()), None):
            token, source = self._env[name], f"in {name}"
        else:
            token, source = await self._connector.gh_token(urlsplit(url).netloc), "from gh"
        try:
            token = clean_key(token)
        except BadInput as error:
            raise BadInput(f"The token {source} is not one word of plain ASCII.") from error
        self._secrets.add(token)
        login = ForgeLogin(url=url, kind=ForgeKind.GITHUB, token=token, source=source)
        return login if token else None

    async def _stored(self) -> dict[str, ForgeLogin]:
        """Return the stored logins by address. Of two for one forge, the later stands."""
        logins = {}
        for _, each in sorted(await self._credentials(), key=lambda found: found[1].modified):
            kind, url = each.provider.split(":")[1], each.base_url
            if url and kind in tuple(ForgeKind):
                token = each.api_key
                logins[url] = ForgeLogin(url=url, kind=ForgeKind(kind), token=token, source=_STORED)
        return logins

    async def _credentials(self, url: str | None = None) -> Sequence[tuple[Pod, Credential]]:
        found = []
        for pod in filter(None, (self._key_store(), self._store)):
            for each in await pod.list(Credential):
                self._secrets.add(each.api_key)
                if each.provider.startswith("forge:") and url in (None, each.base_url):
                    found.append((pod, each))
        return found


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host

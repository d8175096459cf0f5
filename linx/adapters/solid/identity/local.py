"""The identity of someone who does not log in."""

from collections.abc import Mapping

from linx.domain.errors import BadInput
from linx.domain.login import ClientCredentials, Login
from linx.ports.identity import Dialogue, Refused


class LocalIdentity:
    """An Identity that ignores any saved login.

    With `login`, it names the owner of a Pod that needs no proof.
    """

    def __init__(self, login: Login | None = None) -> None:
        self._login = login

    def current(self) -> Login | None:
        return self._login

    async def complete(self, login: Login) -> Login:
        return login

    async def headers(
        self, login: Login, method: str, url: str, refused: Refused | None = None
    ) -> Mapping[str, str]:
        return {}

    async def login(
        self, issuer: str, credentials: ClientCredentials | None, dialogue: Dialogue
    ) -> Login:
        raise BadInput("This client has a fixed identity. Open one without it to log in.")

    async def logout(self, dialogue: Dialogue) -> None:
        self._login = None

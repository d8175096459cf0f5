"""Builds the Account: its identity, and the Pod and model runtime that come with a login."""

from typing import TYPE_CHECKING

from linx.domain.login import Login
from linx.ports.identity import Identity
from linx.ports.remote import Archive, RemotePod
from linx.services.account import Account, AccountParts

if TYPE_CHECKING:
    from linx.ports.model import ModelRuntime
    from linx.wiring import Wiring

# Owns what is written to a Pod that was given to `linx.open()` with no identity.
_GIVEN_POD = Login(web_id="urn:linx:given-pod", issuer="urn:linx:given-pod", has_runtime=False)


def account(w: "Wiring") -> Account:
    identity = _identity(w)
    return Account(
        AccountParts(
            store=w.store,
            embedded_path=str(w.homes.linx),
            identity=identity,
            remote=lambda login: _remote(w, identity, login),
            runtime=lambda login: _runtime(w, identity, login),
            archive=_archive,
            clock=w.clock,
            log=w.log,
            notice=w.notice,
        )
    )


def _identity(w: "Wiring") -> Identity:
    given: Identity | None = w.given.identity
    if given is not None:
        return given
    if w.given.pod is not None:
        from linx.adapters.solid.identity.local import LocalIdentity

        return LocalIdentity(_GIVEN_POD)
    from linx.adapters.solid.identity.solid import SolidIdentity

    return SolidIdentity(w.homes.solid / "auth", w.secrets, w.clock)


def _remote(w: "Wiring", identity: Identity, login: Login) -> RemotePod:
    if (given := w.given.pod) is not None:
        from linx.adapters.replica import Replica

        return Replica(given)
    from linx.adapters.solid.pod import SolidPod

    return SolidPod(identity, login, w.notice)


def _runtime(w: "Wiring", identity: Identity, login: Login) -> "ModelRuntime":
    from linx.adapters.model.runtime import login_runtime
    from linx.adapters.solid.identity.auth import LoginAuth

    auth = LoginAuth(login, identity.headers)
    runtime = login_runtime(str(login.runtime_url), auth, w.clock, w.secrets)
    w.on_close(runtime.close)
    return runtime


def _archive() -> Archive:
    from linx.adapters.solid.export import TurtleFolder

    return TurtleFolder()

"""A strict issuer and an empty Pod on one origin, for what the real server cannot be made to do."""

import base64
import json
import threading
from urllib.parse import parse_qsl, quote

from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.gateway import Gateway

JSON = {"Content-Type": "application/json"}


class StrictIssuer:
    """Refresh tokens are good for one use. With `nonce`, only DPoP proofs that carry it pass."""

    def __init__(self):
        self.gateway = Gateway()
        self.gateway.fault, self.url = self._answer, self.gateway.url
        self.web_id = f"{self.url}me/card#me"
        self.profile, self.nonce, self.endpoints = "", None, self.url
        self.refresh_token, self.access_token, self.issued = "refresh-token-0", None, 0
        self._lock = threading.Lock()

    def write_xpod_login(self, folder):
        """An expired browser login, in the files and the form that xpod leaves."""
        secrets = {
            "oidcRefreshToken": "an-older-refresh-token",
            "oidcAccessToken": "an-expired-token",
            "oidcExpiresAt": "2020-01-01T00:00:00.000Z",
        }
        who = {"url": self.url, "webId": self.web_id}
        session = {"webId": self.web_id, "issuer": self.url, "clientId": "xpod", "dpop": "false"}
        session |= {"clientSecret": "xpod-secret", "refreshToken": self.refresh_token}
        files = {
            "credentials.json": who | {"authType": "oidc_oauth", "secrets": secrets, "own": 1},
            "account.json": who | {"podUrl": f"{self.url}me/"},
            "oidc-storage/" + quote("solidClientAuthn:registeredSessions"): ["other", "s"],
            "oidc-storage/" + quote("solidClientAuthenticationUser:s"): session,
            "oidc-storage/" + quote("solidClientAuthenticationUser:other"): {"webId": "urn:x"},
        }
        (folder / "oidc-storage").mkdir(parents=True)
        for name, data in files.items():
            (folder / name).write_text(json.dumps(data))

    def requests(self, path):
        return [seen for seen in self.gateway.seen if seen.path == path]

    def _answer(self, seen):
        if seen.path == "/.well-known/openid-configuration":
            names = {f"{name}_endpoint": self.endpoints + name for name in ("token", "revocation")}
            return _json(200, {"issuer": self.url, **names})
        if seen.path == "/token":
            with self._lock:
                return self._token(seen, dict(parse_qsl(seen.body.decode())))
        if seen.path in ("/me/card", "/revocation"):
            return 200, {}, self.profile.encode()
        if not self._proved(seen):
            return 401, {"WWW-Authenticate": "DPoP", "DPoP-Nonce": self.nonce}, b""
        scheme = "DPoP" if self.nonce else "Bearer"
        known = seen.headers.get("authorization") == f"{scheme} {self.access_token}"
        return 404 if known else 401, {}, b""

    def _token(self, seen, form):
        if not self._proved(seen):
            return _json(400, {"error": "use_dpop_nonce"}, {"DPoP-Nonce": self.nonce})
        if form.get("refresh_token", self.refresh_token) != self.refresh_token:
            return _json(400, {"error": "invalid_grant"})
        self.issued += 1
        claims = base64.urlsafe_b64encode(json.dumps({"webid": self.web_id}).encode()).decode()
        self.access_token = f"head.{claims.rstrip('=')}.{self.issued}"
        self.refresh_token = f"refresh-token-{self.issued}"
        tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token}
        kind = "DPoP" if self.nonce else "Bearer"
        return _json(200, tokens | {"expires_in": 3600, "token_type": kind})

    def _proved(self, seen):
        if self.nonce is None or "dpop" not in seen.headers:
            return self.nonce is None
        proof = seen.headers["dpop"]
        header = json.loads(base64.urlsafe_b64decode(proof.split(".")[0] + "=="))
        claims = jwt.decode(proof, ECKey.import_key(header["jwk"]), ["ES256"]).claims
        wanted = {"htm": seen.method, "htu": self.url + seen.path[1:], "nonce": self.nonce}
        return "d" not in header["jwk"] and wanted.items() <= claims.items()


def _json(status, data, headers=()):
    return status, JSON | dict(headers), json.dumps(data).encode()

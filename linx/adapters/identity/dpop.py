"""Proofs that a request comes from the holder of a key (RFC 9449)."""

import base64
import hashlib
import uuid
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import urlsplit


def digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


def new_key() -> Mapping[str, str]:
    from joserfc.jwk import ECKey

    return {name: str(part) for name, part in ECKey.generate_key().as_dict(private=True).items()}


def proof(
    key: Mapping[str, str],
    method: str,
    url: str,
    now: datetime,
    *,
    token: str | None = None,
    nonce: str | None = None,
) -> str:
    """Good for one attempt."""
    from joserfc import jwt
    from joserfc.jwk import ECKey

    signer = ECKey.import_key(dict(key))
    claims = {
        "htm": method,
        "htu": urlsplit(url)._replace(query="", fragment="").geturl(),
        "iat": int(now.timestamp()),
        "jti": str(uuid.uuid4()),
        "ath": token and digest(token),
        "nonce": nonce,
    }
    header = {"alg": "ES256", "typ": "dpop+jwt", "jwk": signer.as_dict(private=False)}
    return jwt.encode(header, {name: value for name, value in claims.items() if value}, signer)

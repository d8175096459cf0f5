"""Proofs that a request comes from the holder of a key (RFC 9449)."""

import base64
import contextlib
import hashlib
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from linx._util.json_data import object_in

# A proof further than this from the server's time may have been refused for that.
TOLERANCE = timedelta(seconds=5)


def digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


def claims_of(token: str) -> Mapping[str, Any]:
    """Return a JWT's claims, without checking its signature.

    Use it only for one that linx made, or that came straight from the issuer.
    """
    with contextlib.suppress(ValueError, IndexError):
        return object_in(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    return {}


def server_time(headers: Mapping[str, str]) -> datetime | None:
    """Return the time in a response's `Date`, by which that server judges a proof."""
    from email.utils import parsedate_to_datetime

    try:
        stated = parsedate_to_datetime(headers.get("date", ""))
    except ValueError:
        return None
    return stated if stated.tzinfo else stated.replace(tzinfo=UTC)


def was_mistimed(sent: Mapping[str, str], answer: Mapping[str, str]) -> bool:
    """Whether a request had a proof that was far from the server's time."""
    if "DPoP" not in sent or (theirs := server_time(answer)) is None:
        return False
    return abs(theirs - datetime.fromtimestamp(claims_of(sent["DPoP"])["iat"], UTC)) > TOLERANCE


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
    """Return a signed DPoP proof, which is good for one attempt."""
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

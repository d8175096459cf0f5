"""Model providers and their keys."""

from datetime import datetime
from typing import ClassVar

import attrs

from linx.domain.record import Record


@attrs.frozen(kw_only=True)
class Provider(Record):
    """`modified` is when it was last connected. `backends` may use it as their gateway."""

    kind: ClassVar[str] = "provider"

    base_url: str | None = None
    model: str | None = None
    backends: tuple[str, ...] = ()
    round_robin: bool = False


@attrs.frozen(kw_only=True)
class Credential(Record):
    """A provider is connected while it has one. A keyless server's has an empty key."""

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

"""Who may open the web page: sign-in addresses, and the devices that they let in."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import attrs


@attrs.frozen(kw_only=True)
class AccessKey:
    """A sign-in address, or a device that one let in. Only a hash of its token is kept."""

    id: str
    digest: str
    created: datetime
    expires: datetime
    # For a device: what its browser calls itself, and the id of the address that let it in.
    name: str = ""
    address_id: str = ""

    @property
    def is_device(self) -> bool:
        return bool(self.address_id)

    @property
    def label(self) -> str:
        """How the audit names a device."""
        return f"{self.name} ({self.id})"


class WebAccess(Protocol):
    """The AccessKeys of one home. Every process sees a change at its next call."""

    def cookie_name(self) -> str:
        """Return a name that no other home uses, as cookies do not tell ports apart."""

    def current(self) -> Sequence[AccessKey]:
        """Return the addresses and devices that have not expired, oldest first."""

    def new_address(self) -> str:
        """Return the token of a new sign-in address. It cannot be read again."""

    def sign_in(self, token: str, name: str) -> str | None:
        """Return the token of a new device, or None if no address has this token."""

    def device(self, token: str) -> AccessKey | None:
        """Return the device that has this token."""

    def revoke(self, id: str) -> Sequence[AccessKey]:
        """Remove a device, an address with its devices, or `all`, and return what went.

        Raise NotFound if nothing has the id.
        """

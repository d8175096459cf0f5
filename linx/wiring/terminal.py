"""What the full screen needs besides a Conversation."""

from typing import TYPE_CHECKING

from linx.adapters.desk import LocalDesk
from linx.ports.desk import Desk

if TYPE_CHECKING:
    from linx.wiring import Wiring


def desk(w: "Wiring") -> Desk:
    return LocalDesk(w.homes.linx / "input-history", w.env, w.secrets, lambda: w.runner)

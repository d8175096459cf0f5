"""Builds Symphony, on the same services as the loop."""

from functools import partial
from typing import TYPE_CHECKING

from linx.adapters.system.symphony_files import keep_copy
from linx.ports.session import SessionOptions
from linx.services.session.session import Session
from linx.services.symphony.symphony import Symphony
from linx.wiring.loop import delivery_parts

if TYPE_CHECKING:
    from linx.wiring import Wiring


def symphony(w: "Wiring", session: Session, options: SessionOptions) -> Symphony:
    setup = w.loop.setup
    return Symphony(
        session,
        options,
        services=delivery_parts(w, setup.alerts),
        engines=setup.engines,
        folders=setup.folders,
        config=w.config.symphony,
        keep_copy=partial(keep_copy, w.homes.linx / "symphony"),
    )

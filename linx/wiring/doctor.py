"""`linx doctor`."""

from functools import partial
from typing import TYPE_CHECKING

from linx.adapters.system import machine
from linx.services.doctor import Doctor

if TYPE_CHECKING:
    from linx.wiring import Wiring


def checkup(w: "Wiring") -> Doctor:
    return Doctor(
        machine={
            "Python": machine.python,
            "linx home": partial(machine.private, w.homes.linx),
            "login folder": partial(machine.private, w.homes.solid / "auth"),
            "embedded Pod": partial(machine.sound_database, w.homes.linx / "pod.sqlite"),
        },
        config=lambda: w.config,
        account=w.account,
        providers=w.providers,
        models=w.models,
        backends=lambda: w.backends,
        runner=w.runner,
    )

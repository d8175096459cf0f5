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
            "Python": machine.describe_python,
            "linx home": partial(machine.check_private_folder, w.homes.linx),
            "login folder": partial(machine.check_private_folder, w.homes.solid / "auth"),
            "embedded Pod": partial(machine.check_database, w.homes.linx / "pod.sqlite"),
        },
        config=lambda: w.config,
        account=w.account,
        providers=w.providers,
        models=w.models,
        backends=lambda: w.backends,
        runner=w.runner,
    )

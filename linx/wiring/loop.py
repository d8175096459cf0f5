"""Builds the backlog loop, and the services that it shares with Symphony."""

import shutil
from functools import partial
from typing import TYPE_CHECKING

from linx.services.delivery.alerts import Alerts
from linx.services.delivery.driver import RunServices
from linx.services.loop.loop import Loop
from linx.wiring.backends import children
from linx.wiring.loop_setup import loop_setup
from linx.wiring.sessions import approval_path
from linx.wiring.trees import detached, results, runs, trees

if TYPE_CHECKING:
    from linx.wiring import Wiring


def delivery_parts(w: "Wiring", alerts: Alerts) -> RunServices:
    search_path = w.env.get("PATH", "")
    return RunServices(
        sessions=w.sessions,
        approvals=w.approvals,
        approval_path=partial(approval_path, w),
        runs=runs(w),
        store=w.store,
        trees=trees(w),
        runner=w.runner,
        alerts=alerts,
        secrets=w.secrets,
        clock=w.clock,
        # Not the user's own shell: rules read a command as bash would.
        shell=shutil.which("bash", path=search_path) or "/bin/sh",
        search_path=search_path,
        withheld=lambda: filter(
            str.isidentifier, set(w.env) - set(w.secrets.without_secrets(w.env))
        ),
        logged_in=lambda: w.account.vault() is not None,
        end_orphans=children(w).end_orphans,
    )


def loop(w: "Wiring") -> Loop:
    setup = loop_setup(w)
    return Loop(
        delivery_parts(w, setup.alerts),
        setup,
        results=lambda service: results(w, service),
        detached=lambda service: detached(w, service),
    )

"""The services that the wiring gives to the loop and to Symphony."""

from collections.abc import Awaitable, Callable, Iterable

import attrs

from linx.domain.events import Event
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.commands import CommandRunner
from linx.ports.pod import LocalStore
from linx.ports.session import SessionOptions
from linx.ports.tree import Trees
from linx.services.approval.approvals import Approvals
from linx.services.approval.path import ApprovalPath
from linx.services.delivery.alerts import Alerts
from linx.services.delivery.run import Runs
from linx.services.session.sessions import Sessions

# Makes an approval path with no Session, which sends its events to the callback.
ApprovalPaths = Callable[[SessionOptions, Callable[[Event], None]], ApprovalPath]


@attrs.frozen(kw_only=True)
class RunServices:
    """What all runs of one client share. `driver.py` hands each part the ones that it needs.

    `shell` runs the checks, and `search_path` is the PATH that linx was started with.
    """

    sessions: Sessions
    approvals: Approvals
    approval_path: ApprovalPaths
    runs: Runs
    store: LocalStore
    trees: Trees
    runner: CommandRunner
    alerts: Alerts
    secrets: Secrets
    clock: Clock
    shell: str
    search_path: str
    # The names of the environment variables that hold a known secret.
    withheld: Callable[[], Iterable[str]]
    # Whether a request could be answered through a Solid Pod.
    logged_in: Callable[[], bool]
    # Ends the agents and checks that a linx which was killed has left running.
    end_orphans: Callable[[], Awaitable[None]]

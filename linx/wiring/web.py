"""Builds what the web page needs beyond the other front-ends."""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import attrs

from linx.adapters.sqlite.database import Database
from linx.adapters.system.children import runs_since
from linx.adapters.system.web_access import FileWebAccess
from linx.adapters.system.web_lock import serving
from linx.ports.session import SessionOptions
from linx.ports.web_access import WebAccess
from linx.services.approval.inbox import Inbox
from linx.wiring.core import CoreWiring
from linx.wiring.loop import LoopWiring
from linx.wiring.sessions import SessionWiring


@attrs.frozen(kw_only=True)
class WebServices:
    """The parts behind `linx web`, as `app.web`."""

    inbox: Inbox
    access: WebAccess
    # Returns a value that changes with every write to the store, by any process, and with
    # each run that is found on a cluster.
    revision: Callable[[], Awaitable[object]]
    # Mirrors the runs on clusters until it is cancelled.
    follow_clusters: Callable[[], Coroutine[Any, Any, None]]
    # Returns the clusters whose runs cannot be followed now.
    unreachable_clusters: Callable[[], list[str]]
    # Returns `[notify] link`, or "".
    link: Callable[[], str]
    # Tells runs, for the length of a block, that someone can answer remotely.
    serving: Callable[[], AbstractContextManager[object]]
    # Passes a warning to whoever opened the App.
    notice: Callable[[str], None]


def web_services(core: CoreWiring, sessions: SessionWiring, loop: LoopWiring) -> WebServices:
    # SQLite counts only other connections' commits, so this one is kept apart and never writes.
    observer = Database(core.homes.linx / "pod.sqlite", core.notice)
    away = loop.remote_runs

    async def revision() -> object:
        return await observer.read("PRAGMA data_version"), away.count

    inbox = Inbox(
        store=core.store,
        approvals=sessions.approvals,
        remote_runs=away,
        clock=core.clock,
        revision=revision,
        runs_since=runs_since,
        # Getting ready for a Session recovers the crashed ones.
        recover=lambda: sessions.sessions.check(SessionOptions()),
        notice=core.notice,
    )

    async def close() -> None:
        await inbox.close()
        observer.close()

    core.on_close(close)
    return WebServices(
        inbox=inbox,
        access=FileWebAccess(core.homes.linx / "web" / "access.json", core.clock),
        revision=revision,
        follow_clusters=away.poll_mirrors,
        unreachable_clusters=away.unreachable_clusters,
        link=lambda: core.config.notify.link,
        serving=partial(serving, core.homes.linx),
        notice=core.notice,
    )

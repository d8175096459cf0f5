"""Sessions, with their journals and the agents that drive them."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from linx._util.ids import new_id
from linx.adapters.journal.folders import FileJournals
from linx.adapters.masked import MaskedJournals
from linx.adapters.system.files import existing_folder
from linx.domain.events import Event
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import SECRETARY_CHAT
from linx.ports.agent import Agent, AgentOptions, ReplySchema
from linx.ports.session import SessionOptions
from linx.services.session.host import SessionParts
from linx.services.session.recovery import CrashRecovery
from linx.services.session.session import Schema
from linx.services.session.sessions import Sessions

if TYPE_CHECKING:
    from linx.services.approval.judge import Judge
    from linx.services.approval.path import ApprovalPath
    from linx.wiring import Wiring


def sessions(w: "Wiring") -> Sessions:
    journals = MaskedJournals(FileJournals(w.homes.linx, w.clock, w.notice), w.secrets)
    return Sessions(
        store=w.store,
        journals=journals,
        recovery=CrashRecovery(store=w.store, journals=journals, clock=w.clock, warn=w.notice),
        parts=SessionParts(
            secrets=w.secrets,
            clock=w.clock,
            log=w.log,
            approvals=lambda: w.approvals,
            inspector=lambda: w.inspector,
            judge=functools.partial(judge, w),
            read_attachment=w.read_attachment,
            read_schema=_read_schema,
        ),
        config=lambda: w.config,
        agent=functools.partial(_agent, w),
        existing_folder=existing_folder,
        fetch=w.account.fetch,
    )


def approval_path(
    w: "Wiring", options: SessionOptions, emit: Callable[[Event], None]
) -> "ApprovalPath":
    """Return an approval path with no Session, for requests that linx makes in `options.cwd`."""
    from linx.services.approval.path import ApprovalPath, Requester

    return ApprovalPath(
        requester=Requester(
            thread_id=new_id(),
            chat=options.chat or SECRETARY_CHAT,
            workspace=existing_folder(options.cwd),
            emit=emit,
        ),
        options=options.with_config(w.config),
        approvals=w.approvals,
        inspector=w.inspector,
        secrets=w.secrets,
        clock=w.clock,
        log=w.log,
    )


def judge(w: "Wiring", record: SessionRecord) -> "Judge":
    """Return a Session's Judge, which uses the Session's model, or for a backend the default."""
    from linx.services.approval.judge import Judge

    model = record.model if record.backend == BUILT_IN else None
    return Judge(w.models, model=model, sleep=w.clock.sleep)


def _read_schema(source: Schema) -> ReplySchema:
    from linx.adapters.json_schema import JsonSchema

    return JsonSchema(source)


def _agent(w: "Wiring", backend: str, options: AgentOptions) -> Agent:
    if backend != BUILT_IN:
        return w.backends.agent(backend, options)
    from linx.wiring.models import built_in_agent

    return built_in_agent(w, options)

"""Sessions, with their journals and the agents that drive them."""

import functools
from typing import TYPE_CHECKING

from linx.adapters.journal.folders import FileJournals
from linx.adapters.system.files import existing_folder
from linx.domain.session import BUILT_IN, SessionRecord
from linx.ports.agent import Agent, AgentOptions, ReplySchema
from linx.services.session.host import SessionParts
from linx.services.session.recovery import CrashRecovery
from linx.services.session.session import Schema
from linx.services.session.sessions import Sessions

if TYPE_CHECKING:
    from linx.services.approval.judge import Judge
    from linx.wiring import Wiring


def sessions(w: "Wiring") -> Sessions:
    journals = FileJournals(w.homes.linx, w.clock, w.notice)
    return Sessions(
        store=w.store,
        journals=journals,
        catch_up=CrashRecovery(store=w.store, journals=journals, clock=w.clock, warn=w.notice),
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


def judge(w: "Wiring", record: SessionRecord) -> "Judge":
    """The Secretary thinks with its own Session's model, and for a backend with the default."""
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

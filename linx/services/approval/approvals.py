"""Approvals, questions and grants as records: listing, deciding, revoking and auditing."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from linx._util.ids import new_id
from linx.domain.approval import (
    Answer,
    Approval,
    Audit,
    Decider,
    Decision,
    Grant,
    Question,
    Verdict,
)
from linx.domain.errors import BadInput, NotFound
from linx.domain.rules.rules import Rules
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore, Settleable, SharedArbiter

R = TypeVar("R", Approval, Question, Grant)

NOBODY_THERE = "Nobody was there to answer."


class Approvals:
    """Lists and decides the requests of every Session that shares this Pod, on any machine."""

    def __init__(
        self,
        store: LocalStore,
        arbiter: SharedArbiter,
        clock: Clock,
        *,
        catch_up: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._store, self.arbiter, self._clock = store, arbiter, clock
        # Fetches the grants that were made or revoked in a Solid Pod.
        self._catch_up = catch_up

    async def pending(self) -> list[Approval]:
        """Return the requests that wait for a decision, oldest first."""
        return await self._waiting(Approval)

    async def questions(self) -> list[Question]:
        """Return the questions that wait for an answer, oldest first."""
        return await self._waiting(Question)

    async def history(self, thread_id: str) -> Sequence[Approval]:
        """Return every request of one Thread with its decision, oldest first."""
        return await self._store.list(Approval, thread_id=thread_id)

    async def decide(
        self,
        approval_id: str,
        verdict: Verdict | str | bool,
        *,
        reason: str = "",
        widened: Sequence[str] = (),
        device: str = "",
    ) -> Approval:
        """Decide as the person, and return what stands: an earlier decision, if there was one.

        With a verdict that lasts, `widened` rules are granted in place of the exact ones.
        `device` names the browser that the person used, for the audit.
        """
        approval = await self._request(Approval, approval_id)
        if approval.decision is not None:
            return approval
        widened = (widened,) if isinstance(widened, str) else widened
        Rules.parse(allow=widened)
        decision = Decision(
            verdict=Verdict.of(verdict),
            by=Decider.PERSON,
            at=self._clock.now(),
            reason=reason,
            widened=tuple(widened),
            device=device,
        )
        return await self._settle_in_time(approval, approval.decide(decision))

    async def answer(
        self, question_id: str, content: Mapping[str, Any] | None, *, device: str = ""
    ) -> Question:
        """Answer as the person, or decline with None, and return what stands."""
        question = await self._request(Question, question_id)
        if question.answer is not None:
            return question
        answer = Answer(content=content, by=Decider.PERSON, at=self._clock.now(), device=device)
        return await self._settle_in_time(question, question.resolve(answer))

    async def grants(self, workspace: str, session_id: str = "") -> list[Grant]:
        """Return the grants that hold in a workspace, and in one of its Sessions."""
        if self._catch_up is not None:
            await self._catch_up()
        found = await self._store.recent(Grant, workspace=workspace)
        return [grant for grant in reversed(found) if grant.holds(session_id, workspace)]

    async def revoke(self, grant_id: str) -> Grant:
        """Take a grant back. The start of its id is enough."""
        found = await self._store.starting_with(Grant, grant_id, limit=2) if grant_id else []
        if len(found) > 1:
            raise BadInput(f"More than one grant starts with {grant_id!r}. Give more of the id.")
        grant, now = found[0] if found else await self._get(Grant, grant_id), self._clock.now()
        if grant.revoked is not None:
            return grant
        revoked = attrs.evolve(grant, revoked=now, modified=now)
        audit = Audit(
            id=new_id(),
            created=now,
            action="grant_revoked",
            by=Decider.PERSON,
            thread_id=grant.thread_id,
            chat=grant.chat,
        )
        await self._store.put(revoked, audit)
        return revoked

    async def advice(self, workspace: str, session_id: str) -> list[str]:
        """Return what grants say in prose, for the Secretary."""
        grants = [*await self.grants(""), *await self.grants(workspace, session_id)]
        return [grant.advice for grant in grants if grant.advice and not grant.rules]

    async def record_request(self, request: Approval | Question) -> None:
        """Store a request that was just made, and audit it if it has to wait."""
        if isinstance(request, Approval) and request.decision is None:
            requested = self._audit(request, "approval_requested", Decider.SECRETARY)
            await self._store.put(request, requested)
        else:
            await self._store.put(request)

    async def record_decision(self, approval: Approval, workspace: str) -> Grant | None:
        """Audit a decision, and keep the grant that it makes. Only the path calls this."""
        decision = approval.decision
        assert decision is not None
        expired = decision.by is Decider.NOBODY
        audit = self._audit(
            approval, "approval_expired" if expired else f"approval_{approval.status}", decision.by
        )
        rules = decision.widened or approval.rules
        if not (decision.verdict.lasts and decision.by is Decider.PERSON and rules):
            await self._store.put(audit)
            return None
        grant = Grant(
            id=approval.id,
            created=self._clock.now(),
            rules=rules,
            workspace=workspace,
            session_id=None if decision.verdict is Verdict.ACCEPT_ALWAYS else approval.thread_id,
            thread_id=approval.thread_id,
            chat=approval.chat,
            approval_id=approval.id,
        )
        await self._store.put(audit, grant)
        return grant

    async def _waiting(self, cls: type[Settleable]) -> list[Settleable]:
        found: list[Settleable] = list(await self.arbiter.elsewhere(cls))
        found.extend(reversed(await self._store.recent(cls, status="pending")))
        found.sort(key=lambda request: request.created)
        return [each for each in found if each.status == "pending" and not self._is_overdue(each)]

    async def _request(self, cls: type[Settleable], id: str) -> Settleable:
        if await self._store.get(cls, id) is None:
            for request in await self.arbiter.elsewhere(cls):
                if request.id == id:
                    return request
        return await self._get(cls, id)

    async def _settle_in_time(self, pending: Settleable, decided: Settleable) -> Settleable:
        """Offer an outcome to the arbiter, or a refusal if the request has expired.

        Its Session's own timer stands still while the machine sleeps, so the date is checked too.
        """
        if self._is_overdue(pending):
            decided = pending.closed(Decider.NOBODY, self._clock.now(), NOBODY_THERE)
        return await self.arbiter.settle(decided)

    def _is_overdue(self, request: Approval | Question) -> bool:
        return request.expires is not None and request.expires <= self._clock.now()

    def _audit(self, approval: Approval, action: str, by: Decider) -> Audit:
        return Audit(
            id=new_id(),
            created=self._clock.now(),
            action=action,
            by=by,
            thread_id=approval.thread_id,
            chat=approval.chat,
            approval_id=approval.id,
            approval_created=approval.created,
            tool_call_id=approval.request.tool_call_id,
            device=approval.decision.device if approval.decision else "",
        )

    async def _get(self, cls: type[R], id: str) -> R:
        if (found := await self._store.get(cls, id)) is None:
            raise NotFound(f"There is no {cls.kind} {id}. Check the id.")
        return found

"""The one approval path: deny rules, allow rules, grants, the Secretary, and then a person."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from linx.domain import risk
from linx.domain.acts import Acts
from linx.domain.approval import (
    Answer,
    Approval,
    Decider,
    Decision,
    FormField,
    Question,
    Request,
    Verdict,
)
from linx.domain.errors import LinxError
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    Event,
    InputAnswered,
    InputRequired,
    NoteLevel,
    Refusal,
    SecretaryProposed,
    SessionNote,
)
from linx.domain.masking import Secrets
from linx.domain.rules import Rules, exact_rules, wider_rules
from linx.domain.session import SessionRecord
from linx.domain.thread import Message
from linx.ports.clock import Clock
from linx.ports.inspector import Inspector
from linx.ports.log import Log
from linx.ports.pod import Settleable
from linx.services.approvals import Approvals
from linx.services.ids import new_id
from linx.services.session_options import SessionOptions

if TYPE_CHECKING:
    from linx.services.judge import Judge, Judgement

T = TypeVar("T")


@attrs.frozen(kw_only=True)
class Asker:
    """The Session on whose behalf requests are made."""

    record: Callable[[], SessionRecord]
    recent: Callable[[], Sequence[Message]]
    judge: Callable[[], "Judge"]
    emit: Callable[[Event], None]


@attrs.define(kw_only=True)
class ApprovalPath:
    """Doubt or an error in any step goes to a person, and with nobody there it is a refusal."""

    asker: Asker
    options: SessionOptions
    rules: Rules
    approvals: Approvals
    inspector: Inspector
    secrets: Secrets
    clock: Clock
    log: Log
    refusals: list[Refusal] = attrs.field(factory=list, init=False)
    waiting: int = attrs.field(default=0, init=False)

    async def approve(self, request: Request) -> Decision:
        record = self.asker.record()
        acts = self.inspector.inspect(request, record.workspace)
        decision = await self._by_rule(acts)
        if decision is not None and decision.allows and risk.is_plain_read(acts):
            return decision
        approval = Approval(
            id=new_id(),
            created=self.clock.now(),
            thread_id=record.thread_id,
            chat=record.chat,
            request=request,
            rules=exact_rules(acts),
            wider=wider_rules(acts),
            decision=decision,
            expires=None if decision else self._deadline(self.options.on_approval),
        )
        approval = self.secrets.mask_all(approval)
        await self.approvals.raised(approval)
        if decision is not None:
            return await self._conclude(approval)
        self.asker.emit(
            ApprovalRequired(
                approval_id=approval.id,
                message=approval.request.subject,
                request=approval.request,
                rules=approval.rules,
                wider=approval.wider,
                expires=approval.expires,
            )
        )
        return await self._outcome(approval, self._decide_here(approval, acts), self._conclude)

    async def ask(self, message: str, fields: Sequence[FormField]) -> Mapping[str, Any] | None:
        record = self.asker.record()
        question = Question(
            id=new_id(),
            created=self.clock.now(),
            thread_id=record.thread_id,
            chat=record.chat,
            message=message,
            fields=tuple(fields),
            expires=self._deadline(self.options.on_question),
        )
        question = self.secrets.mask_all(question)
        await self.approvals.raised(question)
        self.asker.emit(
            InputRequired(
                question_id=question.id,
                message=question.message,
                fields=question.fields,
                expires=question.expires,
            )
        )
        return await self._outcome(question, self._answer_here(question), self._conclude_question)

    async def _by_rule(self, acts: Acts) -> Decision | None:
        boundary = self.options.boundary
        if rule := self.rules.denies(acts):
            return self._decision(Verdict.DECLINE, Decider.RULE, f"The rule {rule} denies it.")
        if boundary and (reason := boundary.forbids(acts)):
            return self._decision(Verdict.DECLINE, Decider.RULE, reason)
        if risk.touches_home(acts):
            return None
        if self.rules.allows(acts):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "An allow rule covers it.")
        if risk.is_plain_read(acts) or (boundary and boundary.permits(acts)):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "It is ordinary work here.")
        try:
            grants = await self.approvals.grants(self._project, self.asker.record().id)
            granted = self.rules.with_allowed(rule for grant in grants for rule in grant.rules)
        except LinxError as error:
            self._warn("The grants could not be used", error)
            return None
        if granted.allows(acts):
            return self._decision(Verdict.ACCEPT, Decider.GRANT, "A grant covers it.")
        return None

    async def _outcome(
        self,
        pending: Settleable,
        here: Coroutine[Any, Any, Settleable],
        conclude: Callable[[Settleable], Awaitable[T]],
    ) -> T:
        """Whichever comes first: this process's own outcome, or one given anywhere else."""
        arbiter = self.approvals.arbiter
        own, watched = asyncio.create_task(here), asyncio.create_task(arbiter.watch(pending))
        self.waiting += 1
        try:
            await asyncio.wait([own, watched], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await conclude(await arbiter.settle(pending.closed(Decider.SESSION, self.clock.now())))
            raise
        finally:
            self.waiting -= 1
            own.cancel()
            watched.cancel()
        settled = watched.result() if watched.done() else await arbiter.settle(own.result())
        return await conclude(settled)

    async def _decide_here(self, approval: Approval, acts: Acts) -> Approval:
        callback = self.options.on_approval

        async def weigh(judge: "Judge") -> "Judgement":
            advice = await self.approvals.advice(self._project, self.asker.record().id)
            return await judge.weigh(
                approval.request, acts, recent=self.asker.recent(), advice=advice
            )

        async def by_callback() -> Approval:
            assert callback is not None
            verdict = Verdict.of(await _called(callback, approval))
            return approval.decide(self._decision(verdict, Decider.PERSON, ""))

        objection = self.options.boundary and self.options.boundary.objection(acts)
        judged = None if objection else await self._judged(approval, weigh, callback)
        if judged and judged.verdict:
            return approval.decide(self._decision(judged.verdict, Decider.SECRETARY, judged.reason))
        return await self._from_person(approval, callback, by_callback, objection or "")

    async def _answer_here(self, question: Question) -> Question:
        callback = self.options.on_question

        async def by_callback() -> Question:
            assert callback is not None
            return resolved(await _called(callback, question), Decider.PERSON)

        def resolved(content: Mapping[str, Any] | None, by: Decider) -> Question:
            return question.resolve(Answer(content=content, by=by, at=self.clock.now()))

        judged = await self._judged(
            question, lambda judge: judge.answer(question, recent=self.asker.recent()), callback
        )
        if judged:
            return resolved(judged.content, Decider.SECRETARY)
        return await self._from_person(question, callback, by_callback, "")

    async def _judged(
        self,
        pending: Approval | Question,
        consult: Callable[["Judge"], Awaitable["Judgement"]],
        callback: object,
    ) -> "Judgement | None":
        """The Secretary's answer, once its countdown has run with auto still on."""
        if not self.asker.record().auto:
            return None
        try:
            judged = await consult(self.asker.judge())
        except Exception as error:
            self._warn("The Secretary could not judge this", error)
            return None
        proposal = judged.verdict or (judged.content and str(dict(judged.content))) or ""
        # With nobody who could object, a countdown would only be a delay.
        seconds = 0 if self._timeout(callback) == 0 else judged.seconds
        self.asker.emit(
            SecretaryProposed(
                request_id=pending.id,
                proposal=str(proposal),
                reason=judged.reason,
                seconds=seconds if proposal else None,
            )
        )
        if not proposal:
            return None
        await self.clock.sleep(seconds)
        return judged if self.asker.record().auto else None

    async def _from_person(
        self,
        pending: Settleable,
        callback: object,
        by_callback: Callable[[], Awaitable[Settleable]],
        objection: str,
    ) -> Settleable:
        """Wait for the callback, or for the time in which someone could answer from elsewhere."""
        reason = "Nobody was there to answer."
        try:
            async with asyncio.timeout(self._timeout(callback)) as limit:
                if callback is not None:
                    return await by_callback()
                await asyncio.Event().wait()
        except Exception as error:
            if not limit.expired():
                self._warn("The callback failed", error)
                reason = f"The callback failed: {error!r}"
        reason = self.secrets.mask(f"{objection} {reason}".strip())
        return pending.closed(Decider.NOBODY, self.clock.now(), reason)

    async def _conclude(self, approval: Approval) -> Decision:
        decision, subject = approval.decision, approval.request.subject
        assert decision is not None
        grant = await self.approvals.concluded(approval, self._project)
        if decision.verdict.lasts and grant is None:
            self.asker.emit(
                SessionNote("No rule can describe this request, so it is allowed once.")
            )
        if not decision.allows and decision.by is not Decider.SESSION:
            self.refusals.append(
                Refusal(
                    message=subject,
                    by=decision.by,
                    reason=decision.reason,
                    rules=approval.rules or ("*",),
                )
            )
        self.asker.emit(
            ApprovalDecided(
                approval_id=approval.id,
                message=subject,
                verdict=decision.verdict,
                by=decision.by,
                reason=decision.reason,
                remote=decision.remote,
            )
        )
        return decision

    async def _conclude_question(self, question: Question) -> Mapping[str, Any] | None:
        answer = question.answer
        assert answer is not None
        if answer.by is Decider.NOBODY:
            reason = "Nobody was there to answer."
            self.refusals.append(Refusal(message=question.message, by=answer.by, reason=reason))
        self.asker.emit(
            InputAnswered(question_id=question.id, content=answer.content, by=answer.by)
        )
        return answer.content

    @property
    def _project(self) -> str:
        return self.options.project or self.asker.record().workspace

    def _timeout(self, callback: object) -> float | None:
        if self.options.approval_timeout is not None:
            return self.options.approval_timeout
        return None if self.options.interactive or callback is not None else 0

    def _deadline(self, callback: object) -> datetime | None:
        """Unknown with auto on, as the person's time starts when the Secretary gives up."""
        seconds = self._timeout(callback)
        if seconds is None or self.asker.record().auto:
            return None
        return self.clock.now() + timedelta(milliseconds=round(min(seconds, 1e9) * 1000))

    def _decision(self, verdict: Verdict, by: Decider, reason: str) -> Decision:
        return Decision(
            verdict=verdict, by=by, at=self.clock.now(), reason=self.secrets.mask(reason)
        )

    def _warn(self, what: str, error: Exception) -> None:
        self.log.write(what, error=error)
        self.asker.emit(SessionNote(f"{what}: {error}", NoteLevel.WARNING))


async def _called(callback: Callable[[Any], T | Awaitable[T]], argument: object) -> T:
    result = callback(argument)
    return await result if inspect.isawaitable(result) else result

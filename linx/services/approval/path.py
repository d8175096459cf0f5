"""The one approval path: deny rules, allow rules, grants, the Secretary, and then a person."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs

from linx._util.ids import new_id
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
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    InputAnswered,
    InputRequired,
    Refusal,
    SessionNote,
)
from linx.domain.masking import Secrets
from linx.domain.rules import risk
from linx.domain.rules.acts import Acts
from linx.domain.rules.rules import Rules, exact_rules, wider_rules
from linx.ports.clock import Clock
from linx.ports.inspector import Inspector
from linx.ports.log import Log
from linx.ports.session import SessionOptions
from linx.services.approval.approvals import NOBODY_THERE, Approvals
from linx.services.approval.deliberation import Asker, Deliberation

if TYPE_CHECKING:
    from linx.services.approval.judge import Judge, Judgement

__all__ = ["ApprovalPath", "Asker"]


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

    @property
    def waiting(self) -> int:
        """How many requests and questions are open."""
        return self._open.waiting

    async def approve(self, request: Request) -> Decision:
        record = self.asker.record()
        acts = self.inspector.inspect(request, record.workspace)
        decision, doubt = self._refused(acts), self._doubt(acts)
        if not (decision or doubt):
            if risk.is_plain_read(acts):
                return self._decision(Verdict.ACCEPT, Decider.RULE, "It only reads here.")
            try:
                decision = await self._allowed(acts)
            except LinxError as error:
                self._open.warn("The grants could not be used", error)
                doubt = "the grants could not be used"
        approval = Approval(
            id=new_id(),
            created=self.clock.now(),
            thread_id=record.thread_id,
            chat=record.chat,
            request=request,
            rules=() if doubt else self._without_secrets(exact_rules(acts)),
            wider=() if doubt else self._without_secrets(wider_rules(acts)),
            decision=decision,
            expires=None if decision else self._open.deadline(self.options.on_approval),
        )
        approval = self.secrets.mask_all(approval)
        await self.approvals.raised(approval)
        if decision is not None:
            return await self._conclude(approval, doubt)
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
        return await self._open.outcome(
            approval,
            lambda: self._decide_here(approval, acts, doubt),
            lambda settled: self._conclude(settled, doubt),
        )

    async def ask(self, message: str, fields: Sequence[FormField]) -> Mapping[str, Any] | None:
        record = self.asker.record()
        question = Question(
            id=new_id(),
            created=self.clock.now(),
            thread_id=record.thread_id,
            chat=record.chat,
            message=message,
            fields=tuple(fields),
            expires=self._open.deadline(self.options.on_question),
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
        return await self._open.outcome(
            question, lambda: self._answer_here(question), self._conclude_question
        )

    def _refused(self, acts: Acts) -> Decision | None:
        boundary = self.options.boundary
        if rule := self.rules.denies(acts):
            return self._decision(Verdict.DECLINE, Decider.RULE, f"The rule {rule} denies it.")
        if boundary and (why := boundary.forbids(acts)):
            return self._decision(Verdict.DECLINE, Decider.RULE, f"It is refused, as {why}.")
        return None

    def _doubt(self, acts: Acts) -> str | None:
        """Why no rule, no grant and no model may allow it."""
        if acts.in_home:
            return risk.IN_HOME
        rule = self.rules.might_deny(acts)
        return f"linx cannot tell whether the rule {rule} denies it" if rule else None

    async def _allowed(self, acts: Acts) -> Decision | None:
        if self.rules.allows(acts):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "An allow rule covers it.")
        if self.options.boundary and self.options.boundary.permits(acts):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "It is ordinary work here.")
        grants = await self.approvals.grants(self._project, self.asker.record().id)
        if self.rules.with_allowed(rule for grant in grants for rule in grant.rules).allows(acts):
            return self._decision(Verdict.ACCEPT, Decider.GRANT, "A grant covers it.")
        return None

    async def _decide_here(self, approval: Approval, acts: Acts, doubt: str | None) -> Approval:
        callback, boundary = self.options.on_approval, self.options.boundary

        async def weigh(judge: "Judge") -> "Judgement":
            advice = await self.approvals.advice(self._project, self.asker.record().id)
            recent = self.asker.recent()
            return await judge.weigh(approval.request, acts, recent=recent, advice=advice)

        def decided(reply: object, by: Decider = Decider.PERSON, reason: str = "") -> Approval:
            return approval.decide(self._decision(Verdict.of(reply), by, reason))

        why = doubt or (boundary and boundary.objection(acts))
        if not why:
            if judged := await self._open.judged(approval.id, weigh, callback):
                return decided(judged.verdict, Decider.SECRETARY, judged.reason)
            return await self._open.from_person(approval, callback, decided)
        reason = risk.only_a_person(why)
        if self.asker.record().auto:
            self._open.leave_to_person(approval.id, reason)
        return await self._open.from_person(approval, callback, decided, reason)

    async def _answer_here(self, question: Question) -> Question:
        callback = self.options.on_question

        def resolved(reply: object, by: Decider = Decider.PERSON) -> Question:
            if not isinstance(reply, Mapping | None):
                raise BadInput("An answer is a mapping of field names to values, or None.")
            return question.resolve(Answer(content=reply, by=by, at=self.clock.now()))

        if judged := await self._open.judged(
            question.id, lambda judge: judge.answer(question, recent=self.asker.recent()), callback
        ):
            return resolved(judged.content, Decider.SECRETARY)
        return await self._open.from_person(question, callback, resolved)

    async def _conclude(self, approval: Approval, doubt: str | None) -> Decision:
        decision, subject = approval.decision, approval.request.subject
        assert decision is not None
        grant = await self.approvals.concluded(approval, self._project)
        if decision.verdict.lasts and grant is None:
            self.asker.emit(SessionNote("No rule can cover this request, so it is allowed once."))
        if not decision.allows and decision.by is not Decider.SESSION:
            rules = () if doubt else approval.rules or approval.wider or ("*",)
            self.refusals.append(
                Refusal(message=subject, by=decision.by, reason=decision.reason, rules=rules)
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
            refusal = Refusal(message=question.message, by=answer.by, reason=NOBODY_THERE)
            self.refusals.append(refusal)
        self.asker.emit(
            InputAnswered(question_id=question.id, content=answer.content, by=answer.by)
        )
        return answer.content

    @cached_property
    def _open(self) -> Deliberation:
        return Deliberation(
            asker=self.asker,
            options=self.options,
            arbiter=self.approvals.arbiter,
            secrets=self.secrets,
            clock=self.clock,
            log=self.log,
        )

    @property
    def _project(self) -> str:
        return self.options.project or self.asker.record().workspace

    def _without_secrets(self, rules: tuple[str, ...]) -> tuple[str, ...]:
        """A masked rule would be another rule, so one with a secret is not offered at all."""
        return rules if self.secrets.mask_all(rules) == rules else ()

    def _decision(self, verdict: Verdict, by: Decider, reason: str) -> Decision:
        return Decision(
            verdict=verdict, by=by, at=self.clock.now(), reason=self.secrets.mask(reason)
        )

"""The one approval path: deny rules, allow rules, grants, the Secretary, and then a person.

Start at `ApprovalPath.approve`. The steps follow it in the order in which a request meets them.

A run sends each check's command here once. `Checks` keeps that decision for the run, and
`AgentRunner.decided` carries a person's to the other machines of a cluster.
"""

import asyncio
import contextlib
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import attrs

from linx._util.ids import new_id
from linx._util.tasks import wait_shielded
from linx.domain.approval import (
    Answer,
    Approval,
    Decider,
    Decision,
    Decline,
    FormField,
    Mode,
    Question,
    Request,
    RequestOrigin,
    Verdict,
)
from linx.domain.errors import BadInput, LinxError, NobodyToAsk
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    InputAnswered,
    InputRequired,
    NoteLevel,
    Refusal,
    SecretaryProposed,
    SessionEvent,
    SessionNote,
)
from linx.domain.masking import Secrets
from linx.domain.rules import modes, risk
from linx.domain.rules.acts import Acts
from linx.domain.rules.effects import rules_to_offer
from linx.domain.rules.rules import Rules, exact_rules, wider_rules
from linx.domain.thread import Message
from linx.ports.clock import Clock
from linx.ports.inspector import Inspector
from linx.ports.log import Log
from linx.ports.pod import Settleable
from linx.ports.session import SessionOptions
from linx.services.approval.approvals import NOBODY_THERE, Approvals

if TYPE_CHECKING:
    from linx.services.approval.judge import Judge, Judgement

T = TypeVar("T")
Callback = Callable[[Any], Any]
# Tells someone who is away of a request while it waits. It is given the request, its workspace,
# and whether a person may be at hand to answer it first.
Announcer = Callable[[Approval | Question, str, bool], contextlib.AbstractContextManager[None]]


class AutoMode(Protocol):
    """What the Secretary's step needs from a Session, whose auto can be switched at any time."""

    # Set from when auto is switched off until it is switched on.
    auto_off: asyncio.Event

    @property
    def auto(self) -> bool: ...

    def judge(self) -> "Judge": ...

    def recent_messages(self) -> Sequence[Message]: ...


@attrs.frozen(kw_only=True)
class Requester:
    """Who asks. Its requests are filed under `thread_id` and `chat`, and its events go to `emit`.

    `seen_at` is the path at which a sandbox shows it the workspace. The last three fields are a
    Session's. Without them, only the workspace's grants hold, and the Secretary is never asked.
    """

    thread_id: str
    chat: str
    workspace: str
    emit: Callable[[SessionEvent], None]
    seen_at: str | None = None
    session_id: str = ""
    auto_mode: AutoMode | None = None
    mode: Callable[[], Mode] = lambda: Mode.ASK


@attrs.define(kw_only=True)
class ApprovalPath:
    """Decides one Requester's requests and questions, by the rules and callbacks in `options`.

    Doubt or an error in any step goes to a person, and with nobody there it is a refusal.
    """

    _requester: Requester
    _options: SessionOptions
    _approvals: Approvals
    _inspector: Inspector
    _secrets: Secrets
    _clock: Clock
    _log: Log
    _announcer: Announcer | None = None
    # What was turned down so far. A Session empties this at each turn.
    refusals: list[Refusal] = attrs.field(factory=list, init=False)
    # How many requests and questions are open.
    waiting: int = attrs.field(default=0, init=False)
    _rules: Rules = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._rules = Rules.parse(allow=self._options.allow, deny=self._options.deny)

    async def approve(self, request: Request) -> Decision:
        """Decide a request, and record the decision. Cancelling this closes it as cancelled."""
        acts = self._acts(request)
        decision, doubt = self._denial(acts), self._why_person_required(request, acts)
        if not (decision or doubt):
            if risk.is_plain_read(acts, anywhere=bool(self._options.sandbox)):
                return self._decision(Verdict.ACCEPT, Decider.RULE, "It only reads here.")
            try:
                decision = await self._permission(request, acts)
            except LinxError as error:
                self._warn("The grants could not be used", error)
                doubt = "the grants could not be used"

        approval = await self._store_approval(request, acts, decision, doubt)
        if decision is not None:
            return await self._conclude_approval(approval, acts, doubt)

        self.emit(
            ApprovalRequired(
                approval_id=approval.id,
                message=approval.request.subject,
                request=approval.request,
                rules=approval.rules,
                wider=approval.wider,
                expires=approval.expires,
            )
        )
        return await self._first_outcome(
            approval,
            self._decide_here(approval, acts, doubt),
            partial(self._conclude_approval, acts=acts, doubt=doubt),
        )

    async def record_confirmed(self, request: Request) -> None:
        """Record a request that a person approved beforehand, on a run's sheet, with no grant."""
        acts = self._acts(request)
        decision = self._decision(Verdict.ACCEPT, Decider.PERSON, "Confirmed on the sheet.")
        approval = await self._store_approval(request, acts, decision, None)
        await self._conclude_approval(approval, acts, None)

    async def ask(self, message: str, fields: Sequence[FormField]) -> Mapping[str, Any] | None:
        """Put a question to the Secretary, then a person. Return None if it was not answered."""
        question = Question(
            id=new_id(),
            created=self._clock.now(),
            thread_id=self._requester.thread_id,
            chat=self._requester.chat,
            message=message,
            fields=tuple(fields),
            expires=self._deadline(self._options.on_question),
            origin=self._origin,
        )
        question = self._secrets.mask_all(question)
        await self._approvals.record_request(question)
        self.emit(
            InputRequired(
                question_id=question.id,
                message=question.message,
                fields=question.fields,
                expires=question.expires,
            )
        )
        return await self._first_outcome(
            question, self._answer_here(question), self._conclude_question
        )

    def forbids(self, request: Request) -> bool:
        """Return whether a deny rule covers the request. Nothing is asked or recorded."""
        return bool(self._options.deny) and self._rules.denies(self._acts(request)) is not None

    def emit(self, event: SessionEvent) -> None:
        self._requester.emit(event)

    # Step 1: rules and grants.

    def _acts(self, request: Request) -> Acts:
        requester = self._requester
        acts = self._inspector.inspect(request, requester.workspace, requester.seen_at)
        # A sandbox hides linx's own folders.
        return attrs.evolve(acts, in_linx_home=False) if self._options.sandbox else acts

    def _denial(self, acts: Acts) -> Decision | None:
        """Return a refusal if a deny rule, the mode or a worker's boundary forbids the request."""
        boundary = self._options.boundary
        if rule := self._rules.denies(acts):
            return self._decision(Verdict.DECLINE, Decider.RULE, f"The rule {rule} denies it.")
        if self._requester.mode() is Mode.PLAN and (why := modes.plan_forbids(acts)):
            return self._decision(Verdict.DECLINE, Decider.RULE, why)
        if boundary and (why := boundary.forbids(acts)):
            return self._decision(Verdict.DECLINE, Decider.RULE, f"It is refused, as {why}.")
        return None

    def _why_person_required(self, request: Request, acts: Acts) -> str | None:
        """Return why no rule, no grant and no model may allow the request, if that is so."""
        if acts.in_linx_home:
            return risk.IN_LINX_HOME
        if self._requester.mode() is Mode.PLAN and (
            why := modes.why_plan_needs_person(request, acts)
        ):
            return why
        rule = self._rules.might_deny(acts)
        return f"linx cannot tell whether the rule {rule} denies it" if rule else None

    async def _permission(self, request: Request, acts: Acts) -> Decision | None:
        """Return an acceptance if a rule, the mode, a worker's boundary or a grant covers it."""
        if self._rules.allows(acts):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "An allow rule covers it.")
        if self._requester.mode() is Mode.PLAN and modes.only_drafts_plan(acts):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "It only writes the plan.")
        confined = bool(self._options.sandbox)
        if self._requester.mode() is Mode.EDITS and modes.edits_allows(request, acts, confined):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "The mode `edits` allows it.")
        if self._options.boundary and self._options.boundary.permits(acts):
            return self._decision(Verdict.ACCEPT, Decider.RULE, "It is ordinary work here.")
        grants = await self._approvals.grants(self._project, self._requester.session_id)
        if self._rules.with_allowed(rule for grant in grants for rule in grant.rules).allows(acts):
            return self._decision(Verdict.ACCEPT, Decider.GRANT, "A grant covers it.")
        return None

    # Step 2: store the request. If it is still open, any process that shares the Pod may answer.

    async def _store_approval(
        self, request: Request, acts: Acts, decision: Decision | None, doubt: str | None
    ) -> Approval:
        approval = Approval(
            id=new_id(),
            created=self._clock.now(),
            thread_id=self._requester.thread_id,
            chat=self._requester.chat,
            request=request,
            rules=() if doubt else self._unless_secret(exact_rules(acts)),
            wider=() if doubt else self._unless_secret(rules_to_offer(acts)),
            decision=decision,
            expires=None if decision else self._deadline(self._options.on_approval),
            origin=None if decision else self._origin,
        )
        approval = self._secrets.mask_all(approval)
        await self._approvals.record_request(approval)
        return approval

    async def _first_outcome(
        self,
        pending: Settleable,
        here: Coroutine[Any, Any, Settleable],
        conclude: Callable[[Settleable], Awaitable[T]],
    ) -> T:
        """Race this process's outcome against one given anywhere else, and conclude the first.

        Cancelling this closes the request. Either way it is concluded, exactly once.
        """
        arbiter = self._approvals.arbiter
        own, elsewhere = asyncio.create_task(here), asyncio.create_task(arbiter.watch(pending))

        async def settle_and_conclude() -> T:
            self.waiting += 1
            await asyncio.wait([own, elsewhere], return_when=asyncio.FIRST_COMPLETED)
            self.waiting -= 1
            own.cancel()
            elsewhere.cancel()
            if elsewhere.done() and not elsewhere.cancelled():
                settled = elsewhere.result()
            elif own.done() and not own.cancelled() and not elsewhere.cancelled():
                settled = await arbiter.settle(own.result())
            else:
                settled = await arbiter.settle(pending.closed(Decider.SESSION, self._clock.now()))
            return await conclude(settled)

        # A task of its own, so that a cancelled caller cannot leave the record half written.
        ending = asyncio.create_task(settle_and_conclude())
        await wait_shielded(ending, elsewhere.cancel)
        return ending.result()

    async def _decide_here(self, approval: Approval, acts: Acts, doubt: str | None) -> Approval:
        """Ask the Secretary, unless only a person may decide, and then a person."""
        callback, boundary = self._options.on_approval, self._options.boundary
        if why := doubt or (boundary and boundary.objection(acts)):
            reason = risk.needs_person_message(why)
            if self._auto:
                self._leave_to_person(approval.id, reason)
            return await self._ask_person(approval, callback, reason)
        if judged := await self._ask_secretary(approval, callback, acts):
            verdict = Verdict.of(judged.verdict)
            return approval.decide(self._decision(verdict, Decider.SECRETARY, judged.reason))
        return await self._ask_person(approval, callback)

    async def _answer_here(self, question: Question) -> Question:
        """Ask the Secretary, and then a person."""
        callback = self._options.on_question
        if judged := await self._ask_secretary(question, callback):
            answer = Answer(content=judged.content, by=Decider.SECRETARY, at=self._clock.now())
            return question.resolve(answer)
        return await self._ask_person(question, callback)

    # Step 3: the Secretary, with auto on.

    async def _ask_secretary(
        self, pending: Approval | Question, callback: Callback | None, acts: Acts | None = None
    ) -> "Judgement | None":
        """Return the Secretary's answer, once its countdown has run with auto still on."""
        mode = self._requester.auto_mode
        if mode is None or not mode.auto:
            return None
        try:
            judged = await self._judgement(mode, pending, acts)
        except Exception as error:
            self._warn("The Secretary could not judge this", error)
            return None
        answers = (f"{name}: {value}" for name, value in (judged.content or {}).items())
        proposal = judged.verdict.value if judged.verdict else ", ".join(answers)
        if not proposal:
            self._leave_to_person(pending.id, judged.reason)
            return None
        # With nobody who could object, a countdown would only be a delay.
        seconds = 0 if self._timeout(callback) == 0 else judged.seconds
        if self._auto:
            self.emit(
                SecretaryProposed(
                    request_id=pending.id, proposal=proposal, reason=judged.reason, seconds=seconds
                )
            )
            if await self._count_down(mode, seconds):
                return judged
        self._leave_to_person(pending.id, "Auto was switched off.")
        return None

    async def _judgement(
        self, mode: AutoMode, pending: Approval | Question, acts: Acts | None
    ) -> "Judgement":
        judge = mode.judge()
        if isinstance(pending, Question):
            return await judge.answer(pending, recent=mode.recent_messages())
        assert acts is not None
        advice = await self._approvals.advice(self._project, self._requester.session_id)
        recent = mode.recent_messages()
        return await judge.judge_request(pending.request, acts, recent=recent, advice=advice)

    async def _count_down(self, mode: AutoMode, seconds: float) -> bool:
        """Wait out the countdown and return True, or False as soon as auto is switched off."""
        off = asyncio.create_task(mode.auto_off.wait())
        over = asyncio.create_task(self._clock.sleep(seconds))
        try:
            await asyncio.wait([off, over], return_when=asyncio.FIRST_COMPLETED)
            return mode.auto and not off.done()
        finally:
            off.cancel()
            over.cancel()

    def _leave_to_person(self, request_id: str, reason: str) -> None:
        self.emit(
            SecretaryProposed(request_id=request_id, proposal="", reason=reason, seconds=None)
        )

    # Step 4: a person.

    async def _ask_person(
        self, pending: Settleable, callback: Callback | None, why_asked: str = ""
    ) -> Settleable:
        """Return the request with the callback's reply, or refused once the time has run out.

        Without a callback this only waits, so that someone can answer from elsewhere. A callback
        raises NobodyToAsk when its person has gone.
        """
        reason, seconds = NOBODY_THERE, self._timeout(callback)
        if seconds and pending.expires:
            # Someone may have come within reach since the deadline was set.
            seconds = min(seconds, (pending.expires - pending.created).total_seconds())
        try:
            async with asyncio.timeout(seconds) as limit:
                with self._announced(pending, callback):
                    if callback is not None:
                        with contextlib.suppress(NobodyToAsk):
                            reply = callback(pending)
                            reply = await reply if inspect.isawaitable(reply) else reply
                            return self._with_reply(pending, reply)
                    if callback is None or seconds:
                        await asyncio.Event().wait()
        except Exception as error:
            if not limit.expired():
                self._warn("The callback failed", error)
                reason = f"The callback failed: {error!r}"
        reason = self._secrets.mask(f"{why_asked} {reason}".strip())
        return pending.closed(Decider.NOBODY, self._clock.now(), reason)

    def _announced(
        self, pending: Approval | Question, callback: Callback | None
    ) -> contextlib.AbstractContextManager[None]:
        """Announce the request during the block. That of a worker is announced by its run."""
        options = self._options
        if not self._announcer or options.boundary or self._timeout(callback) == 0:
            return contextlib.nullcontext()
        return self._announcer(pending, self._project, options.interactive or callback is not None)

    def _with_reply(self, pending: Settleable, reply: object) -> Settleable:
        if isinstance(pending, Approval):
            verdict, reason = (False, reply.reason) if isinstance(reply, Decline) else (reply, "")
            return pending.decide(self._decision(Verdict.of(verdict), Decider.PERSON, reason))
        if not isinstance(reply, Mapping | None):
            raise BadInput("An answer is a mapping of field names to values, or None.")
        return pending.resolve(Answer(content=reply, by=Decider.PERSON, at=self._clock.now()))

    def _timeout(self, callback: Callback | None) -> float | None:
        """Return how many seconds a person has to answer, or None for no limit."""
        if self._options.current_timeout is not None:
            return self._options.current_timeout()
        if self._options.approval_timeout is not None:
            return self._options.approval_timeout
        return None if self._options.interactive or callback is not None else 0

    def _deadline(self, callback: Callback | None) -> datetime | None:
        """Return when a request made now expires.

        With auto on that is unknown, as the person's time starts when the Secretary gives up.
        """
        seconds = self._timeout(callback)
        if seconds is None or self._auto:
            return None
        return self._clock.now() + timedelta(milliseconds=round(min(seconds, 1e9) * 1000))

    # Step 5: record the outcome, and report it.

    async def _conclude_approval(
        self, approval: Approval, acts: Acts, doubt: str | None
    ) -> Decision:
        decision, subject = approval.decision, approval.request.subject
        assert decision is not None
        grant = await self._approvals.record_decision(approval, self._project)
        if decision.verdict.lasts and grant is None:
            note = SessionNote("No rule can cover this request, so it is allowed once.")
            self.emit(note)
        if not decision.allows and decision.by is not Decider.SESSION:
            # No allow rule outranks plan mode.
            planning = self._requester.mode() is Mode.PLAN and decision.by is Decider.RULE
            # Even a rule that is too wide to offer as a grant is better advice than `*`.
            narrowest = approval.rules or self._unless_secret(wider_rules(acts)) or ("*",)
            rules = () if doubt or planning else narrowest
            self.refusals.append(
                Refusal(message=subject, by=decision.by, reason=decision.reason, rules=rules)
            )
        self.emit(
            ApprovalDecided(
                approval_id=approval.id,
                message=subject,
                verdict=decision.verdict,
                by=decision.by,
                reason=decision.reason,
                remote=decision.remote,
                device=decision.device,
            )
        )
        return decision

    async def _conclude_question(self, question: Question) -> Mapping[str, Any] | None:
        answer = question.answer
        assert answer is not None
        if answer.by is Decider.NOBODY:
            refusal = Refusal(message=question.message, by=answer.by, reason=NOBODY_THERE)
            self.refusals.append(refusal)
        self.emit(
            InputAnswered(
                question_id=question.id, content=answer.content, by=answer.by, device=answer.device
            )
        )
        return answer.content

    # Used by several steps.

    @property
    def _auto(self) -> bool:
        return self._requester.auto_mode is not None and self._requester.auto_mode.auto

    @property
    def _project(self) -> str:
        """The folder whose grants hold: for a worker in a worktree, that is the repo."""
        return self._options.project or self._requester.workspace

    @property
    def _origin(self) -> RequestOrigin:
        origin = self._options.origin or RequestOrigin()
        return attrs.evolve(origin, repo=self._project, pid=os.getpid())

    def _unless_secret(self, rules: tuple[str, ...]) -> tuple[str, ...]:
        """Return the rules, or none if one holds a secret: masked, it would be another rule."""
        return rules if self._secrets.mask_all(rules) == rules else ()

    def _decision(self, verdict: Verdict, by: Decider, reason: str) -> Decision:
        return Decision(
            verdict=verdict, by=by, at=self._clock.now(), reason=self._secrets.mask(reason)
        )

    def _warn(self, what: str, error: Exception) -> None:
        self._log.write(what, error=error)
        self.emit(SessionNote(f"{what}: {error}", NoteLevel.WARNING))

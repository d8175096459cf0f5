"""A Session that goes on on a cluster: as a run of one Task, whose goal is the conversation.

The run has a repo id and a scope of its own, so the folder's loop knows nothing of it. A `Handoff`
marks the Session as away from just before the run is sent until its Messages are in the Thread.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial

import attrs

from linx._util.ids import short_id
from linx._util.text import headline, title_of
from linx.domain.approval import Mode
from linx.domain.cluster import HandedRun
from linx.domain.delivery import briefs
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import NoticeKind, Phase, RunEvent
from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.spending import AgentCall
from linx.domain.delivery.tree import TreeError, short_list
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.discovery import Docs
from linx.domain.loop.handover import Destination, Pulled
from linx.domain.loop.plan import Analysis, Plan, PlanSource
from linx.domain.session import Handoff, SessionRecord
from linx.domain.thread import Attachment, Author, Message, Role, active_branch
from linx.domain.turn import TICK
from linx.ports.session import SessionOptions
from linx.presentation.parcel import handoff_sheet
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import describe
from linx.protocols.acp.session import initial_context
from linx.services.cluster.handover import RunHandoffs
from linx.services.cluster.pull import RunPuller, empty_pull_result
from linx.services.delivery.task_store import TaskStore
from linx.services.loop.loop import Loop
from linx.services.loop.planning import run_spec
from linx.services.session.session import Session
from linx.services.session.writer import thread_of

TASK_ID = "session"
_STILL_RED = (NoticeKind.GATE_RED, NoticeKind.TESTS_RED)
_FINISH = "Finish all that I asked for in this conversation."
_OPENING = (
    "You were at work in the conversation below on another machine, and go on with it here. "
    "The project was in {folder} there. It is now this folder, with the files as you left them. "
    "The last turn may have been cut off. The user's last message says what is left to do."
)


@attrs.frozen(kw_only=True)
class SessionHandoffs:
    """Sends Sessions to clusters, and brings them back."""

    _loop: Loop
    _run_handoffs: RunHandoffs
    _puller: RunPuller
    _notice: Callable[[str], None]
    translator: Translator

    # Leaving.

    async def hand_off(
        self, session: Session, options: SessionOptions, cluster: str, text: str
    ) -> str:
        """Do what `/handoff` does, with nobody to ask. Return the run's id."""
        if session.record.symphony:
            raise BadInput("Workers may report to this Thread. Switch Symphony off first.")
        handoff = await self.prepare(session, options, cluster, text)
        # Before the turn is stopped, so that files which cannot leave cost nothing.
        await self.sheet(session, handoff)
        try:
            await self.send(session, handoff)
        finally:
            # Also after a failure that leaves it open whether a worker gets the run.
            if handed := await self._run_of(handoff):
                await session.close()
        assert handed is not None
        return handed.id

    async def prepare(
        self,
        session: Session,
        options: SessionOptions,
        cluster: str,
        text: str,
        files: Sequence[Attachment] = (),
    ) -> Handoff:
        """Return the Handoff for a Session, or raise why it cannot go. Nothing is sent."""
        record, services = session.record, self._loop.services
        if not options.agent.tools:
            raise BadInput("A chat has no tools, so /handoff is for `linx` and `linx --backend`.")
        if session.mode is Mode.PLAN:
            raise BadInput(self.translator("away.plan_mode"))
        if not (text or session.messages or session.busy):
            raise BadInput(self.translator("away.no_goal", cluster=cluster))
        await self._run_handoffs.check(record.workspace, Destination(cluster=cluster))
        earlier = await services.store.recent(HandedRun, session_id=record.id)
        return Handoff(
            id=record.id,
            created=services.clock.now(),
            cluster=cluster,
            scope=f"session-{short_id()}-",
            text=services.secrets.mask(text) or _FINISH,
            attachments=services.secrets.mask_all(tuple(files)),
            allow=options.allow,
            deny=options.deny,
            earlier_runs=tuple(run.id for run in earlier),
        )

    async def sheet(self, session: Session, handoff: Handoff) -> str:
        """Return what would leave this machine now, or raise why it would not."""
        plan = self._plan(session, handoff)
        parcel = await self._run_handoffs.pack(plan, _destination(handoff))
        return handoff_sheet(plan, parcel, self.translator)

    async def send(self, session: Session, handoff: Handoff) -> str:
        """Hand an idle Session over, and return what to tell the person.

        If that fails, `is_away` says whether a worker may get the run all the same.
        """
        store = self._loop.services.store
        await session.restart()
        # Also what stores a Session in which nothing was said yet.
        await session.post(self.translator("away.leaves", cluster=handoff.cluster))
        await store.put(handoff)
        try:
            plan, to = self._plan(session, handoff), _destination(handoff)
            await self._run_handoffs.hand_over(
                plan, to, repo_id=handoff.scope, session_id=session.id
            )
        except BaseException:
            if not await self.is_away(handoff):
                await store.delete(handoff)
                await session.post(self.translator("away.never_left"))
            raise
        return self.translator("away.sent", cluster=handoff.cluster, folder=plan.repo)

    async def is_away(self, handoff: Handoff) -> bool:
        return await self._run_of(handoff) is not None

    def _plan(self, session: Session, handoff: Handoff) -> Plan:
        record, root = session.record, self._loop.repos.resolve(session.record.workspace)
        options = RunOptions(
            model=record.model,
            allow=handoff.allow,
            deny=handoff.deny,
            language=self.translator.language.value,
            # No worker may give a confined Session more than it had.
            sandbox=session.sandboxed or None,
        )
        files = self._loop.files(root)
        spec = run_spec(root, handoff.scope, files, record.backend, options, docs=())
        said = [*session.messages, _prompt(record, handoff)]
        task = Task(
            id=TASK_ID,
            created=handoff.created,
            title=record.title or title_of(handoff.text),
            goal=initial_context(record, said, _OPENING.format(folder=root)),
            criteria=(f"The user's last message is carried out in full: {handoff.text}",),
        )
        return Plan(
            repo=root,
            doc_paths=(),
            docs=Docs(files=(), skipped=(), digest=""),
            request="",
            engine=record.backend,
            model=record.model,
            credential="",
            source=PlanSource.SAVED,
            analysis=Analysis(project=task.title),
            backlog=Backlog([task]),
            constraints=spec.background.constraints,
            # With no docs, a closing analysis would have nothing to hold the work against.
            policy=attrs.evolve(spec.policy, max_passes=0),
            options=options,
            worktree=spec.worktree,
            gate=spec.gate,
            scope=handoff.scope,
        )

    # Coming back.

    async def bring_back(self, record: SessionRecord, handoff: Handoff) -> None:
        """Merge the run's changes into the folder, and add its Messages to the Thread, once.

        Raise BadInput if the run is still going. The caller keeps other processes off the Session.
        """
        store, translator = self._loop.services.store, self.translator
        if (handed := await self._run_of(handoff)) is None:
            await self._append(record, handoff, [], translator("away.never_left"))
            return
        pulled = await self._pull(handed)
        if not pulled.back:
            raise BadInput(translator("away.away", cluster=handed.cluster, folder=handed.project))
        deliveries = await store.recent(Delivery, scope=handoff.scope)
        delivery = max(deliveries, key=lambda each: each.created, default=None)
        changes = await self._changes(handed, delivery, pulled) if delivery else None
        evidence = await self._evidence_summary(handed, delivery)
        closing = f"{evidence} {changes or translator('away.unchanged')}"
        if pulled.unchecked:
            closing += f" {translator('away.unproven', names=_quoted(pulled.unchecked))}"
        elif pulled.failure:
            cause = headline(pulled.failure)
            closing += f" {translator('away.fails', cause=cause.rstrip('.:'))}"
        calls = sorted(await store.recent(AgentCall, scope=handoff.scope), key=lambda c: c.created)
        turns = [
            active_branch(await store.list(Message, thread_id=call.id))
            for call in calls
            if call.phase == Phase.TASK
        ]
        record = attrs.evolve(record, usage=sum((call.usage for call in calls), record.usage))
        said = list(_as_conversation(_prompt(record, handoff), turns, delivery))
        await self._append(record, handoff, said, closing)
        # What is left goes on in the Thread, and not in a run.
        tasks, now = (
            TaskStore(store, handed.workspace, handoff.scope),
            self._loop.services.clock.now(),
        )
        issues = await store.recent(Issue, scope=handoff.scope)
        await tasks.close_issues((issue for issue in issues if issue.unfinished), now)
        await tasks.cancel((each for each in deliveries if each.open), now)

    async def _run_of(self, handoff: Handoff) -> HandedRun | None:
        runs = await self._loop.services.store.recent(HandedRun, session_id=handoff.id)
        return next((run for run in runs if run.id not in handoff.earlier_runs), None)

    async def _pull(self, handed: HandedRun) -> Pulled:
        if handed.back and not handed.landing:
            # `linx loop pull` has done it.
            return empty_pull_result(handed)
        try:
            return await self._puller.pull(handed, on_event=self._on_event)
        except LinxError as error:
            facts = {"cluster": handed.cluster, "folder": handed.project, "cause": error}
            raise LinxError(self.translator("away.stuck", **facts)) from error

    def _on_event(self, event: RunEvent) -> None:
        if line := describe(event, self.translator):
            self._notice(line)

    async def _evidence_summary(self, handed: HandedRun, delivery: Delivery | None) -> str:
        """Say how far the work can be trusted. A gate that was red before it need not be green."""
        view, say = (
            self._loop.repos.view_of(handed),
            partial(self.translator, cluster=handed.cluster),
        )
        result = view.result
        if delivery is None or not delivery.accepted:
            fault = delivery.reopened_for or delivery.error if delivery else ""
            cause = headline(view.error or (result and result.error) or fault)
            return say("away.unfinished", cause=cause.rstrip(".。") or say("away.stopped"))
        issue = await self._loop.services.store.get(Issue, delivery.issue_id or "")
        if not (issue and issue.gate.commands):
            return say("away.reviewed")
        if result and any(item.kind in _STILL_RED for item in result.attention):
            return say("away.gate_red")
        return say("away.accepted" if result and result.ok else "away.gate_open")

    async def _changes(self, handed: HandedRun, delivery: Delivery, pulled: Pulled) -> str | None:
        """Say what the work changed. If it was not accepted, first put it in the folder.

        The conversation goes on from where the agent left off, so its files have to as well.
        """
        repository = await self._loop.services.trees.repository(handed.workspace)
        if repository is None:
            raise TreeError(f"{handed.project} is no longer under git. Put its .git back.")
        shelf = (await repository.checkpoints()).get(delivery.shelf or "")
        base, work = delivery.base, shelf or delivery.result
        if not (base and work and (changed := tuple(await repository.changed_paths(base, work)))):
            return None
        if not delivery.accepted:
            merge = await repository.merge(base=base, result=work, onto=await repository.snapshot())
            if merge.conflicts:
                ref = await repository.keep(f"pull/{handed.id}/theirs", work)
                return self.translator("away.clash", names=_quoted(merge.conflicts), ref=ref)
            handed = await self._loop.services.store.get(HandedRun, handed.id) or handed
            await self._puller.land(handed, base, work, pulled, merge=False)
        return self.translator("away.changed", names=_quoted(changed), folder=handed.project)

    async def _append(
        self, record: SessionRecord, handoff: Handoff, said: Sequence[Message], closing: str
    ) -> None:
        """Append these Messages and the Secretary's closing one, and mark the Session as back."""
        store, now = self._loop.services.store, self._loop.services.clock.now()
        last = Message(
            id="",
            created=now,
            thread_id="",
            role=Role.ASSISTANT,
            author=Author.SECRETARY,
            text=closing,
        )
        history = active_branch(await store.list(Message, thread_id=record.thread_id))
        added = list(_reparented(history, record, [*said, last], now))
        record = attrs.evolve(
            record,
            title=record.title or title_of(added[0].text),
            modified=max(now, record.modified + TICK),
            # The agent's own session here lacks all this, so it gets a new one and is told it.
            agent_session_id=None,
            context=None,
        )
        async with store.transaction():
            await store.put(thread_of(record), record, *added)
            await store.delete(handoff)
        self._notice(closing)


def _destination(handoff: Handoff) -> Destination:
    return Destination(cluster=handoff.cluster, jobs=1)


def _quoted(paths: Sequence[str]) -> str:
    """Name some paths in a Message, whose Markdown would make `__init__.py` bold."""
    return short_list(tuple(f"`{path}`" for path in paths), 20)


def _prompt(record: SessionRecord, handoff: Handoff) -> Message:
    """Return what the person said as they handed the Session off."""
    return Message(
        id="",
        created=handoff.created,
        thread_id=record.thread_id,
        role=Role.USER,
        author=Author.USER,
        text=handoff.text,
        attachments=handoff.attachments,
    )


def _as_conversation(
    prompt: Message, turns: Sequence[Sequence[Message]], delivery: Delivery | None
) -> Iterator[Message]:
    """Yield the workers' Messages, without the briefs, each of which repeats the whole Thread."""
    faults = {each.session_id: each.detail for each in delivery.attempts} if delivery else {}
    yield prompt
    earlier: Message | None = None
    for brief, *rest in filter(None, turns):
        if earlier:
            fault = headline(faults.get(earlier.thread_id, ""))
            text = f"That was not accepted. {fault}" if fault else briefs.INTERRUPTED
            yield attrs.evolve(brief, author=Author.SECRETARY, text=text)
        for message in rest:
            # A further prompt in a run is linx's own.
            yield attrs.evolve(message, author=Author.SECRETARY) if message.opens_turn else message
        earlier = brief


def _reparented(
    history: Sequence[Message], record: SessionRecord, messages: Sequence[Message], now: datetime
) -> Iterator[Message]:
    """Yield the Messages as the next ones of a Thread."""
    leaf = history[-1] if history else None
    for number, message in enumerate(messages, len(history) + 1):
        # A branch is ordered by time, and a worker's clock may be ahead of this one or behind.
        created = min(message.created, now)
        created = max(created, leaf.created + TICK) if leaf else created
        # A provider's own data holds only after the very request that it answered.
        native = message.native and attrs.evolve(
            message.native, parts=(), guide=None, turn_summary="", steps_kept=0
        )
        leaf = attrs.evolve(
            message,
            id=f"{record.id}-m{number:04d}-{short_id(6)}",
            created=created,
            modified=created,
            thread_id=record.thread_id,
            chat=record.chat,
            parent_id=leaf.id if leaf else None,
            native=native,
        )
        yield leaf

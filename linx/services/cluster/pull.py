"""Pulling a run from its cluster: its accepted work, its commits and its evidence.

The work is merged with what the user has done meanwhile, and no edit of theirs is overwritten.
Each step is noted in the HandedRun as it is done, so a pull that is cut off can be repeated.
"""

import asyncio
import contextlib
from collections.abc import Callable

import attrs

from linx._util.ids import new_id
from linx.domain.cluster import (
    AttemptReport,
    ChainEntry,
    ChainState,
    ClusterUnavailable,
    CommandKind,
    HandedRun,
    JobCommand,
    JobOutput,
    JobState,
    RefMoved,
    attempt_ref,
    log_ref,
)
from linx.domain.delivery.attention import AttentionKind, Night, NightNote
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import RunEnded, RunEvent
from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.delivery.result import AttentionItem, Ending, RunResult
from linx.domain.delivery.tree import Snapshot, TreeError, short_list
from linx.domain.errors import BadInput, LinxError, NotFound
from linx.domain.loop.handover import Pulled
from linx.domain.record import Record
from linx.domain.rules.risk import is_secrets_file
from linx.ports.git_clone import GitClone
from linx.ports.loop_files import RunInProgress
from linx.ports.tree import Branch, Repository
from linx.presentation.commit_message import task_trailer
from linx.protocols.cluster import RUN_RECORDS, decode
from linx.services.cluster.handover import RunHandoffs
from linx.services.cluster.link import ENTRY, REPORT, ClusterLink, write_commit
from linx.services.cluster.recheck import Recheck, RecheckResult
from linx.services.loop.loop import Loop
from linx.services.loop.repos import Folder
from linx.services.loop.views import StatusWriter, with_statuses

# How long a worker has to end a run in order, before it is taken from that worker.
STOP_TIME_LIMIT = 30


@attrs.frozen(kw_only=True)
class RunPuller:
    """Brings the runs that were handed to clusters back into their folders."""

    _loop: Loop
    _link: Callable[[str], ClusterLink]
    _run_handoffs: RunHandoffs
    _clone: Callable[[str], GitClone]

    async def find(self, repo: Folder, run_id: str | None = None) -> HandedRun:
        """Return the repo's run that is away: the loop's, or else the latest of a Session."""
        store, root = self._loop.services.store, self._loop.repos.resolve(repo)
        away = await self._loop.repos.cluster_runs(root)
        if wanted := [each for each in away if run_id in (None, each.id)]:
            return max(wanted, key=lambda each: (each.session_id is None, each.created))
        if away:
            ids = ", ".join(each.id for each in away)
            raise NotFound(f"The run {run_id} is not away from {root}. These are: {ids}.")
        is_folder = self._loop.setup.folders.is_folder
        everywhere = await store.recent(HandedRun, status="away")
        gone = tuple(each.project for each in everywhere if not is_folder(each.project))
        hint = f" If this folder was {short_list(gone)}, move it back there first." if gone else ""
        raise NotFound(f"No run of {root} is on a cluster, so there is nothing to pull.{hint}")

    async def pull(
        self,
        handed: HandedRun,
        *,
        take: bool = False,
        merge: bool = False,
        abandon: bool = False,
        on_event: Callable[[RunEvent], None] = lambda event: None,
    ) -> Pulled:
        """Bring here what the run has accepted so far. Once it has ended, it is then back.

        Work that conflicts with the user's, or fails a check together with it, raises TreeError
        with nothing written, unless `merge` asks for it all the same. `take` first ends the run.
        `abandon` does not reach the cluster: it brings what was fetched, and gives the rest up.
        `on_event` is told of the checks that run here.
        """
        store, lock = self._loop.services.store, self._loop.services.runs.store.lock
        # To a run of the loop in this folder, a Session's work is like any edit of the user's.
        with contextlib.nullcontext() if handed.session_id else lock(handed.workspace):
            handed = await store.get(HandedRun, handed.id) or handed
            pulled = empty_pull_result(handed)
            if handed.back or abandon:
                chain_state = await self._as_last_fetched(handed)
            elif (chain_state := await self._fetch(handed, take=take)) is None:
                return pulled
            if chain_state:
                pulled = attrs.evolve(
                    pulled, result=chain_state.last.result, error=chain_state.last.error
                )
            if handed.back:
                return pulled
            if chain_state:
                handed, pulled = await self._apply_changes(
                    handed, chain_state, pulled, merge, on_event
                )
                await self._note_the_merge(handed, chain_state)
                if not (chain_state.ended or abandon):
                    return attrs.evolve(pulled, back=False)
                await self._store_the_end(handed, chain_state)
            if abandon:
                await self._loop.repos.remote_runs().abandon(handed)
            await store.put(attrs.evolve(handed, back=True))
            return pulled

    async def _fetch(self, handed: HandedRun, *, take: bool) -> ChainState | None:
        """Return the run as it stands, with its evidence stored here, or None if it never began."""
        link = self._link(handed.cluster)
        try:
            chain_state = await link.fetch_state(handed.project, handed.id)
            # The work is on the remote, so a server that is down must not keep it from coming.
            with contextlib.suppress(ClusterUnavailable):
                if (
                    chain_state.last is chain_state.first
                    and await self._run_handoffs.forget_if_never_begun(handed)
                ):
                    return None
            if take and not chain_state.ended:
                chain_state = await self._force_stop(link, handed)
            await self._loop.repos.remote_runs().catch_up(handed)
        except (ClusterUnavailable, NotFound) as error:
            raise type(error)(
                f"{error}\nIf the run is lost for good, `linx loop pull --abandon` gives it up."
            ) from error
        return chain_state

    async def _as_last_fetched(self, handed: HandedRun) -> ChainState | None:
        """Return the run as this repository has it, without reaching the cluster."""
        try:
            remote = self._link(handed.cluster).remote(handed.project)
            texts = await remote.read(log_ref(handed.id), ENTRY)
            return ChainState.of((commit, decode(text, ChainEntry)) for commit, text in texts)
        except LinxError:
            # The cluster has gone from config.toml, or the ref is missing or cannot be read.
            return None

    # Ending it there.

    async def _force_stop(self, link: ClusterLink, handed: HandedRun) -> ChainState:
        """End the run: in order if a worker answers, and else by writing its last entry."""
        with contextlib.suppress(ClusterUnavailable, NotFound, TimeoutError):
            await link.send(handed.id, JobCommand(id=new_id(), kind=CommandKind.STOP))
            if (await link.jobs.status(handed.id)).state is JobState.RUNNING:
                await asyncio.wait_for(link.jobs.ended(handed.id), STOP_TIME_LIMIT)
        while not (chain_state := await link.fetch_state(handed.project, handed.id)).ended:
            with contextlib.suppress(RefMoved):
                await self._write_last_entry(link, handed, chain_state)
                # If this fails, the next lead finds the run ended and the attempts by their refs.
                with contextlib.suppress(ClusterUnavailable, NotFound):
                    attempts = [each.job_id for each in chain_state.dispatched.values()]
                    for id in (*attempts, handed.id):
                        await link.jobs.cancel(id)
                    await link.remote(handed.project).delete(list(map(attempt_ref, attempts)))
        return chain_state

    async def _write_last_entry(
        self, link: ClusterLink, handed: HandedRun, chain_state: ChainState
    ) -> None:
        """End the run's chain, after which no worker can add to it. Keep the attempts' work."""
        remote, now, last = (
            link.remote(handed.project),
            self._loop.services.clock.now(),
            chain_state.last,
        )
        deliveries, cut_off = {each.id: each for each in chain_state.records(Delivery)}, []
        refs = {id: attempt_ref(dispatch.job_id) for id, dispatch in chain_state.dispatched.items()}
        for id, ref in refs.items():
            texts = await remote.read(tip, REPORT) if (tip := await remote.fetch(ref)) else ()
            results = (decode(text, AttemptReport).result for _, text in reversed(texts))
            if (work := next(filter(None, results), None)) and id in deliveries:
                cut = attrs.evolve(deliveries[id], base=work.base, result=work.files)
                cut_off.append(attrs.evolve(cut, folder="", unjudged=None, modified=now))
        before = {r.id for r in chain_state.first.records if isinstance(r, Delivery) and r.accepted}
        accepted = [d for d in deliveries.values() if d.accepted and d.id not in before]
        summary = Backlog(chain_state.records(Task) or chain_state.handover.plan.backlog).summary
        result = RunResult(
            ending=Ending.STOPPED,
            issue_id=next((issue.id for issue in reversed(chain_state.records(Issue))), None),
            summary=attrs.evolve(
                summary, pending=summary.pending + summary.in_progress, in_progress=0
            ),
            accepted=tuple(each.task_id for each in accepted),
            strengths={each.task_id: each.strength for each in accepted},
            usage=last.usage,
            seconds=last.seconds,
        )
        entry = ChainEntry(
            files=last.files,
            tip=last.tip,
            records=tuple(cut_off),
            dispatched=dict.fromkeys(refs),
            usage=last.usage,
            seconds=last.seconds,
            result=result,
        )
        output = JobOutput(events=(RunEnded(result=result, at=now),))
        secrets = self._loop.services.secrets
        commit = await write_commit(
            remote, secrets, entry, output, parent=chain_state.commit, has_tip=True
        )
        await remote.push(log_ref(handed.id), commit)

    # Its work.

    async def _apply_changes(
        self,
        handed: HandedRun,
        chain_state: ChainState,
        pulled: Pulled,
        merge: bool,
        on_event: Callable[[RunEvent], None],
    ) -> tuple[HandedRun, Pulled]:
        repository = await self._repository(handed)
        # All of them, as the mirror goes on without any while the folder is away.
        await self._link(handed.cluster).remote(handed.project).restore(chain_state.checkpoints)
        if not (branch := repository.as_branch):
            await _require_branch(repository, chain_state)
            await repository.recover()
        checked = None
        if chain_state.last.files != handed.pulled_files:
            # What is not proven is stored in one step with the work, so that a kill cannot hide it.
            handed, checked = await self._check_merged(handed, chain_state, repository, on_event)
            if handed.failure and not merge:
                theirs = await repository.keep(f"pull/{handed.id}/theirs", chain_state.last.files)
                raise TreeError(
                    f"Nothing was written. Merged with your changes, {handed.failure}\n"
                    "Change yours and pull again, or add --merge to get the work as it is. "
                    f"The run's files are in {theirs}."
                )
        if branch:
            handed, pulled = await self._onto_branch(handed, chain_state, branch, pulled)
        else:
            handed, pulled = await self._into_folder(handed, chain_state, pulled, merge)
            handed, pulled = await self._commit(handed, chain_state, repository, pulled)
        if checked and not handed.failure:
            # The user may have gone on editing while the checks ran.
            unchecked = await _differences(repository, checked, await repository.snapshot())
            await self._loop.services.store.put(handed := attrs.evolve(handed, unchecked=unchecked))
        return handed, attrs.evolve(pulled, unchecked=handed.unchecked, failure=handed.failure)

    async def _check_merged(
        self,
        handed: HandedRun,
        chain_state: ChainState,
        repository: Repository,
        on_event: Callable[[RunEvent], None],
    ) -> tuple[HandedRun, Snapshot]:
        """Rerun the checks on the run's files merged with the user's edits.

        Return `handed` with any failure or unchecked paths, and the merged files if they passed, or
        else the run's own.
        """
        services, files, now = (
            self._loop.services,
            chain_state.last.files,
            await repository.snapshot(),
        )
        merged = await repository.merge(base=handed.pulled_files, result=files, onto=now)
        edits, found = await _differences(repository, files, merged.snapshot), RecheckResult()
        if edits and not merged.conflicts:
            changed = await repository.changed_paths(files, merged.snapshot)
            secrets = list(filter(is_secrets_file, changed))
            latest = {
                d.task_id: d for d in sorted(chain_state.records(Delivery), key=lambda d: d.created)
            }
            done = [delivery for delivery in latest.values() if delivery.accepted]
            confirmed = [check for each in done for check in handed.checks.get(each.task_id, ())]
            recheck = Recheck(
                services=services,
                spec=handed.spec,
                commands=confirmed,
                added=[check for each in done for check in each.checks if check not in confirmed],
                on_event=on_event,
                # The run never had the secrets files, and their lack must not count against it.
                theirs=await repository.overlay(files, merged.snapshot, secrets),
                yours=now,
                merged=merged.snapshot,
            )
            lock = services.runs.store.lock
            # A Session can come back while a run here has the folder's worktrees.
            with (
                contextlib.suppress(RunInProgress),
                lock(handed.workspace) if handed.session_id else contextlib.nullcontext(),
            ):
                found = await recheck.run()
        unchecked = () if found.holds or found.failure else edits
        handed = attrs.evolve(handed, unchecked=unchecked, failure=found.failure)
        return handed, merged.snapshot if found.holds else files

    async def _note_the_merge(self, handed: HandedRun, chain_state: ChainState) -> None:
        """Keep what is not proven on the night's list, for `status` and the report."""
        store, now = self._loop.services.store, self._loop.services.clock.now()
        if (night := _night_of(chain_state)) is None:
            return
        item = AttentionItem(AttentionKind.MERGE_UNPROVEN, None, short_list(handed.unchecked, 20))
        if handed.failure:
            item = AttentionItem(AttentionKind.MERGE_FAILS, None, handed.failure.partition("\n")[0])
        note = NightNote(id=f"{night.id}/pull", created=now, item=item)
        await (store.put if handed.failure or handed.unchecked else store.delete)(note)

    async def _repository(self, handed: HandedRun) -> Repository:
        if repository := await self._loop.services.trees.repository(handed.workspace):
            return repository
        raise TreeError(f"{handed.project} is no longer under git. Put its .git back.")

    async def _into_folder(
        self, handed: HandedRun, chain_state: ChainState, pulled: Pulled, merge: bool
    ) -> tuple[HandedRun, Pulled]:
        if handed.landing:
            handed, pulled = await self.land(handed, *handed.landing, pulled, merge=merge)
        if (files := chain_state.last.files) == handed.pulled_files:
            return handed, pulled
        noted = attrs.evolve(handed, pulled_files=files)
        return await self.land(noted, handed.pulled_files, files, pulled, merge=merge)

    async def land(
        self, handed: HandedRun, base: Snapshot, result: Snapshot, pulled: Pulled, *, merge: bool
    ) -> tuple[HandedRun, Pulled]:
        """Merge a change into the user's folder. `handed` is stored once that is sure to fit."""
        store, repository = self._loop.services.store, await self._repository(handed)
        now = await repository.snapshot()
        merged = await repository.merge(base=base, result=result, onto=now)
        if merged.conflicts and not merge:
            theirs = await repository.keep(f"pull/{handed.id}/theirs", result)
            raise TreeError(
                f"Nothing was written, as the run's work conflicts with your changes to "
                f"{short_list(merged.conflicts, 20)}. Take yours back and pull again, or add "
                f"--merge to get both sides in those files. The run's files are in {theirs}."
            )
        yours = await repository.keep(f"pull/{handed.id}/yours-{now[:6]}", now)
        await repository.keep(f"pull/{handed.id}/merged", merged.snapshot)
        # A half-written folder is merged again from here, which the files that are done agree with.
        await store.put(attrs.evolve(handed, landing=(now, merged.snapshot)))
        await repository.land(now, merged.snapshot)
        await store.put(handed := attrs.evolve(handed, landing=None))
        pulled = pulled.adding(tuple(await repository.changed_paths(now, merged.snapshot)))
        if merged.conflicts:
            conflicts = tuple(dict.fromkeys(pulled.conflicts + merged.conflicts))
            pulled = attrs.evolve(pulled, conflicts=conflicts, checkpoint=yours)
        return handed, pulled

    async def _commit(
        self, handed: HandedRun, chain_state: ChainState, repository: Repository, pulled: Pulled
    ) -> tuple[HandedRun, Pulled]:
        """Make each of the run's commits again, as the user's own and on top of theirs."""
        if (tip := chain_state.last.tip) == handed.pulled_tip:
            return handed, pulled
        for commit, message in await repository.contents.commits(tip, after=handed.pulled_tip):
            try:
                if await repository.commit(handed.pulled_tip, commit, message):
                    pulled = attrs.evolve(pulled, commits=pulled.commits + 1)
            except TreeError as error:
                cause = f"{message.splitlines()[0]}: {error}"
                pulled = attrs.evolve(pulled, not_committed=(*pulled.not_committed, cause))
            await self._loop.services.store.put(handed := attrs.evolve(handed, pulled_tip=commit))
        return handed, pulled

    async def _onto_branch(
        self, handed: HandedRun, chain_state: ChainState, branch: Branch, pulled: Pulled
    ) -> tuple[HandedRun, Pulled]:
        """Move the run's branch forward, or merge with the commits that it has got here."""
        clone, name, theirs = self._clone(handed.project), branch.name, chain_state.last.tip
        ours = await clone.tip(name)
        if not (ours and await clone.contains(ours, theirs)):
            new = theirs
            if ours and not await clone.contains(theirs, ours):
                message = f"Merge the work from {handed.cluster} into {name}"
                both = await clone.combine(ours, theirs, message)
                if both.conflicts:
                    raise TreeError(
                        f"The run's work conflicts with your commits on {name}, in "
                        f"{short_list(both.conflicts, 20)}. Run `git merge {theirs[:12]}` on that "
                        "branch, settle the conflicts, and pull again."
                    )
                new = both.commit
            await clone.move(name, new, old=ours)
            changed = await branch.changed_paths(ours or handed.pulled_tip, new)
            commits = await clone.commits(theirs, beyond=ours or handed.pulled_tip)
            pulled = attrs.evolve(pulled.adding(tuple(changed)), commits=len(commits))
        if (result := chain_state.last.result) and result.ok and result.pull_request:
            await clone.note_shared(name, theirs)
        await branch.sync_to_tip()
        handed = attrs.evolve(handed, pulled_files=chain_state.last.files, pulled_tip=theirs)
        await self._loop.services.store.put(handed)
        return handed, pulled

    # Its end.

    async def _store_the_end(self, handed: HandedRun, chain_state: ChainState) -> None:
        """Leave the records and `.helloloop/` as the end of a run here would."""
        store, repository = self._loop.services.store, await self._repository(handed)
        # A run that is given up may have been fetched further than its mirror has it.
        records = handed.sanitized_records(
            r for r in chain_state.records(Record) if isinstance(r, RUN_RECORDS)
        )
        await store.put(*records)
        if (night := _night_of(chain_state)) and (result := chain_state.last.result):
            # Its last lead has timed only its own part.
            known = (
                r for r in chain_state.first.records if isinstance(r, Night) and r.id == night.id
            )
            before = next((each.seconds for each in known), 0)
            await store.put(night.with_run_seconds(before, result.seconds))
        if chain_state.last.tip != chain_state.first.tip and not repository.as_branch:
            earlier = {
                each.commit for each in chain_state.first.records if isinstance(each, Delivery)
            }
            for each in records:
                if isinstance(each, Delivery) and each.commit and each.commit not in earlier:
                    own = await repository.find_commit_with(task_trailer(each))
                    await store.put(attrs.evolve(each, commit=own))
        if not handed.session_id:
            await self._write_views(handed, chain_state)

    async def _write_views(self, handed: HandedRun, chain_state: ChainState) -> None:
        files, clock = self._loop.files(handed.workspace), self._loop.services.clock
        store = await self._loop.repos.task_store(handed.workspace)
        issue, stored = await store.latest_issue(), await store.tasks()
        known = Backlog(stored[id] for id in (issue.task_ids if issue else ()) if id in stored)
        planned = chain_state.handover.plan.backlog

        def up_to_date(written: Backlog) -> Backlog:
            # A planned Task that the file lacks was taken out by the user, and that edit stands.
            new = (t for t in known if t.id not in written and not (written and t.id in planned))
            return with_statuses(written.put(*new), known)

        files.init()
        # As in a run here, a file that someone has damaged is left for them to repair.
        with contextlib.suppress(BadInput):
            files.write_tasks(up_to_date)
            for task in known:
                if task.last_failure:
                    files.mark(task)
        result = chain_state.last.result or RunResult(
            ending=Ending.STOPPED, summary=known.summary, error=chain_state.last.error
        )
        status = StatusWriter(files, chain_state.handover.plan.engine, clock, known.summary)
        status.on_event(RunEnded(result=result))


def empty_pull_result(handed: HandedRun) -> Pulled:
    """Return the result of a pull with no new work. Earlier failures to verify are kept."""
    pulled = Pulled(run_id=handed.id, cluster=handed.cluster, back=True)
    return attrs.evolve(pulled, unchecked=handed.unchecked, failure=handed.failure)


def _night_of(chain_state: ChainState) -> Night | None:
    """Return the Night that the run belongs to, once it has begun."""
    begun = (
        night for night in chain_state.records(Night) if night not in chain_state.first.records
    )
    return max(begun, key=lambda night: night.modified, default=None)


async def _differences(repository: Repository, checked: Snapshot, now: Snapshot) -> tuple[str, ...]:
    """Return the files that are not as the checks saw them, but for the secrets files."""
    paths = await repository.changed_paths(checked, now)
    return tuple(path for path in paths if not is_secrets_file(path))


async def _require_branch(repository: Repository, chain_state: ChainState) -> None:
    began, now = chain_state.handover.head.branch, (await repository.head()).branch
    if began and now != began:
        raise TreeError(
            f"The run's work is for the branch {began}, and you are on {now or 'none'}. "
            f"Run `git switch {began}`, and pull again."
        )

"""Handing a run to a cluster: what leaves this machine, what never does, and the hand-over itself.

The run is pushed, then noted here as away, and only then offered to the workers. So wherever that
is cut off, either no worker will ever have the run or this machine knows that one may.
"""

import contextlib
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePath

import attrs

from linx._util.ids import short_id
from linx._util.timestamps import file_stamp
from linx.domain.cluster import (
    ChainEntry,
    ClusterUnavailable,
    HandedRun,
    Handover,
    WorkerInfo,
    log_ref,
    with_budget_left,
)
from linx.domain.delivery.attention import Night
from linx.domain.delivery.issue import Delivery, DeliveryState, Issue, Task
from linx.domain.delivery.policy import MAX_JOBS, RunOptions
from linx.domain.delivery.result import Ending, NoRun
from linx.domain.delivery.run_view import RunView
from linx.domain.delivery.spending import AgentCall
from linx.domain.delivery.steering import holds_folder
from linx.domain.delivery.tree import DOCS_COPY, Head, Snapshot, short_list
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput, LinxError, NotFound
from linx.domain.loop.discovery import Docs
from linx.domain.loop.handover import Destination, Parcel, RunTerms
from linx.domain.loop.plan import Plan, PlanSource
from linx.domain.record import Record
from linx.domain.rules.risk import is_secrets_file
from linx.ports.folders import Folders
from linx.ports.tree import Repository
from linx.protocols.cluster import encode
from linx.services.cluster.link import ClusterLink
from linx.services.delivery.attention import AttentionReader
from linx.services.delivery.task_store import TaskStore
from linx.services.loop.loop import Loop
from linx.services.loop.repos import Folder
from linx.services.loop.scopes import LoopScopes
from linx.services.loop.set_aside import ActivityLog, RunShelver

_PASSWORD_IN_URL = re.compile(r"(?<=://)([^/@:]*):[^/@]*@|(?<=https://)[^/@]*@")


@attrs.frozen(kw_only=True)
class _Packed:
    """A Parcel with the snapshot, the HEAD and the docs' texts to send."""

    parcel: Parcel
    files: Snapshot
    head: Head
    docs: dict[str, str]


@attrs.define(kw_only=True)
class RunHandoffs:
    """Hands the loop's plans and runs to clusters."""

    _loop: Loop
    _link: Callable[[str], ClusterLink]
    _user_files: Folders
    # Loads the user's keys, so that a file that holds one is found.
    _learn_secrets: Callable[[], Awaitable[object]]
    # By commit, what `RepoContents.search` found in its history.
    _histories: dict[str, tuple[set[str], set[str]]] = attrs.field(factory=dict, init=False)

    async def check(self, repo: Folder, to: Destination) -> None:
        """Raise if the repo cannot go to that cluster now. Ask this before paying for a plan."""
        link, root = self._link(to.cluster), self._loop.repos.resolve(repo)
        await self._repository(root)
        await link.jobs.workers()
        await link.remote(root).refs(log_ref("none"))

    async def pack(self, plan: Plan, to: Destination) -> Parcel:
        """Return what `hand_over` would send now, or raise why it would not. Nothing is sent."""
        return (await self._pack_plan(plan, to)).parcel

    async def hand_over(
        self,
        plan: Plan,
        to: Destination,
        *,
        repo_id: str | None = None,
        session_id: str | None = None,
        notice: Callable[[str], None] = lambda line: None,
    ) -> HandedRun:
        """Confirm a plan, and have the cluster run it. Return once that needs this machine no more.

        A Session's plan has a `repo_id` of its own, and leaves the repo's loop alone. `notice` is
        told of half-done work that leaves the folder.
        """
        loop = self._loop
        if session_id:
            packed = await self._pack_plan(plan, to)
            return await self._send(plan, to, packed, repo_id or plan.scope, (), session_id)
        with loop.services.runs.store.lock(plan.repo):
            await loop.repos.require_not_on_cluster(plan.repo)
            packed = await self._pack_plan(plan, to)
            store, lines = await self._prepare_folder(plan)
            for line in lines:
                notice(line)
            if lines:
                packed = await self._pack_plan(plan, to)
            return await self._send(plan, to, packed, store.repo_id, await self._records(store))

    async def pack_run(self, repo: Folder, to: Destination) -> Parcel:
        """Return what `hand_over_running` would send, or raise why not. The run goes on."""
        root = await self._loop.repos.locate(repo)
        terms = await self._terms(root)
        await self.check(root, to)
        docs = self._loop.setup.discovery.read_docs(root, terms.docs)
        backlog = await (await self._loop.repos.task_store(root)).backlog()
        gate = self._loop.files(root).project().gate.adding(terms.options.gate)
        commands = [*(check for task in backlog for check in task.checks), *gate.commands]
        return (await self._pack(root, terms.engine, terms.options, docs, commands, to)).parcel

    async def hand_over_running(
        self, repo: Folder, to: Destination, *, notice: Callable[[str], None] = lambda line: None
    ) -> HandedRun:
        """Stop the repo's run here, and have the cluster go on with it on the same terms."""
        loop, root = self._loop, await self._loop.repos.locate(repo)
        await self.pack_run(root, to)
        terms = await self._terms(root)
        with contextlib.suppress(NoRun):
            await loop.detached.stop(root)
        await self._terms(root)  # It may have finished at that very moment.
        options = attrs.evolve(terms.options, unread=True)
        with contextlib.suppress(NotFound):
            so_far = RunView.of(each.event for each in await loop.events(root, terms.run_id)).result
            if so_far and so_far.ending is Ending.STOPPED:
                options = with_budget_left(options, so_far.usage, so_far.seconds)
        try:
            plan = await loop.plan(root, terms.docs, engine=terms.engine, options=options)
            if plan.source is not PlanSource.RESUMED:
                raise BadInput("Its docs have changed, so there is a new plan to confirm.")
            return await self.hand_over(plan, to, notice=notice)
        except LinxError as error:
            if await loop.repos.run_on_cluster(root):
                raise
            raise LinxError(
                f"{error}\nThe run is stopped here, with its work kept. Go on with its own "
                f"command, and add `--on {to.cluster}` to do so there."
            ) from error

    async def forget_if_never_begun(self, handed: HandedRun) -> bool:
        """Take back a hand-over that was cut off before the workers were offered the run.

        Return whether it was one. The caller holds the repo's lock.
        """
        link = self._link(handed.cluster)
        try:
            await link.jobs.status(handed.id)
            return False
        except NotFound:
            # The server also forgets a run some time after its end.
            with contextlib.suppress(NotFound):
                if len(await link.read(handed.project, handed.id, output=False)) > 1:
                    return False
        await self._loop.repos.remote_runs().abandon(handed)
        await self._loop.services.store.delete(handed)
        await link.remote(handed.project).delete([log_ref(handed.id)])
        return True

    async def clear_interrupted_handover(self, repo: Folder) -> None:
        """Free a repo's loop from a hand-over that was cut off, if it had one."""
        root = await self._loop.repos.locate(repo)
        if handed := await self._loop.repos.run_on_cluster(root):
            with self._loop.services.runs.store.lock(root):
                await self.forget_if_never_begun(handed)

    # What leaves.

    async def _pack_plan(self, plan: Plan, to: Destination) -> _Packed:
        commands = [*(check for task in plan.backlog for check in task.checks), *plan.gate.commands]
        packed = await self._pack(plan.repo, plan.engine, plan.options, plan.docs, commands, to)
        if self._holds_key(encode(attrs.evolve(plan, options=packed.parcel.options))):
            raise BadInput(
                "A Task, a gate command or a rule of this run holds one of your keys, and no key "
                "leaves this machine. Have it name a variable that the workers set."
            )
        return packed

    async def _pack(
        self,
        root: str,
        engine: str,
        options: RunOptions,
        docs: Docs,
        commands: Sequence[str],
        to: Destination,
    ) -> _Packed:
        link, repository = self._link(to.cluster), await self._repository(root)
        contents, branch = repository.contents, repository.as_branch
        await self._learn_secrets()
        head = await repository.head()
        present = await (branch.sync_to_tip() if branch else repository.snapshot())
        paths = await contents.paths(present)
        secrets = _secrets_among(paths, to)
        if filtered := await contents.filtered(paths):
            raise BadInput(
                f"git stores {short_list(tuple(filtered))} through a filter, such as git-crypt's "
                "or LFS's, and the cluster would get them as they are in your folder. "
                "Run this repo on this machine."
            )
        files = await repository.overlay(present, "", secrets)
        await self._require_no_key(repository, [files])
        is_shallow = await contents.is_shallow()
        in_history = () if is_shallow else await self._secrets_in_history(repository, head, to)
        history = bool(head.commit) and not (is_shallow or in_history)
        if options.commit and not history:
            raise _history_needed_error(is_shallow, in_history)
        edited = await repository.changed_paths(head.commit, files) if not branch else ()
        committed = await repository.as_committed(files, head.commit, edited if head.commit else ())
        uncommitted = await repository.changed_paths(committed, files) if head.commit else edited
        texts = await self._docs_beside(repository, docs, set(paths), to)
        workers = await link.jobs.workers()
        engines = {engine, options.review_engine, options.fallback_engine} - {None}
        fit = [
            w for w in workers if engines <= set(w.engines) and (w.sandbox or not options.sandbox)
        ]
        left_out, project = repository.left_out, branch.project if branch else root
        pictures = (path for path in docs.skipped if path not in paths)
        named = (options.worktree or self._loop.files(root).project().worktree).command
        installed = self._loop.services.installed(root, False)
        parcel = Parcel(
            cluster=to.cluster,
            remote=_PASSWORD_IN_URL.sub("", link.config.git),
            options=self._options_there(options, to, fit),
            setup=named or await installed.setup_elsewhere(commands),
            files=len(paths) - len(secrets),
            uncommitted=tuple(path for path in uncommitted if path not in secrets),
            docs=tuple(path.removeprefix(f"{project}/") for path in texts),
            history=history,
            shallow=is_shallow,
            secrets_in_history=in_history,
            secrets_files=secrets,
            not_secret=tuple(p for p in paths if is_secrets_file(p) and p not in secrets),
            left_out=(*left_out.large, *left_out.unreadable, *pictures),
            workers=tuple(worker.name for worker in workers),
            unfit_workers=tuple(worker.name for worker in workers if worker not in fit),
        )
        head = head if history else Head(branch=head.branch)
        return _Packed(parcel=parcel, files=files, head=head, docs=texts)

    async def _repository(self, root: str) -> Repository:
        exists = self._loop.setup.folders.is_folder(root)
        if repository := await self._loop.services.trees.repository(root) if exists else None:
            return repository
        remedy = "Run `git init` there" if exists else "Make the folder, run `git init` there"
        raise BadInput(
            f"{root} is not under git, which carries the files to a cluster. "
            f"{remedy}, and run the command again."
        )

    def _holds_key(self, text: str) -> bool:
        return self._loop.services.secrets.are_in(text)

    async def _require_no_key(self, repository: Repository, files: Collection[Snapshot]) -> None:
        if found := (await repository.contents.search(files, self._holds_key))[1]:
            raise _key_found_error(found)

    async def _secrets_in_history(
        self, repository: Repository, head: Head, to: Destination
    ) -> tuple[str, ...]:
        """Return the secrets files that the branch has ever had, and the files that held a key."""
        if not head.commit:
            return ()
        if head.commit not in self._histories:
            paths, keys = await repository.contents.search([head.commit], self._holds_key)
            self._histories[head.commit] = (
                {*paths, *await repository.contents.paths(head.commit)},
                keys,
            )
        paths, keys = self._histories[head.commit]
        return tuple(sorted({*_secrets_among(paths, to), *keys}))

    async def _docs_beside(
        self, repository: Repository, docs: Docs, files: Collection[str], to: Destination
    ) -> dict[str, str]:
        """Return the text of each doc that the files lack, by its path in the user's own folder."""
        branch = repository.as_branch
        named = {
            doc.path: doc.path.removeprefix(f"{DOCS_COPY}/") if branch else doc.path
            for doc in docs.files
        }
        if secrets := _secrets_among(named.values(), to):
            raise BadInput(
                f"The doc {short_list(secrets)} is named like a secrets file, and none leaves this "
                "machine. Rename it, or name it with --not-secret."
            )
        lacking = {path: name for path, name in named.items() if path not in files}
        inside = [name for name in lacking.values() if not PurePath(name).is_absolute()]
        if ignored := await repository.contents.ignored(inside):
            raise BadInput(
                f"git ignores the doc {short_list(tuple(ignored))}, and no ignored file leaves "
                "this machine. Stop ignoring it, or name a copy outside the repo."
            )
        project, read = branch.project if branch else repository.path, self._user_files.read
        texts = {
            str(PurePath(project, name)): read(PurePath(repository.path, path))
            for path, name in lacking.items()
        }
        if found := [path for path, text in texts.items() if self._holds_key(text)]:
            raise _key_found_error(found)
        return texts

    def _options_there(
        self, options: RunOptions, to: Destination, workers: Sequence[WorkerInfo]
    ) -> RunOptions:
        rules, room = self._loop.setup.rules(), sum(worker.jobs for worker in workers)
        jobs = options.jobs if options.jobs > 1 else min(max(room, 1), MAX_JOBS)
        return attrs.evolve(
            options,
            allow=tuple(dict.fromkeys(rules.allow + options.allow)),
            deny=tuple(dict.fromkeys(rules.deny + options.deny)),
            executable=None,
            jobs=jobs if to.jobs is None else to.jobs,
        )

    async def _records(self, store: TaskStore) -> list[Record]:
        """Return all that the runs of a scope have stored."""
        services, scope = self._loop.services, store.scope
        attention = AttentionReader(services.store, services.trees, store.workspace, store.repo_id)
        nights = await services.store.recent(Night, repo_id=store.repo_id, scope=scope)
        return [
            *await store.issues(),
            *await services.store.recent(Task, workspace=store.workspace, scope=scope),
            *await store.deliveries(),
            *await store.all_notes(),
            *nights,
            *[note for night in nights for note in await attention.notes(night)],
            *await services.store.recent(AgentCall, scope=scope),
        ]

    async def _without_secrets(
        self, repository: Repository, records: Sequence[Record], to: Destination
    ) -> tuple[tuple[Record, ...], dict[str, Snapshot]]:
        """Return the records and their shelves, with no secrets file in any snapshot of theirs."""
        deliveries = [record for record in records if isinstance(record, Delivery)]
        kept, contents = await repository.checkpoints(), repository.contents
        shelves = {d.shelf: kept[d.shelf] for d in deliveries if d.shelf and d.shelf in kept}
        named = {name for each in deliveries for name in _snapshots_of(each) if name}
        snapshots = await contents.present({*named, *shelves.values()})
        paths, _ = await contents.search(snapshots, None)
        secrets = _secrets_among(paths, to)
        clean = {each: await repository.overlay(each, "", secrets) for each in snapshots}
        await self._require_no_key(repository, clean.values())
        cleaned = (_with_snapshots(r, clean) if isinstance(r, Delivery) else r for r in records)
        masked = self._loop.services.secrets.mask_all(tuple(cleaned))
        return masked, {ref: clean[tree] for ref, tree in shelves.items()}

    # The hand-over.

    async def _terms(self, root: str) -> RunTerms:
        """Return the terms of the repo's unfinished run, or raise if it has none to hand over."""
        loop = self._loop
        await self.clear_interrupted_handover(root)
        await loop.repos.require_not_on_cluster(root)
        store = await loop.repos.task_store(root)
        terms = await loop.services.store.get(RunTerms, store.repo_id)
        live = loop.services.runs.store.live_run(root)
        if live and not (terms and terms.run_id == live.id):
            raise BadInput(
                "Only the run of a confirmed plan can go to a cluster, and this one has none. "
                "End it with `linx loop stop`, then run `linx loop --on NAME`."
            )
        issue = await store.unfinished_issue()
        if not (terms and issue and issue.docs == terms.docs):
            raise BadInput(
                f"{root} has no unfinished run to hand over. Start one with `linx loop --on NAME`."
            )
        return terms

    async def _prepare_folder(self, plan: Plan) -> tuple[TaskStore, list[str]]:
        """Prepare the folder as a local run's start would, and shelve unfinished work.

        Return the scope's store, and lines that say what was shelved.
        """
        loop, files = self._loop, self._loop.files(plan.repo)
        services, repository = loop.services, await self._repository(plan.repo)
        files.init()
        if branch := repository.as_branch:
            await branch.require_free()
            await branch.create()
        scopes = LoopScopes(await loop.repos.task_store(plan.repo), files, services.clock)
        if plan.scope not in ("", scopes.current.scope):
            await scopes.switch_scope(plan.scope, await scopes.backlog_of(plan.scope))
            files.update_project(requiredDocs=list(plan.doc_paths))
        store = scopes.current
        await store.release_gate(keep=() if plan.to_prove else plan.gate.commands)
        aside = RunShelver(
            services=services,
            store=store,
            activity=ActivityLog(plan.repo, files, self._user_files),
            docs=[doc.path for doc in plan.docs.files],
        )
        # A worker takes such work up from its shelf, so the folder has only what is proven.
        at_work = (d for d in await store.deliveries() if d.state is DeliveryState.WORKING)
        own = await aside.shelve(list(filter(holds_folder, at_work)))
        return store, own + await aside.shelve_other_runs()

    async def _send(
        self,
        plan: Plan,
        to: Destination,
        packed: _Packed,
        repo_id: str,
        records: Sequence[Record],
        session_id: str | None = None,
    ) -> HandedRun:
        services, link = self._loop.services, self._link(to.cluster)
        repository, now = await self._repository(plan.repo), services.clock.now()
        records, shelves = await self._without_secrets(repository, records, to)
        await repository.keep("handed-over", packed.files)
        project = plan.project or plan.repo
        handover = Handover(
            run_id=f"{file_stamp(now)}_{short_id()}",
            created=now,
            repo_id=repo_id,
            plan=packed.parcel.applied_to(plan),
            project=project,
            prefix=await link.remote(project).prefix(),
            head=packed.head,
            docs=packed.docs,
            autocrlf=await repository.contents.autocrlf(),
        )
        tip = packed.head.commit
        first = ChainEntry(
            handover=handover, files=packed.files, tip=tip, records=records, checkpoints=shelves
        )
        scope = plan.scope or repo_id
        issue = Issue(
            id=plan.issue_id or "",
            created=now,
            title="",
            description=plan.request,
            workspace=plan.repo,
            scope=scope,
            docs=plan.doc_paths,
            sandbox=bool(plan.options.sandbox),
        )
        earlier = (each for each in records if isinstance(each, Issue) and each.id != issue.id)
        handed = HandedRun(
            id=handover.run_id,
            created=now,
            cluster=to.cluster,
            workspace=plan.repo,
            project=project,
            session_id=session_id,
            spec=RunSpec(
                repo_id=repo_id,
                workspace=plan.repo,
                engine=plan.engine,
                scope=scope,
                policy=plan.policy,
                options=plan.options,
                worktree=plan.worktree,
                gate=plan.gate,
                project=plan.project,
            ),
            checks={task.id: task.checks for task in plan.backlog},
            issues=(*earlier, plan.confirmed_as(issue)),
            pulled_files=packed.files,
            pulled_tip=tip,
        )
        try:
            await link.submit(project, first, pushed=partial(services.store.put, handed))
        except ClusterUnavailable as error:
            if await services.store.get(HandedRun, handed.id) is None:
                raise
            raise ClusterUnavailable(
                f"{error}\nThe workers may or may not have the run. Once the server answers, "
                "run the command again."
            ) from error
        return handed


def _secrets_among(paths: Collection[str], to: Destination) -> tuple[str, ...]:
    def is_exempt(path: str) -> bool:
        names = (path, *map(str, PurePath(path).parents[:-1]))
        globs = (str(PurePath(glob)) for glob in to.not_secret)
        return any(fnmatchcase(name, glob) for glob in globs for name in names)

    return tuple(sorted(path for path in paths if is_secrets_file(path) and not is_exempt(path)))


def _key_found_error(paths: Collection[str]) -> BadInput:
    return BadInput(
        f"One of your keys or passwords is in {short_list(tuple(sorted(paths)))}, and none leaves "
        "this machine. Take it out, or have git ignore the file. If it is no secret, run the "
        "command without the variable that holds it."
    )


def _history_needed_error(is_shallow: bool, secrets: tuple[str, ...]) -> BadInput:
    need = "Commits on a cluster need the branch's history"
    if is_shallow:
        return BadInput(f"{need}, and this clone lacks some of it. Make a full clone.")
    if not secrets:
        return BadInput(f"{need}, and it has no commit yet. Make one first.")
    return BadInput(
        f"{need}, which stays here as it has secrets in {short_list(secrets)}. Leave out --commit, "
        "--branch and --pr, or name the files that are only named like secrets with --not-secret."
    )


def _snapshots_of(delivery: Delivery) -> list[Snapshot | None]:
    attempts = (*delivery.attempts, *filter(None, [delivery.unjudged]))
    return [delivery.base, delivery.result, *(attempt.files for attempt in attempts)]


def _with_snapshots(delivery: Delivery, new: dict[Snapshot, Snapshot]) -> Delivery:
    """Return the Delivery with other snapshots, and without those that `new` lacks."""
    attempts = [attrs.evolve(each, files=new.get(each.files or "")) for each in delivery.attempts]
    last = delivery.unjudged
    return attrs.evolve(
        delivery,
        base=new.get(delivery.base or ""),
        result=new.get(delivery.result or ""),
        attempts=tuple(attempts),
        unjudged=last and attrs.evolve(last, files=new.get(last.files or "")),
    )

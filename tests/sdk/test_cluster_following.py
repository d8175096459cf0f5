"""Following a run on a cluster: its status, events, requests and report, and steering it."""

import asyncio
import contextlib
import itertools
from datetime import UTC, datetime, timedelta

import pytest

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Verdict
from linx.domain.cluster import ClusterUnavailable, JobState, JobStatus, WorkerInfo
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import ClusterState, Ending, NoRun, RunState
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.handover import Destination
from linx.services.cluster import chain, mirror
from tests.support.cli import KEY
from tests.support.cluster import NAME, until
from tests.support.loop import LoopProject, do, task, work

pytestmark = pytest.mark.slow


class Laptop:
    """A project whose run is on the cluster."""

    def __init__(self, cluster, project, app):
        self.cluster, self.project, self.app = cluster, project, app
        self.loop, self.repo, self.events = app.loop, project.repo, []

    def working(self, name="one", toml=""):
        machine = self.cluster.machine(name, f"{toml}\n{self.project.agent.toml()}")
        return self.cluster.working(machine)

    async def hand_over(self, **options):
        plan = await self.loop.plan(self.repo, "docs", engine="fake", options=RunOptions(**options))
        self.handed = await self.app.run_handoffs.hand_over(plan, Destination(cluster=NAME))
        self.id = self.handed.id

    async def fresh_status(self):
        """The status as a new process finds it."""
        async with self.cluster.open(self.project.cli) as app:
            return await app.loop.status(self.repo)

    async def status(self, condition):
        async def look():
            return status if condition(status := await self.loop.status(self.repo)) else None

        return await eventually(look)

    @contextlib.asynccontextmanager
    async def watching(self):
        async with self.loop.detached.watch(self.repo) as run:
            run.subscribe(self.events.append)
            following = asyncio.create_task(run.result())
            try:
                yield run
            finally:
                await cancel_and_wait([following])

    def seen(self, type):
        events = (getattr(event, "event", event) for event in self.events)
        return [event for event in events if event.type == type]

    async def sees(self, type):
        async def look():
            return self.seen(type)

        return (await eventually(look))[0]


async def eventually(look):
    while not (found := await look()):
        await asyncio.sleep(0.05)
    return found


@contextlib.asynccontextmanager
async def served(app):
    """Give the inbox, with the clusters followed as `linx web` follows them."""
    following = asyncio.create_task(app.web.follow_clusters())
    try:
        yield app.web.inbox
    finally:
        await cancel_and_wait([following])


@pytest.fixture
async def laptop(near_cluster, cli, monkeypatch):
    monkeypatch.setattr(chain, "_PUSH_SECONDS", 0.2)
    project = LoopProject(cli)
    near_cluster.join(cli, project.agent.toml()).env["OPENAI_API_KEY"] = KEY
    async with near_cluster.open(cli) as app:
        yield Laptop(near_cluster, project, app)


async def test_a_run_is_watched_steered_and_reported_as_a_local_one_is(laptop, tmp_path):
    project, loop, go = laptop.project, laptop.loop, tmp_path / "go"
    slow = [{"text": "Looking around."}, {"wait_for": str(go)}, *do("a")]
    project.script(task("a"), task("b", dependsOn=["a"]), rules=[work("a", slow)])
    await laptop.hand_over()

    async with laptop.working(), laptop.watching() as run:
        status = await laptop.status(lambda now: now.running)
        assert (status.state, status.running) == (RunState.RUNNING, ("a",))
        assert status.cluster.state is ClusterState.WORKING
        assert status.cluster.workers == (status.cluster.lead,)
        assert (await laptop.sees("assistant.delta")).text == "Looking around."
        history = laptop.app.run_history
        live = await history.open(laptop.id)
        assert (live.overview.live, live.overview.cluster) == (True, NAME)
        assert [said.text for said in await history.latest_replies(live, "a")] == [
            "Looking around."
        ]
        steer = Instruction(action=TaskAction.STEER, task_id="b", text=f"Use tabs, and {KEY}.")
        assert (await loop.steering.instruct(laptop.repo, steer)).during_run
        with pytest.raises(BadInput, match="nope"):
            await run.instruct(Instruction(action=TaskAction.SKIP, task_id="nope"))
        go.touch()
        result = await run.result()

    assert result.ending is Ending.FINISHED
    assert "Use tabs" in project.briefs("task")[1]
    assert KEY not in repr(laptop.cluster.jobs.jobs[laptop.id].sent)
    assert [event.task_id for event in laptop.seen("task.ended")] == ["a", "b"]
    assert laptop.events[-1].type == "run.ended"
    status = await loop.status(laptop.repo)
    assert (status.state, status.cluster.state) == (RunState.FINISHED, ClusterState.ENDED)
    assert (status.summary.done, status.held, status.attention) == (2, (), ())
    report = await loop.results.report(laptop.repo)
    assert [[c.path for c in entry.work[0].changes] for entry in report.tasks] == [
        ["a.txt"],
        ["b.txt"],
    ]
    assert [entry.work[0].missing for entry in report.tasks] == [(), ()]
    said = await laptop.app.sessions.messages(report.tasks[1].work[0].delivery.session_id)
    assert said[-1].text == "Wrote b.txt."
    assert not (await history.open(laptop.id)).overview.live
    assert not (laptop.repo / "a.txt").exists()
    with pytest.raises(BadInput, match="linx loop pull"):
        await loop.steering.instruct(laptop.repo, Instruction(action=TaskAction.UNDO, task_id=None))
    with pytest.raises(NoRun):
        await loop.detached.stop(laptop.repo)
    await laptop.app.puller.pull(laptop.handed)
    assert (await loop.status(laptop.repo)).cluster is None
    assert [record.id for record in await loop.runs(laptop.repo)] == [laptop.id]


async def test_a_request_gets_one_decision_of_those_from_three_places(laptop, tmp_path):
    ran = tmp_path / "ran"
    asks = {"run": f"echo once >> {ran}", "denied": []}
    laptop.project.script(task("a"), rules=[work("a", [*do("a"), asks])])
    await laptop.hand_over()
    elsewhere = laptop.cluster.open(laptop.cluster.machine("spare"))

    async with (
        laptop.working(),
        laptop.watching() as run,
        served(laptop.app) as here,
        elsewhere as spare,
        served(spare) as there,
    ):
        (item,), (same,) = await eventually(here.waiting), await eventually(there.waiting)
        id = (await laptop.sees("approval.required")).approval_id
        assert item.request == same.request
        assert (item.request.id, item.cluster.name, item.repo) == (id, NAME, str(laptop.repo))
        assert await laptop.loop.services.store.get(Approval, id) is None
        allowed, refused, _ = await asyncio.gather(
            here.decide(id, Verdict.ACCEPT, reason="", widened=(), device="tablet"),
            there.decide(id, Verdict.DECLINE, reason="No.", widened=(), device="phone"),
            run.decide(id, Verdict.ACCEPT),
        )
        assert await here.waiting() == await there.waiting() == []
        await run.result()
        assert (await there.get(id)).request == refused
        assert await spare.loop.issues(laptop.repo) == []

    assert allowed == refused
    assert (ran.read_text() if ran.exists() else "") == (
        "once\n" if allowed.decision.allows else ""
    )
    (decided,) = [each for each in laptop.seen("approval.decided") if each.approval_id == id]
    assert decided.verdict is allowed.decision.verdict
    assert await laptop.loop.services.store.get(Approval, id) == allowed


async def test_with_no_worker_the_status_says_so_and_a_stop_is_kept(laptop, monkeypatch):
    monkeypatch.setattr(mirror, "_NO_LEAD_REPLY_SECONDS", 0)
    laptop.project.script(task("a"), rules=[work("a", [{"hang": True}])])
    await laptop.hand_over()

    status = await laptop.loop.status(laptop.repo)
    with pytest.raises(LinxError, match=r"No worker .* is kept.* pull --take"):
        await laptop.loop.detached.stop(laptop.repo)

    assert status.state is RunState.WAITING_FOR_WORKER
    assert status.cluster.state is ClusterState.NO_WORKER
    assert status.summary.total == 1
    async with laptop.working():
        await laptop.status(lambda now: now.state is RunState.STOPPED)


async def test_an_outage_of_either_part_is_named_and_waited_for_only_briefly(laptop, monkeypatch):
    monkeypatch.setattr(mirror, "SERVER_LIMIT", 0.05)
    cluster = laptop.cluster
    laptop.project.script(task("a"))
    await laptop.hand_over()

    cluster.jobs.down = True
    refusing = await laptop.fresh_status()
    with pytest.raises(ClusterUnavailable):
        await laptop.loop.detached.stop(laptop.repo)
    cluster.jobs.down = False
    with monkeypatch.context() as frozen:
        frozen.setattr(cluster.jobs, "status", lambda id: asyncio.Event().wait())
        silent = await laptop.fresh_status()
    moved = cluster.remote.rename(cluster.folder / "moved")
    no_remote = await laptop.fresh_status()
    moved.rename(cluster.remote)
    monkeypatch.undo()
    back = await laptop.fresh_status()

    outages = [status.cluster for status in (refusing, silent, no_remote)]
    assert {each.state for each in outages} == {ClusterState.UNREACHABLE}
    assert "it is down" in refusing.cluster.detail
    assert "has not answered" in silent.cluster.detail
    assert "git remote" in no_remote.cluster.detail
    assert no_remote.summary.total == 1
    assert back.cluster.state is ClusterState.NO_WORKER


async def test_a_worker_that_the_server_still_lists_counts_only_if_it_is_heard(laptop, monkeypatch):
    monkeypatch.setattr(mirror, "_HEARTBEAT_SECONDS", 0)
    laptop.project.script(task("a"))
    await laptop.hand_over()
    # With `step`, the worker lives and the server's clock is an hour behind.
    long_ago, looks = datetime.now(UTC) - timedelta(hours=1), itertools.count()

    async def state(job, workers, *, step=0):
        async def status(id):
            heartbeat = long_ago + timedelta(seconds=next(looks) * step)
            return JobStatus(state=job, worker="one", last_heartbeat=heartbeat)

        async def listed():
            return [WorkerInfo(name=name, jobs=1, engines=(), sandbox=False) for name in workers]

        monkeypatch.setattr(laptop.cluster.jobs, "status", status)
        monkeypatch.setattr(laptop.cluster.jobs, "workers", listed)
        return (await laptop.fresh_status()).cluster.state

    assert await state(JobState.RUNNING, ["one"]) is ClusterState.NO_WORKER
    assert await state(JobState.RUNNING, ["one", "two"]) is ClusterState.LEAD_SILENT
    assert await state(JobState.RUNNING, ["one"], step=1) is ClusterState.WORKING
    assert await state(JobState.WAITING, ["one"]) is ClusterState.NO_WORKER
    assert await state(JobState.WAITING, ["one"], step=1) is ClusterState.WAITING


async def test_a_run_that_the_server_has_lost_ends_a_watch_and_can_be_given_up(laptop):
    laptop.project.script(task("a"))
    await laptop.hand_over()
    laptop.cluster.jobs.jobs.clear()

    status = await laptop.loop.status(laptop.repo)
    async with laptop.watching() as run:
        with pytest.raises(LinxError, match="pull --take"):
            await run.result()
    was_live = (await laptop.app.run_history.open(laptop.id)).overview.live
    await laptop.app.puller.pull(laptop.handed, abandon=True)

    assert (status.state, status.cluster.state) == (RunState.INTERRUPTED, ClusterState.LOST)
    assert was_live
    overview = (await laptop.app.run_history.open(laptop.id)).overview
    assert not overview.live
    assert "given up" in overview.error


async def test_a_worker_s_own_page_lists_its_request_once_and_not_after_the_answer(
    laptop, tmp_path
):
    asks = {"run": f"touch {tmp_path / 'ran'}"}
    laptop.project.script(task("a"), rules=[work("a", [asks, {"hang": True}])])
    await laptop.hand_over()
    machine = laptop.cluster.machine("one", laptop.project.agent.toml())

    async with (
        laptop.cluster.working(machine),
        laptop.cluster.open(machine) as app,
        served(app) as inbox,
    ):
        await until(app.loop.repos.remote_runs().requests)
        (item,) = await inbox.waiting()
        await inbox.decide(item.request.id, Verdict.ACCEPT, reason="", widened=(), device="phone")

        assert await inbox.waiting() == []
        await until((tmp_path / "ran").exists)

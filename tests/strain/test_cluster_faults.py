"""A run on a real cluster outlives its workers, its server and its remote."""

import asyncio
import random
import signal
from collections import Counter

import pytest

from linx.domain.delivery.issue import Delivery
from tests.support.cluster import until
from tests.support.far_runs import Far
from tests.support.loop import LoopProject, do, task, work
from tests.support.repos import git

pytestmark = [
    pytest.mark.real,
    pytest.mark.timeout(1200),
    pytest.mark.long,
]

LOST_AFTER = 8
# However slow the machine is.
nobody_is_lost = pytest.mark.parametrize("lost_after", [3600])


class Night(Far):
    """Two workers on six Tasks. It halts with `a` and `b` accepted, and `c` and `d` at work."""

    async def begin(self):
        self.go, after = self.cluster.folder / "go", {"a": [], "b": [], "c": ["a", "b"]}
        after |= {"d": ["a", "b"], "e": ["c"], "f": ["d"]}
        begun = {id: self.cluster.folder / id for id in "cd"}
        waiting = [
            work(id, [{"touch": str(path)}, {"wait_for": str(self.go)}, *do(id)])
            for id, path in begun.items()
        ]
        self.project.script(*(task(id, dependsOn=ids) for id, ids in after.items()), rules=waiting)
        workers = [self.start(name) for name in ("one", "two")]
        await self.submit(jobs=2, commit=True)
        await self.until(lambda _: all(path.exists() for path in begun.values()))
        name = (await self.link.jobs.status(self.id)).worker
        self.lead, self.other = sorted(workers, key=lambda w: not name.endswith(f":{w.pid}"))

    def start(self, name, **options):
        return self.cluster.worker(self.machine(name), "--no-sandbox", **options)

    async def ends_whole(self, ids="abcdef"):
        result = await self.result()
        assert result.ok
        assert sorted(result.accepted) == sorted(ids)
        landed = git(
            self.project.repo, "log", "--format=", "--name-only", f"..{self.chain_state.last.tip}"
        )
        assert sorted(landed.split()) == sorted(f"{id}.txt" for id in ids)
        assert sorted(each.task_id for each in self.chain_state.records(Delivery)) == sorted(ids)
        assert {len(each.attempts) for each in self.deliveries.values()} == {1}
        assert sorted(event.task_id for event in self.seen("task.ended")) == sorted(ids)
        assert len(self.seen("run.ended")) == 1
        return Counter(self.project.calls("task"))


@pytest.fixture
def lost_after():
    return LOST_AFTER


@pytest.fixture
async def night(cluster, cli, lost_after):
    cluster.settings, project = f"lost_after = {lost_after}\n", LoopProject(cli)
    async with cluster.open(cluster.join(cli, project.agent.toml())) as app:
        yield Night(cluster, project, app)


@pytest.mark.parametrize("which", ["lead", "other"])
async def test_a_worker_is_killed(night, which):
    await night.begin()

    getattr(night, which).kill()
    night.go.touch()

    calls = await night.ends_whole()
    assert [calls[id] for id in "abef"] == [1, 1, 1, 1]
    assert calls["c"] + calls["d"] == 3


@pytest.mark.parametrize("which", ["lead", "other"])
async def test_a_worker_is_frozen_and_wakes_when_another_has_its_work(night, which):
    await night.begin()
    frozen = getattr(night, which)

    frozen.send_signal(signal.SIGSTOP)
    night.go.touch()
    while sum(id in "cd" for id in night.project.calls("task")) < 3:
        await asyncio.sleep(0.1)
    frozen.send_signal(signal.SIGCONT)

    calls = await night.ends_whole()
    assert [calls[id] for id in "abef"] == [1, 1, 1, 1]
    assert frozen.poll() is None


@nobody_is_lost
async def test_the_server_is_restarted(night):
    await night.begin()

    night.cluster.temporal.kill()
    night.go.touch()
    night.cluster.temporal.start()

    assert set((await night.ends_whole()).values()) == {1}


async def test_the_server_is_down_for_so_long_that_it_takes_every_worker_for_lost(night):
    await night.begin()

    night.cluster.temporal.kill()
    night.go.touch()
    await asyncio.sleep(2 * LOST_AFTER)
    night.cluster.temporal.start()

    calls = await night.ends_whole()
    assert [calls[id] for id in "abef"] == [1, 1, 1, 1]
    # An agent that had not finished by then is cut off, and its work is taken up once.
    assert {calls["c"], calls["d"]} <= {1, 2}


async def test_the_remote_is_down_for_a_while(night):
    await night.begin()

    night.cluster.sshd.kill()
    night.go.touch()
    await until(lambda: "It is tried again" in night.other.log.read_text())
    await asyncio.sleep(2 * LOST_AFTER)
    night.cluster.sshd.start()

    assert set((await night.ends_whole()).values()) == {1}


@nobody_is_lost
async def test_workers_drain_at_sigterm_and_the_run_waits_for_the_next(night):
    await night.begin()

    for worker in (night.lead, night.other):
        worker.terminate()
        await until(lambda worker=worker: "Finishing the attempts" in worker.log.read_text())
    night.go.touch()

    assert [worker.wait() for worker in (night.lead, night.other)] == [0, 0]
    assert (await night.link.jobs.status(night.id)).state == "waiting"
    assert list(night.cluster.folder.glob("*/home/.cache/linx/worker/*/")) == []
    night.start("three")
    assert set((await night.ends_whole()).values()) == {1}


@nobody_is_lost
async def test_a_second_sigterm_hands_the_attempts_back(night):
    await night.begin()

    for worker in (night.lead, night.other):
        worker.terminate()
        await until(lambda worker=worker: "Finishing the attempts" in worker.log.read_text())
        worker.terminate()

    assert [worker.wait() for worker in (night.lead, night.other)] == [143, 143]
    night.go.touch()
    night.start("three")
    calls = await night.ends_whole()
    assert [calls[id] for id in "abcdef"] == [1, 1, 2, 2, 1, 1]


async def test_the_lead_is_killed_at_any_moment(night):
    ids, chance = [f"t{n}" for n in range(16)], random.Random(19)
    night.project.script(*map(task, ids))
    workers = [night.start(name) for name in ("one", "two")]
    await night.submit(jobs=3, commit=True)

    accepted_early, gone = Counter(), {""}
    for kill in range(8):
        await night.until(
            lambda far: far.chain_state.ended or far.chain_state.last.lead not in gone
        )
        if kill == 2:
            await night.until(lambda far: any(each.accepted for each in far.deliveries.values()))
        await asyncio.sleep(chance.uniform(0, 3))
        if (await night.read()).chain_state.ended:
            break
        next(w for w in workers if night.chain_state.last.lead.endswith(f":{w.pid}")).kill()
        gone.add(night.chain_state.last.lead)
        calls = Counter(night.project.calls("task"))
        done = {id: calls[id] for id, each in night.deliveries.items() if each.accepted}
        accepted_early = Counter(done | accepted_early)
        workers.append(night.start(f"next-{kill}", wait=False))

    calls = await night.ends_whole(ids)
    assert accepted_early
    assert {id: calls[id] for id in accepted_early} == accepted_early

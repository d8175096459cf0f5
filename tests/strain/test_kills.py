"""After `kill -9` every store opens, and nothing that was shown is lost or doubled."""

import itertools
import time
from collections import Counter

import pytest

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.approval import Approval
from linx.domain.thread import Message
from linx.testing.pod import message
from tests.support.cli import Linx
from tests.support.fake_agent import FakeAgent
from tests.support.killing import KILLS, Killer, assert_sound
from tests.support.loop import LoopProject, task
from tests.support.processes import alive
from tests.support.raw_server import DONE, Answer, chunk
from tests.support.repos import files_in, git, git_state, leave_work_in_progress
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(48 * KILLS)

WORDS = [f"词{number} " for number in range(20)]
CONTENT = "http://rdfs.org/sioc/ns#content"


def of_type(events, type):
    return [event for event in events if event["type"] == type]


async def assert_kept(cli, shown):
    """`shown` has the events of each prompt. Each reply must begin with the text that was shown."""
    assert_sound(cli.home)
    replies, tools = {}, {}
    async with linx.open() as client:
        for record in await client.sessions.recent(limit=len(shown)):
            for each in await client.sessions.messages(record.id):
                if each.role == "user":
                    assert each.text not in replies
                    prompt, replies[each.text], tools[each.text] = each.text, "", []
                else:
                    replies[prompt] += each.text
                    tools[prompt] += [tool.id for tool in each.tools]
    for prompt, events in shown.items():
        if of_type(events, "turn.started"):
            text = "".join(event["text"] for event in of_type(events, "assistant.delta"))
            assert replies[prompt].startswith(text) and "".join(WORDS).startswith(replies[prompt])
            assert all(tools[prompt].count(e["id"]) == 1 for e in of_type(events, "tool.call"))


async def kill_turns(cli, name, *command):
    killer = Killer(name)
    shown = {"first": killer.spare(cli, *command, "first")}
    while killer.kills < KILLS:
        prompt = f"prompt {killer.runs}"
        goes_on = ["--continue"] * (killer.chance.random() < 0.7)
        shown[prompt] = killer.strike(cli, *command, *goes_on, prompt)
        # Otherwise the next process catches up, and may be killed while it does.
        if killer.chance.random() < 0.5:
            await assert_kept(cli, shown)
    shown["last"] = killer.spare(cli, *command, "--continue", "last")
    await assert_kept(cli, shown)
    print(killer)
    return [event for events in shown.values() for event in events]


async def test_chat(cli, server):
    def slowly():
        for word in WORDS:
            time.sleep(0.005)
            yield chunk(content=word)
        yield DONE

    cli.connect(server)
    server.answer(lambda body: Answer(slowly()))

    await kill_turns(cli, "chat", "chat", "--json")


async def test_a_backend_turn(cli, tmp_path):
    steps = [step for word in WORDS for step in ({"text": word}, {"sleep": 0.005})]
    steps[10:10] = [{"run": "true"}]
    steps[30:30] = [{"write": "a.txt", "content": "a"}]
    agent = FakeAgent(tmp_path / "agent", fallback=steps, load=True)
    cli.configure(agent.toml())

    events = await kill_turns(cli, "backend", "--backend", "fake", "--allow", "*", "--json")

    store = SqliteStore(cli.home / "pod.sqlite")
    statuses = {approval.id: approval.status for approval in await store.list(Approval)}
    await store.close()
    assert "pending" not in statuses.values()
    assert {statuses[e["approvalId"]] for e in of_type(events, "approval.decided")} == {"approved"}
    wait_until(lambda: not any(alive(start["pid"]) for start in agent.starts()))


async def test_the_loop(tmp_path):
    tasks = [task("a"), task("b"), task("c", dependsOn=["a"])]
    killer = Killer("loop")
    for round in itertools.count():
        project = LoopProject(cli := Linx(tmp_path / str(round)))
        project.script(*tasks)
        mine = leave_work_in_progress(project.repo)
        before, options = git_state(project.repo), ["--jobs", killer.chance.choice([1, 2])]
        command, events = ("loop", *project.arguments, *options, "-y", "--json"), []
        for _ in range(3 if round else 0):
            events += killer.strike(cli, *command) if killer.kills < KILLS else []
            await project.ask("status")
        events += cli.events(*command) if round else killer.spare(cli, *command)

        accepted = set()
        for event in events:
            assert event["type"] != "task.started" or event["taskId"] not in accepted
            if event["type"] == "task.ended" and event["delivery"]["state"] == "accepted":
                accepted.add(event["taskId"])
        deliveries = await project.ask("deliveries")
        assert sorted(d.task_id for d in deliveries if d.state == "accepted") == [*"abc"]
        assert project.statuses() == dict.fromkeys("abc", "done")
        assert files_in(project.repo).keys() == {"docs/plan.md", "a.txt", "b.txt", "c.txt", *mine}
        assert git_state(project.repo) == before
        assert len(git(project.repo, "worktree", "list").splitlines()) == 1
        assert_sound(cli.home)
        if killer.kills >= KILLS:
            break
    print(killer)


@pytest.mark.real
async def test_sync(solid, tmp_path):
    """One machine sends, another fetches, and each is killed at one of its requests."""
    alice, texts = solid.user(), []
    sender, fetcher = Linx(tmp_path / "sender"), Linx(tmp_path / "fetcher")
    for machine in (sender, fetcher):
        alice.login(machine)
    killer = Killer("sync")
    while killer.kills < KILLS:
        new = [f"text {len(texts) + number}" for number in range(12)]
        texts += new
        store = SqliteStore(sender.home / "pod.sqlite")
        store.outbox.write_as(alice.web_id, lambda: None)
        await store.put(*(message(t[5:], t, second=int(t[5:]) % 4 * 86400) for t in new))
        await store.close()
        machine = killer.chance.choice([sender, sender, fetcher])
        with machine.start("pod", "sync") as process:
            last = len(solid.gateway.seen) + killer.chance.randint(
                1, 6 if machine is sender else 25
            )
            wait_until(
                lambda p=process, n=last: len(solid.gateway.seen) >= n or p.poll() is not None
            )
            time.sleep(killer.chance.random() * 0.05)
            killer.kill(process)
        assert_sound(machine.home)

    for machine in (sender, fetcher):
        machine("pod", "sync")
        store = SqliteStore(machine.home / "pod.sqlite")
        assert Counter(each.text for each in await store.list(Message)) == Counter(texts)
        await store.close()
    in_pod = (str(value) for _, name, value in alice.graph(".data/") if str(name) == CONTENT)
    assert Counter(in_pod) == Counter(texts)
    print(killer)

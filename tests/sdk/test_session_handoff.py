"""`/handoff` and the resume that brings a Session back, with workers in this process."""

import asyncio
import contextlib

import pytest

from linx.api.client import Client
from linx.domain.approval import Mode
from linx.domain.cluster import HandedRun
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.result import Ending
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.errors import BadInput, LinxError
from linx.domain.thread import Author
from linx.ports.session import SessionOptions
from tests.sdk.test_conversation import Person, say
from tests.support.cli import KEY
from tests.support.cluster import NAME, until
from tests.support.fake_agent import FakeAgent
from tests.support.loop import answers, do, work
from tests.support.repos import git, make_repo, write

pytestmark = pytest.mark.slow


HALF = {"match": "Write a and b", "steps": [*do("a"), {"hang": True}]}


def review(status="met"):
    word = "complete" if status == "met" else "incomplete"
    finding = {"number": 1, "status": status, "evidence": "b.txt is wrong."}
    return answers("review", {"verdict": word, "acceptanceChecks": [finding]})


class Laptop:
    """A person's machine and repo. `here` is their agent, and `there` the worker's."""

    def __init__(self, cluster, cli, app, here):
        self.cluster, self.cli, self.app, self.here = cluster, cli, app, here
        self.there = FakeAgent(cli.cwd.parent / "there", work("session", do("b")), review())
        self.repo, self.notices = cli.cwd, []
        app.on_notice(self.notices.append)

    @contextlib.asynccontextmanager
    async def talking(self, person=None, **settings):
        options = {"backend": "fake", "cwd": self.repo, "allow": "edit:**"} | settings
        async with self.app.conversation(SessionOptions(**options), person) as conversation:
            conversation.seen, self.id = [], conversation.session.id
            conversation.subscribe(conversation.seen.append)
            yield conversation

    async def in_mid_goal(self, conversation):
        await conversation.submit("Write a and b")
        await until((self.repo / "a.txt").exists)

    async def hand_off(self, text="", **settings):
        async with self.talking(**settings) as conversation:
            await self.in_mid_goal(conversation)
            said = await say(conversation, f"/handoff {NAME} {text}")
            assert conversation.ended.is_set(), said
        return said

    async def runs(self):
        return await self.app.loop.services.store.recent(HandedRun)

    def working(self):
        return self.cluster.working(self.cluster.machine("w1", self.there.toml()))

    async def work(self):
        async with self.working():
            await self.cluster.jobs.ended((await self.runs())[0].id)

    async def resume(self):
        async with self.app.sessions.open(SessionOptions(resume=self.id)) as session:
            return [(each.author, each.text) for each in session.messages if each.text]

    def sent(self):
        return git(self.cluster.remote, "for-each-ref")


@pytest.fixture
async def laptop(near_cluster, cli):
    make_repo(cli.cwd, {"notes.txt": "one\n", ".gitignore": "build/\n"})
    here = FakeAgent(cli.cwd.parent / "here", HALF, load=True)
    async with near_cluster.open(near_cluster.join(cli, here.toml())) as app:
        yield Laptop(near_cluster, cli, app, here)


async def test_a_session_handed_off_in_mid_goal_comes_back_with_messages_and_changes(laptop):
    laptop.there.script(work("session", [{"run": "cp a.txt b.txt"}, {"text": "Copied."}]), review())

    sheet = await laptop.hand_off("and 保持 them alike")
    write(laptop.repo, {"notes.txt": "edited meanwhile\n"})
    await laptop.work()
    said = await laptop.resume()

    assert "your uncommitted changes to a.txt" in sheet
    assert (laptop.repo / "b.txt").read_text() == "a\n"
    assert (laptop.repo / "notes.txt").read_text() == "edited meanwhile\n"
    assert not (laptop.repo / ".helloloop").exists()
    brief = laptop.there.prompts()[0]
    assert brief.index("Write a and b") < brief.index("Wrote a.txt.") < brief.index("保持")
    assert said[0] == (Author.USER, "Write a and b")
    assert said[-3:-1] == [(Author.USER, "and 保持 them alike"), (Author.AGENT, "Copied.")]
    assert "a review accepted the work, and linx ran no test. It changed `b.txt`." in said[-1][1]
    assert said[-1][1].endswith("together with your changes to `notes.txt`.")
    assert laptop.notices == [said[-1][1]]
    assert await laptop.resume() == said
    steps = await laptop.app._cluster.link(NAME).read(None, (await laptop.runs())[0].id)
    assert [e for step in steps for e in step.output.events if e.type == "run.notice"] == []


async def test_the_agent_here_is_told_what_happened_there_and_it_can_leave_again(laptop):
    await laptop.hand_off()
    await laptop.work()
    laptop.there.script(work("session", do("c")), review())

    async with laptop.talking(resume=laptop.id) as conversation:
        await say(conversation, "What now?")
        await say(conversation, f"/handoff {NAME} Write c")
    await laptop.work()
    texts = [text for _, text in await laptop.resume()]

    assert "Wrote b.txt." in str(laptop.here.received()[-1])
    assert "Wrote b.txt." in laptop.there.prompts()[-2]
    assert [text for text in texts if "Wrote" in text] == [f"Wrote {n}.txt." for n in "abc"]
    assert (laptop.repo / "c.txt").exists()


async def test_work_that_the_gate_refuses_comes_back_and_is_not_called_done(laptop):
    settings = {"project.json": '{"gate": ["test ! -f b.txt"]}'}
    settings["policy.json"] = '{"maxTaskStrategies": 1}'
    write(laptop.repo / ".helloloop", settings)

    sheet = await laptop.hand_off()
    await laptop.work()
    said = await laptop.resume()

    assert "held to the gate: test ! -f b.txt" in sheet
    assert (laptop.repo / "b.txt").exists()
    assert "not accepted" in said[-1][1]
    assert said[-3][0] is Author.SECRETARY
    assert said[-3][1].startswith("That was not accepted.")
    assert sorted(path.name for path in (laptop.repo / ".helloloop").iterdir()) == sorted(settings)


async def test_a_gate_that_was_red_and_still_is_does_not_pass_for_green(laptop):
    write(laptop.repo / ".helloloop", {"project.json": '{"gate": ["test -f c.txt"]}'})

    await laptop.hand_off()
    await laptop.work()

    assert "the gate still fails" in (await laptop.resume())[-1][1]


async def test_one_that_is_still_away_says_so_and_can_be_taken_back_with_its_work(laptop):
    began = laptop.repo.parent / "began"
    laptop.there.script(work("session", [*do("b"), {"touch": str(began)}, {"hang": True}]))
    await laptop.hand_off()

    async with laptop.working():
        await until(began.exists)
        with pytest.raises(BadInput, match="still on the cluster home"):
            await laptop.resume()
        await laptop.app.puller.pull(await laptop.app.puller.find(laptop.repo), take=True)
    said = await laptop.resume()

    assert (laptop.repo / "b.txt").exists()
    assert (Author.AGENT, "Wrote b.txt.") in said
    assert "not accepted: the run ended first" in said[-1][1]
    assert not any(each.open for each in await laptop.app.loop.services.store.recent(Delivery))


async def test_a_conflict_overwrites_nothing_and_the_session_waits_for_its_merge(laptop):
    await laptop.hand_off()
    await laptop.work()
    write(laptop.repo, {"b.txt": "mine\n"})

    with pytest.raises(LinxError, match=r"(?s)conflicts.*b.txt.*linx loop pull"):
        await laptop.resume()
    assert (laptop.repo / "b.txt").read_text() == "mine\n"

    (laptop.repo / "b.txt").unlink()
    assert (Author.AGENT, "Wrote b.txt.") in await laptop.resume()


async def test_queued_messages_and_rules_go_along_and_keys_do_not(laptop):
    laptop.app.loop.services.secrets.add(KEY)
    write(laptop.repo, {".env": "A=planted-in-env\n", "build/out": "planted-in-build\n"})
    laptop.there.script(work("session", [{"run": "touch denied"}], do("b")), review())

    async with laptop.talking(deny="command:touch *") as conversation:
        await laptop.in_mid_goal(conversation)
        await conversation.submit(f"Then log in with {KEY}", follow_up=True)
        await say(conversation, f"/handoff {NAME}")
        assert not conversation.queues
    await laptop.work()
    await laptop.resume()

    assert "Then log in with" in laptop.there.prompts()[0]
    assert not (laptop.repo / "denied").exists()
    assert (laptop.repo / ".env").exists()
    everything = git(laptop.cluster.remote, "log", "--all", "--patch", "--text", "-m")
    assert "Then log in with" in everything
    assert "planted" not in everything


async def test_a_mistake_is_refused_while_the_turn_goes_on(laptop):
    async with laptop.talking() as conversation:
        assert "Nothing was asked for yet" in await say(conversation, f"/handoff {NAME}")
        await laptop.in_mid_goal(conversation)
        await conversation.submit("/handoff hmoe")
        assert "has no cluster hmoe" in str(conversation.failure)
        laptop.cluster.jobs.down = True
        await conversation.submit(f"/handoff {NAME}")
        assert "down" in str(conversation.failure)
        assert conversation.busy
    assert laptop.sent() == ""


async def test_plan_mode_is_not_loosened(laptop):
    async with laptop.talking(mode=Mode.PLAN) as conversation:
        assert "/mode edits" in await say(conversation, f"/handoff {NAME} Do it")
    assert laptop.sent() == ""


async def test_nothing_is_sent_without_a_yes(laptop):
    async with laptop.talking(Person(types=""), interactive=True) as conversation:
        assert "Nothing was sent" in await say(conversation, f"/handoff {NAME} Write b")
        assert not conversation.ending
    assert laptop.sent() == ""


async def test_a_push_that_fails_leaves_the_session_here(laptop):
    write(laptop.cluster.remote, {"hooks/pre-receive": "#!/bin/sh\necho disk full; exit 1\n"})
    (laptop.cluster.remote / "hooks/pre-receive").chmod(0o755)

    async with laptop.talking() as conversation:
        assert "disk full" in await say(conversation, f"/handoff {NAME} Write b")
        assert not conversation.ending

    assert "still here" in (await laptop.resume())[-1][1]
    assert laptop.notices == []


async def test_after_a_hand_over_in_doubt_resuming_finds_out_and_keeps_what_was_typed(laptop):
    hook = laptop.cluster.remote / "hooks/pre-receive"
    pushing, go_on = laptop.repo.parent / "pushing", laptop.repo.parent / "go-on"
    script = f"#!/bin/sh\ntouch '{pushing}'; until [ -e '{go_on}' ]; do sleep 0.05; done\n"
    write(hook.parent, {hook.name: script})
    hook.chmod(0o755)

    async with laptop.talking() as conversation:
        saying = asyncio.create_task(say(conversation, f"/handoff {NAME} Write b"))
        await until(pushing.exists)
        laptop.cluster.jobs.down = True
        go_on.touch()
        await saying
        assert "may or may not" in conversation.exit_message
    laptop.cluster.jobs.down = False
    said = await laptop.resume()

    assert said[-2] == (Author.USER, "Write b")
    assert "No file was changed" in said[-1][1]
    assert laptop.sent() == ""


async def test_a_session_in_a_subfolder_is_found_from_the_repo(laptop):
    write(folder := laptop.repo / "子 folder", {"readme.txt": "one\n"})
    async with laptop.talking(cwd=folder) as conversation:
        await say(conversation, f"/handoff {NAME} Write b")

    assert await laptop.app.loop.repos.run_on_cluster(str(laptop.repo)) is None
    assert (await laptop.app.puller.find(laptop.repo)).session_id == laptop.id


async def test_the_loop_s_commands_watch_steer_and_stop_it_there(laptop):
    laptop.there.script(work("session", [{"text": "Going on."}, {"hang": True}]))
    await laptop.hand_off()
    loop, seen = laptop.app.loop, []
    steer = Instruction(action=TaskAction.STEER, task_id="session", text="Use tabs.")

    async with laptop.working(), loop.detached.watch(laptop.repo) as run:
        run.subscribe(seen.append)
        ending = asyncio.create_task(run.result())
        await until(lambda: any(event.type == "task.started" for event in seen))
        assert "session" in await loop.steering.tasks(laptop.repo)
        assert (await loop.steering.instruct(laptop.repo, steer)).during_run
        assert (await loop.status(laptop.repo)).cluster is None
        stopped = await loop.detached.stop(laptop.repo)
        assert await ending == stopped

    assert stopped.ending is Ending.STOPPED
    said = laptop.cli("loop", "watch", "--plain", code=4)
    assert "Stopped on the cluster." in said.stdout
    assert "same command" not in said.stdout
    assert f"--resume {laptop.id}" in said.stderr
    assert not (laptop.repo / ".helloloop").exists()
    with pytest.raises(BadInput, match=f"--resume {laptop.id}"):
        await loop.steering.instruct(laptop.repo, steer)


async def test_a_program_hands_a_session_off_in_mid_turn(laptop):
    rules = {"allow": ["edit:**"], "deny": ["command:curl"]}

    async with Client(laptop.app).session("fake", cwd=laptop.repo, **rules) as session:
        turn, laptop.id = asyncio.create_task(session.prompt("Write a and b")), session.id
        await until((laptop.repo / "a.txt").exists)
        with pytest.raises(BadInput, match="has no cluster work"):
            await session.handoff("work")
        assert session.busy
        id = await session.handoff(NAME, "Now b")
        assert session.closed

    assert (await turn).reason == "cancelled"
    copy = await laptop.app._cluster.link(NAME).fetch_state(str(laptop.repo), id)
    assert copy.handover.plan.options.deny == ("command:curl",)
    assert "Now b" in copy.handover.plan.backlog["session"].goal
    assert git(laptop.repo, "show", f"{copy.first.files}:a.txt") == "a"
    with pytest.raises(BadInput, match=NAME):
        await laptop.resume()

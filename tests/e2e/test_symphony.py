import json
import signal

import pytest

import linx
from tests.support.fake_agent import FakeAgent
from tests.support.loop import answers, do, task, verdict, work
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.repos import make_repo, write
from tests.support.solid import UDFS
from tests.support.waiting import until, wait_until

pytestmark = pytest.mark.slow


def calls(match, tool, **args):
    return {"match": match, "steps": [{"tool": tool, "args": args}, {"text": "On it."}]}


def objective(*tasks, match="build it", **more):
    return calls(match, "dispatch", title="Two files", tasks=list(tasks), **more)


class Team:
    """The Secretary on a scripted model, and fake workers, in a git repo."""

    def __init__(self, cli, scripted):
        self.cli, self.scripted = cli, scripted
        self.agent = FakeAgent(cli.cwd.parent / "agent")
        make_repo(cli.cwd, {"README.md": "demo\n"})
        cli.configure(self.agent.toml())

    def script(self, *secretary, tasks="ab", workers=()):
        self.model = self.scripted(*secretary, fallback={"text": "Hello."})
        self.cli.connect(self.model)
        usual = [work(id, do(id)) for id in tasks]
        usual += [answers("review", verdict(task(id)), task=id) for id in tasks]
        self.agent.script(*workers, *usual)

    def mark(self, name):
        return str(self.cli.cwd.parent / name)

    def marked(self, name):
        return (self.cli.cwd.parent / name).exists()

    def waits(self, id, gate):
        return work(id, [{"touch": self.mark(id)}, {"wait_for": self.mark(gate)}, *do(id)], do(id))

    def open_gate(self, name):
        (self.cli.cwd.parent / name).touch()

    def files(self):
        return sorted(path.name for path in self.cli.cwd.iterdir() if path.name != ".git")

    def records(self, kind):
        files = self.cli.home.glob(f"symphony/*/*/{kind}.json")
        return [json.loads(file.read_text()) for file in files]


@pytest.fixture
def team(cli, scripted):
    return Team(cli, scripted)


def test_one_message_becomes_an_issue_whose_tasks_run_side_by_side_and_land(cli, team):
    # Each worker waits until the other has started.
    team.script(
        objective(task("a"), task("b")), workers=[team.waits("a", "b"), team.waits("b", "a")]
    )

    done = cli(input="/symphony on\nbuild it\n")

    assert team.files() == ["README.md", "a.txt", "b.txt"]
    assert "Resolved: Two files (2 of 2 Tasks accepted)" in done.stdout
    (issue,) = team.records("issue")
    assert (issue["status"], issue["chat"]) == ("resolved", "__secretary__")
    assert issue["threadId"] in done.stderr
    assert {each["threadId"] for each in team.records("delivery")} == {issue["threadId"]}
    assert (len(team.records("task")), len(team.records("session"))) == (2, 2)


def test_small_talk_and_an_objective_as_an_argument_create_no_issue(cli, team):
    team.script(objective(task("a"), match="fix it"))
    done = cli(input="/symphony fix it\n/symphony status\n/symphony\nhow are you?\n", code=2)
    assert "Usage: /symphony [on|off|status]" in done.stderr
    assert done.stdout.startswith("Symphony is off.\nSymphony is on")
    assert (len(team.model.requests()), team.records("issue")) == (1, [])


def test_the_secretary_cannot_write_and_its_instructions_are_not_stored(cli, team):
    team.script(calls("do it", "write", path="x.txt", content="x"))
    cli("--allow", "*", input="/symphony on\ndo it\n")
    assert team.files() == ["README.md"]
    assert "You lead workers" in json.dumps(team.model.requests())
    assert cli.files_holding("You lead workers") == []


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([], "from 1 to"),
        ([task("a", dependsOn=["b"]), task("b", dependsOn=["a"])], "wait for each other"),
        ([task("a", dependsOn=["nope"])], "no Task has the id nope"),
        ([task("a"), task("a")], "Duplicate"),
        ([task("../a")], "letters, digits"),
        ([task("a", acceptance=[])], "criteria"),
        ([task("a", backend="codex")], "npm install"),
    ],
)
async def test_a_plan_that_cannot_run_goes_back_to_the_model(cli, team, tasks, cause):
    team.script(objective(*tasks))
    async with linx.open(env=cli.env) as client, client.symphony(cwd=cli.cwd) as symphony:
        turn = await symphony.prompt("build it")
        assert cause in turn.messages[0].tools[0].output
        assert await symphony.issues() == []


async def test_the_secretary_chats_steers_and_adds_a_task_while_a_worker_runs(cli, team):
    steer = calls("use tabs", "steer", task="a", text="Use tabs.")
    team.script(objective(task("a")), steer, workers=[team.waits("a", "gate")])
    async with linx.open(env=cli.env) as client, client.symphony(cwd=cli.cwd) as symphony:
        await symphony.prompt("build it")
        await until(lambda: team.marked("a"))
        await symphony.prompt("use tabs")
        (state,) = await symphony.issues()
        cli.connect(team.scripted(objective(task("b"), match="and b", issue=state.issue.id)))
        await symphony.prompt("and b")
        assert symphony.busy
        team.open_gate("gate")
        await symphony.wait()
        (state,) = await symphony.issues()
        report = symphony.session.messages[-1]

    assert (state.issue.status, state.backlog.summary.done) == ("resolved", 2)
    assert any("Use tabs." in prompt for prompt in team.agent.prompts())
    assert (report.author, "2 of 2" in report.text) == ("secretary", True)


async def test_work_that_fails_its_check_is_reported_as_blocked_and_does_not_land(cli, team):
    wrong = work("b", [{"write": "other.txt", "content": "x"}, {"text": "All done!"}])
    team.script(objective(task("a"), task("b")), workers=[wrong])
    async with linx.open(env=cli.env) as client, client.symphony(cwd=cli.cwd) as symphony:
        await symphony.prompt("build it")
        await symphony.wait()
        (state,) = await symphony.issues()
        report = symphony.session.messages[-1].text

    assert (state.issue.status, team.files()) == ("blocked", ["README.md", "a.txt"])
    assert report.startswith("Blocked: Two files (1 of 2 Tasks accepted)")
    assert "refs/linx/" in report


async def test_a_workers_request_goes_to_the_sessions_person(cli, team):
    asked = []
    team.script(objective(task("a")), workers=[work("a", [{"run": "git push"}], do("a"))])
    options = {"cwd": cli.cwd, "on_approval": lambda approval: bool(asked.append(approval))}
    async with linx.open(env=cli.env) as client, client.symphony(**options) as symphony:
        await symphony.prompt("build it")
        await symphony.wait()
        assert "- [a] refused: git push" in symphony.session.messages[-1].text
    assert [approval.request.command for approval in asked] == ["git push"]


async def closing_report(cli):
    """Run the objective. Return the report in the Thread, and the repo's status afterwards."""
    async with linx.open(env=cli.env) as client, client.symphony(cwd=cli.cwd) as symphony:
        await symphony.prompt("build it")
        await symphony.wait()
        return symphony.session.messages[-1].text, await client.loop.status(cli.cwd)


@pytest.mark.parametrize(
    "settings",
    [
        {".helloloop/project.json": json.dumps({"gate": ["test -f README.md"]})},
        {".helloagents/verify.yaml": "commands:\n  - test -f README.md\n"},
    ],
    ids=["project.json", "verify.yaml"],
)
async def test_a_task_that_breaks_the_users_gate_is_not_accepted(cli, team, settings):
    write(cli.cwd, settings)
    breaks = work("a", [{"run": "rm -f README.md"}, *do("a")])
    team.script(objective(task("a")), workers=[breaks])

    report, status = await closing_report(cli)

    assert report.startswith("Blocked: Two files (0 of 1 Tasks accepted)")
    assert "`test -f README.md` failed" in report.partition("attention:\n- [a] failed: ")[2]
    assert [item.kind for item in status.attention] == ["failed", "shelved"]
    assert (cli.cwd / "README.md").exists()


async def test_the_report_has_each_strength_and_the_list_that_status_has(cli, team):
    team.script(objective(task("a"), task("b", verify=["true"]), task("c", verify=[])), tasks="abc")

    report, status = await closing_report(cli)

    assert report.startswith("Resolved: Two files (3 of 3 Tasks accepted)")
    assert "- Write a (fake): proven; passes `test -f a.txt`\n" in report
    assert "- Write b (fake): checked, not proven; passes `true`\n" in report
    assert "- Write c (fake): reviewed, not tested\n" in report
    assert [item.kind for item in status.attention] == ["checked", "reviewed"]
    listed = cli("loop", "status").stdout.partition("attention:\n")[2].replace("  - ", "- ")
    assert f"Needs your attention:\n{listed}\nThe changes are in your folder." in report


async def test_a_gate_that_never_passes_leaves_the_issue_blocked(cli, team):
    write(cli.cwd, {".helloloop/project.json": json.dumps({"gate": ["false"]})})
    team.script(objective(task("a")))

    report, _ = await closing_report(cli)

    assert report.startswith("Blocked: Two files (1 of 1 Tasks accepted)")
    assert "- this command of the gate fails: false\n" in report
    assert report.endswith("correct the gate, then ask me to resume it.")


@pytest.mark.parametrize("how", ["/symphony off", "/rewind", "kill -9"])
async def test_stopped_work_is_offered_again_and_no_accepted_task_is_repeated(cli, team, how):
    tasks = task("a"), task("b", dependsOn=["a"])
    team.script(objective(*tasks), workers=[team.waits("b", "never")])
    with cli.start() as process:
        process.stdin.write("/symphony on\nbuild it\n")
        process.stdin.flush()
        wait_until(lambda: team.marked("b"))
        if how == "kill -9":
            process.send_signal(signal.SIGKILL)
        else:
            assert "Stopped: Two files (1 of 2" in process.communicate(f"{how}\n")[0]

    assert "ask the Secretary to resume it" in cli(input="/symphony on\n").stdout
    async with linx.open(env=cli.env) as client, client.symphony(cwd=cli.cwd) as symphony:
        (state,) = await symphony.unfinished()
        await symphony.resume(state.issue.id)
        await symphony.wait()
        assert await symphony.unfinished() == []

    assert team.files() == ["README.md", "a.txt", "b.txt"]
    metas = [params["_meta"]["linx"] for params in team.agent.received("session/prompt")]
    assert [meta["taskId"] for meta in metas if meta["phase"] == "task"] == ["a", "b", "b"]


@pytest.mark.real
@pytest.mark.long
def test_two_real_agents_work_at_once_and_the_issue_is_resolved_in_the_solid_pod(
    cli, scripted, solid
):
    make_repo(cli.cwd, {"README.md": "demo\n"})
    marks, tasks = (
        cli.cwd.parent / "marks",
        [task("a", backend="codex"), task("b", backend="claude")],
    )
    marks.mkdir()
    rules = []
    for entry, other in zip(tasks, "ba", strict=True):
        id = entry["id"]
        meet = f"touch {marks}/{id}; until test -f {marks}/{other}; do sleep 0.1; done"
        script = cli.cwd / f"{id}.sh"
        script.write_text(f"{meet}; echo {id} > {id}.txt\n")
        steps = [shell(f"sh {id}.sh"), {"text": "Done."}, {"text": json.dumps(verdict(entry))}]
        rules.append({"match": f"Have {id}.txt", "steps": steps})
    model = scripted(*rules)
    for name in ("codex", "claude-zed"):
        REAL_AGENTS[name].prepare_now(cli, model)
    cli.connect(scripted(objective(*tasks)), provider="secretary")
    (user := solid.user()).login(cli, "--upload")

    done = cli("--model", "secretary/m", input="/symphony on\nbuild it\n", timeout=200)

    assert "Resolved: Two files (2 of 2 Tasks accepted)" in done.stdout, done.stdout + done.stderr
    assert [(cli.cwd / f"{id}.txt").read_text() for id in "ab"] == ["a\n", "b\n"]
    cli("pod", "sync")
    assert list(map(str, user.graph(".data/issues/").objects(None, UDFS.status))) == ["resolved"]

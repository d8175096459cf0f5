"""A repo with docs, and a fake agent that plans, works and reviews in it.

    project = LoopProject(cli)                       # a git repo at cli.cwd; the engine is "fake"
    project.script(task("a"), task("b"), rules=[work("b", [{"crash": 1}], do("b"))])
    result = await project.run(jobs=2)               # in this process; the events are in .events
    cli("loop", *project.arguments, "-y")            # or as a user would
    project.calls("task")                            # the Task ids that were worked on, in order

Unless a rule says otherwise, the Task `a` writes `a.txt` and is checked for it, every review is
complete, and the closing analysis finds nothing. Waits for a failing engine are short.
"""

import json

import linx
from linx.domain.delivery.policy import RunOptions
from tests.support.fake_agent import FakeAgent
from tests.support.repos import make_repo, write

QUICK_RECOVERY = {"hardRetryDelaysSeconds": [0.01], "softRetryDelaysSeconds": [0.01, 0.01]}


def task(id, **keys):
    """An entry of a backlog, or of an analysis."""
    terms = {"acceptance": [f"{id}.txt exists"], "verify": [f"test -f {id}.txt"]}
    return {"id": id, "title": f"Write {id}", "goal": f"Have {id}.txt", **terms, **keys}


def analysis(*tasks, **keys):
    summary = {"currentState": "Started.", "remaining": [each["title"] for each in tasks]}
    return {"project": "demo", "summary": summary, "tasks": list(tasks), **keys}


def verdict(entry, status="met", **keys):
    """A review that says the same of each of the Task's criteria."""
    findings = [
        {"item": item, "status": status, "evidence": "Seen."} for item in entry["acceptance"]
    ]
    word = "complete" if status == "met" else "incomplete"
    return {"verdict": word, "summary": "Looked.", "acceptanceChecks": findings, **keys}


def do(id):
    """The steps that get the usual Task done."""
    return [{"write": f"{id}.txt", "content": f"{id}\n"}, {"text": f"Wrote {id}.txt."}]


def work(id, *turns):
    return {"phase": "task", "task": id, "turns": list(turns)}


def answers(phase, *values, task=None):
    """A rule that gives one JSON answer after another. A list is played as steps."""
    turns = [value if isinstance(value, list) else [{"json": value}] for value in values]
    return {"phase": phase, "turns": turns} | ({"task": task} if task else {})


class LoopProject:
    def __init__(self, cli, files=None, *, git=True):
        self.cli, self.repo, self.folder = cli, cli.cwd, cli.cwd / ".helloloop"
        self.agent = FakeAgent(cli.cwd.parent / "agent")
        self.arguments = ["--engine", "fake", "--repo", self.repo, "--docs", self.repo / "docs"]
        self.events = []
        files = {"docs/plan.md": "# Plan\n\nWrite the files.\n", **(files or {})}
        (make_repo if git else write)(self.repo, files)
        cli.configure(self.agent.toml())
        self.policy()

    def script(self, *tasks, rules=(), **options):
        """What the analysis finds. `rules` are the fake agent's, and come before the usual ones."""
        usual = [answers("analysis", analysis(*tasks)), answers("final", analysis())]
        for entry in tasks:
            id = entry["id"]
            usual += [work(id, do(id)), answers("review", verdict(entry), task=id)]
        self.agent.script(*rules, *usual, **options)

    def policy(self, *, recovery=None, **keys):
        self.put("policy.json", {"runtimeRecovery": QUICK_RECOVERY | (recovery or {}), **keys})

    def put(self, name, data):
        self.folder.mkdir(exist_ok=True)
        draft = self.folder / "draft"
        draft.write_text(json.dumps(data, indent=2), encoding="utf-8")
        draft.replace(self.folder / name)

    def get(self, name):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))

    def statuses(self):
        return {entry["id"]: entry.get("status") for entry in self.get("backlog.json")["tasks"]}

    def open(self, **given):
        return linx.open(env=self.cli.env, **given)

    def planning(self, client, *, request="", **options):
        """The Run that makes the plan. `options` are those of RunOptions."""
        chosen = RunOptions(**options)
        return self.watched(
            client.loop.plan(self.repo, "docs", engine="fake", request=request, options=chosen)
        )

    async def start(self, client, **options):
        """Plan, confirm, and return the Run."""
        return self.watched(client.loop.run(await self.planning(client, **options)))

    async def run(self, **options):
        async with self.open() as client:
            return await (await self.start(client, **options))

    async def ask(self, query, **arguments):
        """`status`, `next`, `backlog`, `issues` or `deliveries`, as another client sees it."""
        async with self.open() as client:
            return await getattr(client.loop, query)(self.repo, **arguments)

    def watched(self, run):
        run.subscribe(self.events.append)
        return run

    def seen(self, type):
        return [event for event in self.events if event.type == type]

    def notices(self):
        return [(event.kind.value, event.detail) for event in self.seen("run.notice")]

    def calls(self, phase=None):
        """The Task id of each prompt in a phase, or with no phase, each prompt's phase."""
        metas = [params["_meta"]["linx"] for params in self.agent.received("session/prompt")]
        return [m["taskId"] if phase else m["phase"] for m in metas if phase in (None, m["phase"])]

    def briefs(self, phase):
        pairs = zip(self.calls(), self.agent.prompts(), strict=False)
        return [text for called, text in pairs if called == phase]

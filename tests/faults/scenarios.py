"""What a round does, and what it checks after each command.

Each failed check begins with what broke: `lost`, `doubled` or `unproven`. The checks read a copy of
the home, so that the next command meets all that a fault left, and may be struck as it recovers.
"""

import asyncio
import contextlib
import http.client
import json
import os
import re
import shlex
import shutil
import signal
import socket
import threading
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import attrs

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.approval import Approval
from linx.domain.delivery.issue import Delivery
from tests.faults.injection import FULL, cut_off_agent
from tests.support.cli import KEY
from tests.support.fake_agent import PROGRAM, FakeAgent
from tests.support.killing import assert_sound
from tests.support.loop import LoopProject, answers, do, task, verdict, work
from tests.support.processes import alive
from tests.support.raw_server import DONE, Answer, chunk, serving
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, make_repo, write
from tests.support.waiting import wait_until
from tests.support.web import in_store, request_ids

WORDS = [f"词{number} " for number in range(12)]
REPLY = "".join(WORDS)
COMMANDS_IN_A_ROUND = 20


@attrs.frozen
class Stored:
    """What the next command would find. `turns` has each prompt with the replies to it."""

    turns: list
    approvals: list
    deliveries: list


def stored(round):
    """Open a copy of the home as any command would, and return what it holds."""
    copy = round.folder / f"copy-{len(round.log)}"
    # git or a backup may outlive a command for a moment, and still be at work in these.
    not_records = shutil.ignore_patterns("worktrees", "checkpoints", "run", "*.sock", "*.backups")
    shutil.copytree(round.cli.home, copy, ignore=not_records, symlinks=True)

    async def read():
        turns = []
        async with linx.open(env=round.cli.env | {"LINX_HOME": str(copy)}) as client:
            for record in await client.sessions.recent(limit=100):
                for message in await client.sessions.messages(record.id):
                    if message.role == "user":
                        turns.append((message.text, []))
                    else:
                        turns[-1][1].append(message)
        store = SqliteStore(copy / "pod.sqlite")
        try:
            return Stored(turns, await store.list(Approval), await store.list(Delivery))
        finally:
            await store.close()

    found = asyncio.run(read())
    assert_sound(copy)
    shutil.rmtree(copy, ignore_errors=True)
    return found


def assert_agents_end(agent):
    pids = [start["pid"] for start in agent.starts()]
    wait_until(lambda: not any(map(alive, pids)), "the agents to end")


def _check_ledger(ran, approvals):
    """Check the words that commands `echo WORD >> LEDGER` wrote. Return those that were allowed."""
    allowed = {each.request.command.split()[1] for each in approvals if each.status == "approved"}
    assert len(ran) == len(set(ran)), f"doubled: a command ran twice: {ran}"
    assert allowed >= set(ran), f"unproven: {set(ran) - allowed} ran with no stored Approval"
    return allowed


# Chat and Sessions.


class SlowModel:
    """Streams REPLY word by word, and has `command` run halfway if there is one.

    A stream is cut off once it is no longer in `streams`.
    """

    def __init__(self):
        self.streams, self.command, self._lock = [], None, threading.Lock()

    def answer(self, body):
        if body is None:  # linx was killed before it had sent all of its request.
            return Answer(())
        if self.command and body["messages"][-1]["role"] != "tool":
            function = {"name": "bash", "arguments": json.dumps({"command": self.command})}
            call = {"index": 0, "id": os.urandom(4).hex(), "function": function}
            return Answer(self._stream(WORDS[:6], chunk("tool_calls", tool_calls=[call])))
        return Answer(self._stream(WORDS[6:] if self.command else WORDS, chunk("stop")))

    def cut(self, *_):
        with self._lock:
            streams, self.streams = self.streams, []
        return bool(streams)

    def _stream(self, words, ending):
        self.streams = [stream := object()]
        for word in words:
            yield chunk(content=word)
            time.sleep(0.003)
            if stream not in self.streams:
                return
        if self.cut():
            yield ending + DONE


@contextlib.contextmanager
def _connected_model(round):
    model = SlowModel()
    with serving() as server:
        server.answer(model.answer)
        url = f"{server.url}/v1"
        round.run("ai", "connect", "gw", "--base-url", url, "--api-key", KEY, "--model", "m")
        yield model


def chat(round):
    """Turns of a chat, most of them in one Thread."""
    with _connected_model(round) as model:
        _turns(round, "chat", ["chat"], drop=model.cut, prepare=model.cut)


def built_in(round):
    """Turns of the built-in agent, which runs a command in each."""
    with _connected_model(round) as model:

        def prepare(command):
            model.cut()
            model.command = command

        _agent_turns(round, [], drop=model.cut, prepare=prepare)


def backend(round):
    """Turns of a backend, which runs a command in each."""
    agent = FakeAgent(round.folder / "agent")
    round.cli.configure(agent.toml())

    def prepare(command):
        steps = [step for word in WORDS for step in ({"text": word}, {"sleep": 0.002})]
        steps.insert(len(steps) // 2, {"run": command})
        agent.script(fallback=steps, load=True)

    _agent_turns(round, ["--backend", "fake"], drop=cut_off_agent, prepare=prepare)
    assert_agents_end(agent)


def _agent_turns(round, options, *, drop, prepare):
    """Each turn's command adds its prompt to a ledger, which is on neither of the small disks."""
    ledger = round.folder / "ledger"
    ledger.touch()
    make_repo(round.cli.cwd, {"README": "Hello\n"})

    def check(found, results):
        _check_ledger(ran := ledger.read_text().split(), found.approvals)
        statuses = {approval.id: approval.status for approval in found.approvals}
        assert "pending" not in statuses.values(), "lost: a request waits for a dead process"
        for prompt, result in results.items():
            for event in result.events("approval.decided"):
                assert event["approvalId"] in statuses, f"lost: the decision in {prompt}"
            completed = [e for e in result.events("tool.update") if e["status"] == "completed"]
            assert prompt in ran or not completed, f"unproven: the command of {prompt} never ran"
            if result.code == 0 and result.fault != FULL:
                assert prompt in ran, f"lost: the command of {prompt}"

    _turns(
        round,
        "Session",
        [*options, "--allow", "*"],
        drop=drop,
        prepare=lambda prompt: prepare(f"echo {prompt} >> {shlex.quote(str(ledger))}"),
        check=check,
    )


def _turns(round, area, command, *, drop, prepare, check=None):
    """The first turn and the last have no fault. The first shows how many steps a turn takes."""
    results, steps = {}, 0
    for number in range(COMMANDS_IN_A_ROUND):
        prompt = f"prompt-{number}"
        fault = round.fault(area, steps, drop) if 0 < number < COMMANDS_IN_A_ROUND - 1 else None
        goes_on = ["--continue"] if number and round.chance.random() < 0.7 else []
        prepare(prompt)
        results[prompt] = round.start(*command, "--json", *goes_on, prompt, fault=fault).wait()

        found, steps = stored(round), max(steps, results[prompt].steps)
        for each, result in results.items():
            _check_turn(each, result, [replies for text, replies in found.turns if text == each])
        if check:
            check(found, results)
        if number and fault is None:
            return


def _check_turn(prompt, result, copies):
    assert len(copies) <= 1, f"doubled: {prompt} is stored twice"
    if given_back := re.search("Not sent: (.*)|message is saved in (.*)", result.stderr):
        assert not copies, f"doubled: {prompt} is stored, and its writer is told to send it again"
        assert prompt == (given_back[1] or Path(given_back[2]).read_text()), f"lost: {prompt}"
    elif result.code >= 0 or result.events("turn.started"):
        assert copies, f"lost: {prompt} is neither stored nor given back"
    replies = copies[0] if copies else []
    text, calls = "".join(each.text for each in replies), [t.id for r in replies for t in r.tools]
    assert REPLY.startswith(text), f"doubled: the reply to {prompt} is {text!r}"
    assert len(calls) == len(set(calls)), f"doubled: a tool call of {prompt}"
    if result.code == 0 or "end_turn" in [e["reason"] for e in result.events("turn.ended")]:
        assert text == REPLY, f"unproven: {prompt} ended well, with the reply {text!r}"
    if text and text != REPLY:
        assert replies[-1].status == "incomplete", f"unproven: half a reply to {prompt} is whole"
    # On a full disk, a reply that is shown and cannot be kept ends in an error that says so.
    if result.fault != FULL:
        shown = _shown_text(result)
        assert text.startswith(shown), f"lost: {shown!r} was shown for {prompt}, {text!r} is kept"
        for event in result.events("tool.call"):
            assert event["id"] in calls, f"lost: a tool call of {prompt}"


def _shown_text(result):
    """Return the text on the screen, less what the agent took back to say it again."""
    whole, unfinished = "", ""
    for event in result.events():
        if event["type"] == "assistant.delta":
            unfinished += event["text"]
        elif event["type"] == "assistant.done":
            whole, unfinished = whole + unfinished, ""
        elif event["type"] == "assistant.restarted":
            unfinished = ""
    return whole + unfinished


# The loop.


def loop(round):
    """Two nights in one repo, with up to four workers. Few faults get a short night."""
    _nights(round, LoopProject(round.cli), "loop", ["--jobs", round.chance.choice([1, 2, 2, 4])])


def sandbox(round):
    """The same, with agents and checks in the sandbox."""
    project = LoopProject(round.cli)
    read, change = json.dumps([str(PROGRAM)]), json.dumps([str(project.agent.folder)])
    round.cli.configure(f"{project.agent.toml()}[sandbox]\nread = {read}\nwrite = {change}\n")
    _nights(round, project, "sandbox", ["--sandbox", "--jobs", round.chance.choice([1, 2])])


def _nights(round, project, area, options):
    mine = leave_work_in_progress(project.repo)
    commits = round.chance.random() < 0.5
    before, accepted = git_state(project.repo), set()
    command = ["loop", *project.arguments, *options, *(["--commit"] if commits else [])]
    for night, ids in enumerate(["abc"[: round.wanted], "xy"]):
        write(project.repo, {"docs/plan.md": f"# Night {night}\n\nWrite {ids}.\n"})
        needs, possible = _script_backlog(round.chance, project, ids)
        right_code = 0 if possible == set(ids) else 4
        while True:
            # A night takes over a thousand steps, and each command goes on where the last ended.
            steps = round.chance.choice([200, 400, 800])
            fault = round.fault(area, steps, cut_off_agent, goes_on=True)
            result = round.start(*command, "-y", "--json", fault=fault).wait([right_code])

            _follow(result, needs, accepted)
            accepted = _check_accepted(round, project, accepted)
            assert accepted & set(ids) <= possible, f"unproven: {accepted} are accepted"
            assert mine.items() <= files_in(project.repo).items(), "lost: the user's own files"
            assert result.code != 0 or set(ids) <= accepted, f"unproven: exit 0 with {accepted}"
            ended = result.code == right_code and accepted >= possible and result.fault != FULL
            if ended or result.fault is None:
                break
        assert accepted & set(ids) == possible, f"lost: {possible - accepted} never got done"
        done = {id for id, status in project.statuses().items() if status == "done"}
        assert done & set(ids) == possible, f"lost: backlog.json has {done} as done"
        files = files_in(project.repo).keys() - {"docs/plan.md", *mine}
        assert files == {f"{id}.txt" for id in accepted}, f"unproven: {files} are in the folder"
        if commits:
            subjects = sorted(git(project.repo, "log", "--format=%s").splitlines())
            right = ["Start", *(f"Write {id}" for id in sorted(accepted))]
            assert subjects == right, f"doubled or lost: the commits are {subjects}"
        else:
            assert git_state(project.repo) == before, "lost: the user's index, branches or stash"
        assert len(git(project.repo, "worktree", "list").splitlines()) == 1, "a worktree is left"
        if not round.wants_more:
            break
    if area == "loop":
        # In the sandbox, an agent knows only its pid in there.
        assert_agents_end(project.agent)


def _script_backlog(chance, project, ids):
    """Script Tasks that depend on each other and fare in any way.

    Return what each depends on, and the ids of those that can be done.
    """
    tasks, rules, possible = [], [], set()
    for id in ids:
        needs = [other["id"] for other in tasks if chance.random() < 0.3]
        entry = task(id, dependsOn=needs, verify=[f"grep -qx {id} {id}.txt"])
        fates = {
            "fine": [],
            "lazy": [work(id, [{"text": "Done!"}], do(id))],
            "doubted": [answers("review", verdict(entry, "uncertain"), verdict(entry), task=id)],
            "lying": [work(id, [{"text": "Done!"}])],
            "rejected": [answers("review", verdict(entry, verdict="blocked"), task=id)],
        }
        fate = chance.choice(["fine"] * 4 + list(fates))
        tasks.append(entry)
        rules += fates[fate]
        if fate not in ("lying", "rejected") and set(needs) <= possible:
            possible.add(id)
    project.script(*tasks, rules=rules)
    return {each["id"]: set(each["dependsOn"]) for each in tasks}, possible


def _follow(result, needs, accepted):
    """Check the order of a run's Tasks, and add to `accepted` those that it showed as such."""
    for event in result.events():
        if event["type"] == "task.started":
            id = event["taskId"]
            assert id not in accepted, f"doubled: {id} was started again"
            assert needs[id] <= accepted, f"unproven: {id} started before {needs[id]}"
        elif event["type"] == "task.ended" and event["delivery"]["state"] == "accepted":
            accepted.add(event["taskId"])


def _check_accepted(round, project, known):
    """Check the evidence and the files of each accepted Task, and return their ids."""
    accepted = [each for each in stored(round).deliveries if each.state == "accepted"]
    ids, files = [each.task_id for each in accepted], files_in(project.repo)
    assert len(ids) == len(set(ids)), f"doubled: {ids} are accepted"
    assert known <= set(ids), f"lost: {known} were accepted, and {ids} are stored"
    for delivery in accepted:
        id, attempt = delivery.task_id, delivery.attempts[-1]
        assert files.get(f"{id}.txt") == f"{id}\n".encode(), f"lost: the work of {id}"
        assert [check.passed for check in attempt.checks] == [True], f"unproven: {id}'s check"
        assert attempt.review.verdict == "complete", f"unproven: {id}'s review"
    if (project.folder / "backlog.json").exists():
        done = {id for id, status in project.statuses().items() if status == "done"}
        assert done <= set(ids), f"unproven: backlog.json has {done} as done"
    return set(ids)


# Undo.

_ORIGINAL = {"kept.txt": "1\n2\n3\n4\n5\n6\n", "gone.txt": "old\n", "early.txt": "before\n"}
_EARLIER = {"early.txt": "after\n"}
_CHANGE = {"kept.txt": "one\n2\n3\n4\n5\n6\n", "gone.txt": None, "a.txt": "a\n"}
# So that many faults come while the files are written.
_CHANGE |= {f"new/{number}.txt": f"{number}\n" for number in range(12)}


def undo_turn(round):
    """`/undo` and `/redo` of the second of two turns."""
    agent = FakeAgent(round.folder / "agent")
    round.cli.configure(agent.toml())
    make_repo(round.cli.cwd, _ORIGINAL)
    command = ["--backend", "fake", "--allow", "*", "--plain"]
    agent.script(
        {"match": "first", "steps": _writes(_EARLIER)}, fallback=_writes(_CHANGE), load=True
    )
    round.run(*command, input="first\n")
    round.run(*command, "--continue", input="second\n")

    def start(verb, fault):
        return round.start(*command, "--continue", input=f"/{verb}\n", fault=fault)

    _reversals(round, start)


def undo_task(round):
    """`linx loop undo` and `redo` of the second of two Tasks."""
    project = LoopProject(round.cli, _ORIGINAL)
    first = task("first", verify=["grep -q after early.txt"])
    rules = [work("first", _writes(_EARLIER)), work("a", _writes(_CHANGE))]
    project.script(first, task("a", dependsOn=["first"]), rules=rules)
    round.run("loop", *project.arguments, "-y")

    def start(verb, fault):
        return round.start("loop", verb, fault=fault)

    def check(undone, said_so):
        if not said_so:
            # Any command finishes the records of a reversal that was cut short.
            round.run("loop", "status")
        states = [(each.task_id, each.state) for each in stored(round).deliveries]
        right = [("a", "undone" if undone else "accepted"), ("first", "accepted")]
        assert sorted(states) == right, f"unproven: the Deliveries are {states}"
        assert (project.statuses()["a"] != "done") == undone, "unproven: backlog.json"

    _reversals(round, start, check=check)


def _writes(files):
    steps = [{"write": path, "content": content} for path, content in files.items()]
    return [*steps, {"text": "Written."}]


def _reversals(round, start, check=None):
    """Undo and redo in turn. As a person would, repeat a command if the files are not right yet."""
    repo = round.cli.cwd
    leave_work_in_progress(repo)
    write(repo, {"kept.txt": "one\n2\n3\n4\n5\nmy edit\n"})
    state, done = git_state(repo), files_in(repo)
    undone = {path: data for path, data in done.items() if path not in _CHANGE}
    undone |= {"kept.txt": b"1\n2\n3\n4\n5\nmy edit\n", "gone.txt": b"old\n"}
    undoing, steps = True, 0
    for number in range(COMMANDS_IN_A_ROUND):
        fault = round.fault("undo", steps) if 0 < number < COMMANDS_IN_A_ROUND - 1 else None
        wanted = undone if undoing else done
        result = start("undo" if undoing else "redo", fault).wait()

        files, steps = files_in(repo), max(steps, result.steps)
        for path in done | undone:
            either = (done.get(path), undone.get(path))
            assert files.get(path) in either, f"lost or doubled: {path} is {files.get(path)}"
        assert git_state(repo) == state, "lost: the user's index, branches or stash"
        said_so = result.code == 0 or "a.txt" in result.stdout
        assert files == wanted or not said_so, f"unproven: it said it was done, and left {files}"
        if files == wanted:
            if check:
                check(undoing, said_so)
            undoing = not undoing
        if number and fault is None:
            return


# The web page.


class Phone:
    """A browser's requests, on connections that can be cut while it waits for the answer."""

    def __init__(self, port):
        self.port, self.cookie, self.told = port, "", ""
        self._waiting, self._lock = None, threading.Lock()

    def ask(self, path, **form):
        """GET a page or POST a form. Return the status and the body, or 0 if no answer came."""
        headers = {"Cookie": self.cookie, "Origin": f"http://127.0.0.1:{self.port}"}
        if form:
            headers["Accept"] = "application/json"
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            try:
                connection.request("POST" if form else "GET", path, urlencode(form), headers)
                self._waiting = connection.sock
                response = connection.getresponse()
                body = response.read().decode()
            except (OSError, http.client.HTTPException):
                return 0, ""
            finally:
                with self._lock:
                    self._waiting = None
        self.cookie = response.getheader("Set-Cookie", self.cookie).partition(";")[0]
        self.told += body if response.status >= 400 else ""
        return response.status, body

    def cut(self, _):
        with self._lock, contextlib.suppress(OSError):
            if self._waiting:
                self._waiting.shutdown(socket.SHUT_RDWR)
                return True
        return False


def web(round):
    """A browser decides an agent's requests, while `linx web` is struck and started again."""
    agent, ledger = FakeAgent(round.folder / "agent"), round.folder / "ledger"
    round.cli.configure(agent.toml())
    ledger.touch()
    # Below the ports that the system hands out, and apart from that of another job.
    phone, acknowledged, asker = Phone(10_000 + os.getpid() % 20_000), {}, None
    for number in range(COMMANDS_IN_A_ROUND):
        # A full disk may end the Session too.
        if asker is None or not asker.running:
            asker = _start_asking(round, agent, ledger, prefix := f"s{number}-")
        fault = round.fault("web page", 70, phone.cut) if number < COMMANDS_IN_A_ROUND - 1 else None
        server = round.start("web", "--port", phone.port, fault=fault)
        _browse(round, server, asker, phone, acknowledged, until_struck=fault is not None)
        server.signal(signal.SIGINT)
        server.wait([130], also_said=phone.told)
        phone.told = ""

        ran = ledger.read_text().split()
        # The Session is still writing, so a copy of the home could be torn.
        approvals = {each.id: each for each in in_store(round.cli, lambda s: s.list(Approval))}
        allowed = _check_ledger(ran, approvals.values())
        for id, verdict_given in acknowledged.items():
            decision = approvals[id].decision
            assert decision and decision.verdict == verdict_given, f"lost: {verdict_given} for {id}"
        if fault is None:
            break

    def all_allowed_have_run():
        # On a full disk linx cannot record that it passed on a yes, so it refuses and says so.
        refused = re.findall(r"linx refused `echo (\S+)", asker.stdout)
        settled = {*ledger.read_text().split(), *refused}
        return all(name in settled for name in allowed if name.startswith(prefix))

    wait_until(lambda: all_allowed_have_run() or not asker.running, "the allowed commands")


def _start_asking(round, agent, ledger, prefix):
    def ask(number):
        return {"run": f"echo {prefix}{number} >> {shlex.quote(str(ledger))}"}

    agent.script(fallback=[{"together": [ask(n + k) for k in range(4)]} for n in range(0, 400, 4)])
    asker = round.start("--backend", "fake", "--approval-timeout", 600, "--json", "Go")
    wait_until(lambda: "approval.required" in asker.stdout, "a request")
    return asker


def _browse(round, server, asker, phone, acknowledged, *, until_struck):
    """Decide requests until the fault has come, and once more. Note what the page confirms."""
    wait_until(lambda: "\n" in server.stdout or not server.running, "the address")
    while server.running:
        is_last = server.reached_fault or not until_struck or not asker.running
        if not phone.cookie:
            address = urlsplit(server.stdout.partition("\n")[0])
            phone.ask(f"{address.path}?{address.query}")
        signed_in = bool(phone.cookie)
        status, page = phone.ask("/")
        assert not signed_in or status in (0, 200, 500), f"lost: the sign-in, with status {status}"
        for id in request_ids(page)[:2]:
            # Whoever gets no answer taps again, and not always the same button.
            for _ in range(2):
                choice = round.chance.choice(["accept", "decline"])
                status, body = phone.ask(f"/requests/{id}", verdict=choice)
                if status == 200 and json.loads(body)["ok"]:
                    first = acknowledged.setdefault(id, choice)
                    assert first == choice, f"doubled: {id} was decided both ways"
                    if round.chance.random() < 0.8:
                        break
        if is_last:
            return
        if not request_ids(page):
            time.sleep(0.05)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (chat, backend, loop, built_in, undo_turn, web, undo_task, sandbox)
}

"""A mirror on disk: what a kill leaves of it, and how a run with several leads is read from it."""

from datetime import UTC, datetime

import attrs
import pytest

from linx.adapters.detached.mirrors import FileMirrors
from linx.adapters.detached.run_store import FileRunStore
from linx.domain.delivery import events
from linx.domain.delivery.backlog import Summary
from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.delivery.result import ClusterState, ClusterStatus, Ending, RunResult
from linx.domain.delivery.run_view import RunRecord, RunView
from linx.domain.events import AssistantDelta, ErrorOccurred, TurnStarted
from linx.domain.masking import Secrets
from linx.domain.thread import Author
from linx.ports.mirror import MirrorState

NOW = datetime(2027, 1, 4, tzinfo=UTC)
FIRST = MirrorState(commit="1", record=RunRecord(id="run", repo="/shop", started=NOW, pid=0))
SECOND = attrs.evolve(FIRST, commit="2")
HANDED = events.ClusterChanged(
    cluster=ClusterStatus(name="home", run_id="run", state=ClusterState.HANDED_OVER)
)
ENDED = events.RunEnded(result=RunResult(ending=Ending.FINISHED))
PROMPT = TurnStarted(message_id="m", text="Go.", author=Author.USER)


def said(event, session_id="s"):
    return events.WorkerEvent(
        task_id="a", phase=events.Phase.TASK, session_id=session_id, event=event
    )


@pytest.fixture
def runs(tmp_path):
    return FileRunStore(tmp_path, lambda repo: "shop", Secrets(), pytest.fail, lambda repo: repo)


@pytest.fixture
async def mirror(runs):
    files = FileMirrors(runs, Secrets()).open("home", "run", "/shop")
    async with files.locked():
        files.extend(FIRST, [HANDED], [said(PROMPT)])
        yield files


async def test_a_log_that_no_process_writes_is_live_until_the_run_has_ended(runs, mirror):
    log = runs.open("run")
    assert log.live

    mirror.extend(SECOND, [ENDED], [])
    log.catch_up()

    assert not log.live
    assert log.view.cluster.state is ClusterState.ENDED


async def test_what_a_killed_writer_added_is_there_once_after_the_next(runs, mirror):
    save = mirror._save

    def die_before_the_end(saved):
        if saved.state == SECOND:
            raise KeyboardInterrupt
        save(saved)

    mirror._save = die_before_the_end
    with pytest.raises(KeyboardInterrupt):
        mirror.extend(SECOND, [ENDED], [said(AssistantDelta("你好"))])
    again = FileMirrors(runs, Secrets()).open("home", "run", "/shop")
    assert again.replay() == (FIRST, [HANDED])

    again.extend(SECOND, [ENDED], [said(AssistantDelta("你好"))])

    logged = runs.events("/shop", "run")
    assert [(each.number, each.event) for each in logged] == [(1, HANDED), (2, ENDED)]
    (turn,) = FileMirrors(runs, Secrets()).output("run", "s").turns()
    assert (turn.prompt.text, turn.events) == ("Go.", [AssistantDelta("你好")])


@pytest.mark.parametrize("lost", ["state.json", "run.jsonl"])
async def test_a_damaged_mirror_begins_anew(runs, mirror, tmp_path, lost):
    next(tmp_path.rglob(lost)).write_bytes(b"\xff")
    assert mirror.state() == MirrorState()

    mirror.extend(FIRST, [HANDED], [said(PROMPT)])

    assert [each.event for each in runs.events("/shop", "run")] == [HANDED]
    assert len(FileMirrors(runs, Secrets()).output("run", "s").turns()) == 1


async def test_a_session_s_id_from_another_machine_is_no_path(runs, mirror, tmp_path):
    mirror.extend(SECOND, [], [said(PROMPT, "../../out")])

    assert {path.parent.name for path in tmp_path.rglob("*out.jsonl")} == {"run.mirror"}
    assert len(FileMirrors(runs, Secrets()).output("run", "../../out").turns()) == 1


def test_a_new_lead_says_anew_what_is_at_work():
    task, summary = Task(id="a", title="A", created=NOW), Summary()
    started = events.RunStarted(
        issue_id="i",
        repo="/shop",
        engine="e",
        jobs=1,
        resumed=False,
        tasks=(task,),
        summary=summary,
    )
    at_work = events.TaskStarted(
        task_id="a", title="A", worker=1, backend="e", claim=False, summary=summary
    )
    # Its lead was lost between landing it and saying so.
    done = attrs.evolve(task, status=TaskStatus.DONE)

    view = RunView.of(
        [HANDED, started, at_work, attrs.evolve(started, resumed=True, tasks=(done,))]
    )

    assert view.running == {}
    assert view.tasks["a"].status is TaskStatus.DONE
    assert view.started == started


async def test_a_secret_that_only_this_machine_knows_is_in_no_file_of_a_mirror(runs):
    secrets, error = Secrets(), "It failed with sk-planted-0123456789."
    secrets.add("sk-planted-0123456789")
    files = FileMirrors(runs, secrets).open("home", "run", "/shop")

    async with files.locked():
        files.extend(attrs.evolve(FIRST, error=error), [ErrorOccurred(message=error)], [])

    state, (logged,) = files.replay()
    assert state.error == "It failed with [secret]."
    assert logged.message == "It failed with [secret]."

"""The pages of runs: the list, one run, one of its Tasks, and what a person asks of them.

Each page draws a bounded part of a run, so a long run opens as fast as a short one.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import attrs

from linx._util.text import dollars
from linx.domain.delivery import events
from linx.domain.delivery.issue import Task, TaskStatus
from linx.domain.delivery.result import ClusterState
from linx.domain.delivery.run_view import RunOverview, TaskView
from linx.domain.delivery.steering import Instruction, TaskAction, actions_for
from linx.domain.errors import BadInput, NotFound
from linx.frontends.web import activity
from linx.frontends.web.guard import safe_redirect_path
from linx.frontends.web.handler import ActionResult, PageContext, WebPage
from linx.frontends.web.inbox import TYPED_LIMIT
from linx.presentation.report.page import anchor
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import (
    attention_lines,
    cluster_in_words,
    describe,
    describe_receipt,
    pull_request_state,
    short_list,
)

if TYPE_CHECKING:
    from linx.app import OpenRun

_RUNS_ON_HOME_PAGE = 5
_RUNS_A_PAGE = 20
_TASKS_A_PAGE = 20
# In characters: the end of what a worker last said, on the run's page.
_PREVIEW_CHARS = 240
# The filters of a run's Tasks. Without one, they are listed in this order.
_GROUPS = {
    "stuck": (TaskStatus.FAILED, TaskStatus.BLOCKED),
    "open": (TaskStatus.IN_PROGRESS, TaskStatus.PENDING),
    "done": (TaskStatus.DONE,),
}


@attrs.frozen(kw_only=True)
class TaskLine:
    """A Task in a list. `mark` is the one word for how it stands."""

    id: str
    title: str
    address: str
    mark: str
    facts: Sequence[str]
    # What its worker last said, and the tool that it last called.
    said: str = ""
    tool: str = ""


async def recent(context: PageContext) -> dict[str, Any]:
    """Return what the first page needs to show the latest `runs`."""
    return {"runs": await _listed(context, _RUNS_ON_HOME_PAGE, 0)}


async def show_list(context: PageContext) -> WebPage:
    number = context.page_number()
    runs = await _listed(context, _RUNS_A_PAGE + 1, (number - 1) * _RUNS_A_PAGE)
    facts = {
        "runs": runs[:_RUNS_A_PAGE],
        "number": number,
        "has_more": len(runs) > _RUNS_A_PAGE,
    }
    return WebPage("runs.html", context.translator("runs.title"), facts, section="runs")


async def show_run(context: PageContext) -> WebPage:
    run, translator = await _followed_run(context), context.translator
    view, overview, pull = run.view, run.overview, run.view.pull_request
    pull = pull.from_record() if pull and not overview.live else pull
    at_work = [id for id in view.running if id in view.tasks] if overview.live else []
    statuses = view.tasks.statuses()
    groups = {
        name: [id for id, status in statuses.items() if status in wanted and id not in at_work]
        for name, wanted in _GROUPS.items()
    }
    show = show if (show := context.query.get("show", "")) in groups else "all"
    groups = {"all": [id for ids in groups.values() for id in ids], **groups}
    pages = max(math.ceil(len(groups[show]) / _TASKS_A_PAGE), 1)
    number = min(context.page_number(), pages)
    shown = groups[show][(number - 1) * _TASKS_A_PAGE : number * _TASKS_A_PAGE]
    working = await _task_lines(context, run, at_work)
    facts = {
        **run_facts(run),
        "tasks": await _task_lines(context, run, shown),
        "counts": {name: len(ids) for name, ids in groups.items()},
        "show": show,
        "number": number,
        "pages": pages,
        "has_filters": len(groups["all"]) > _TASKS_A_PAGE,
        "pull_state": pull and pull_request_state(pull, translator),
        "cluster_note": await _cluster_note(context, run),
        "notice": describe(view.notice, translator) if view.notice and overview.live else None,
        "concerns": attention_lines(view.result.attention, translator) if view.result else [],
        "link_to_task": partial(_link_to_task, run),
        "cost": dollars(view.usage.cost) if view.usage.cost else "",
        "at_work": [await _with_output(context, run, line) for line in working],
        "items": await _waiting(context, run),
    }
    return WebPage("run.html", overview.project, facts, section="runs")


async def show_task(context: PageContext) -> WebPage:
    run, translator, id = (
        await _followed_run(context),
        context.translator,
        context.query.get("id", ""),
    )
    history, tasks = context.app.run_history, run.view.tasks
    if id not in tasks:
        raise NotFound(translator("runs.no_task", id=id))
    task, present = tasks[id].task, await history.present_task(run, id)
    steers: Sequence[str] = ()
    # The steps have them only once a worker has got them, which can take its whole turn.
    if present and present.status in _GROUPS["open"]:
        steers_for = partial(history.steers_for, run, present)
        await context.follow(("steers", run.id, id), steers_for, stored=True)
        steers = await steers_for()
    needs = [each for each in task.depends_on if each in tasks]
    needed_by = [other for other, each in tasks.items() if id in each.task.depends_on]
    facts = {
        **run_facts(run),
        "task": task,
        "anchor": anchor,
        "line": (await _task_lines(context, run, [id]))[0],
        "present": present,
        "steers": steers,
        "since": _change_since(run, tasks[id], present, translator),
        "actions": actions_for(present) if present else (),
        "needs": await _task_lines(context, run, needs),
        "needed_by": await _task_lines(context, run, needed_by),
        "items": await _waiting(context, run, id),
        **await activity.facts(context, run, id),
    }
    return WebPage("run_task.html", task.title, facts, section="runs")


async def show_log(context: PageContext) -> WebPage:
    run = await _followed_run(context)
    facts = {**run_facts(run), "task": None, **await activity.facts(context, run, None)}
    return WebPage("run_task.html", context.translator("runs.log"), facts, section="runs")


async def instruct(context: PageContext) -> ActionResult:
    """Steer, retry, skip or undo a Task, and say what will happen next."""
    action, task_id, text = context.text("action"), context.text("task"), context.text("text")
    if action not in set(TaskAction) or not task_id:
        raise BadInput(context.translator("runs.bad_action"))
    if len(text) > TYPED_LIMIT:
        raise BadInput(context.translator("runs.too_long", most=TYPED_LIMIT))
    instruction = Instruction(action=TaskAction(action), task_id=task_id, text=text)
    receipt = await context.app.run_history.instruct((await named_run(context)).id, instruction)
    return back(
        context,
        " ".join(describe_receipt(receipt, context.translator, context.translator.command())),
    )


async def stop(context: PageContext) -> ActionResult:
    await context.app.run_history.stop((await named_run(context)).id)
    return back(context, context.translator("ending.stopped"))


async def retry_now(context: PageContext) -> ActionResult:
    await context.app.run_history.retry_now(context.path["run_id"])
    return back(context, context.translator("runs.retrying"))


def back(context: PageContext, message: str) -> ActionResult:
    """Return to the page that sent the form, or else to the run's."""
    return ActionResult(
        safe_redirect_path(context.text("back") or f"/runs/{context.path['run_id']}"), message
    )


async def named_run(context: PageContext) -> "OpenRun":
    """Open the run that the address names, or raise NotFound in the page's language."""
    try:
        run = await context.app.run_history.open(context.path["run_id"])
    except NotFound as error:
        raise NotFound(context.translator("runs.no_run", id=context.path["run_id"])) from error
    # The next steps that its pages suggest depend on where it runs.
    on_cluster = run.view.cluster is not None
    context.translator = attrs.evolve(
        context.translator, branch=run.overview.branch, on_cluster=on_cluster
    )
    return run


def task_address(run: "OpenRun", task_id: str) -> str:
    return f"/runs/{run.id}/task?{urlencode({'id': task_id}, errors='replace')}"


def run_facts(run: "OpenRun") -> dict[str, Any]:
    """Return what every page about one run needs."""
    return {
        "run": run.overview,
        "view": run.view,
        "damaged": run.log.damaged,
        "address": f"/runs/{run.id}",
    }


async def _cluster_note(context: PageContext, run: "OpenRun") -> str:
    """Say how a run's cluster stands, or once the run has ended, how to get its work."""
    history = context.app.run_history
    if run.view.cluster is None:
        return ""
    await context.follow(("unpulled", run.id), partial(history.is_unpulled, run), stored=True)
    if run.view.is_away or await history.is_unpulled(run):
        return cluster_in_words(run.view.cluster, context.translator, context.translator.command())
    return ""


async def _listed(context: PageContext, limit: int, skip: int) -> list[RunOverview]:
    history = context.app.run_history
    # A run writes to the store as it starts.
    await context.follow("runs", history.ids, stored=True)
    runs = await history.recent(limit=limit, skip=skip)
    for place, each in enumerate(runs):
        if each.live:
            run = await history.open(each.id)
            await context.follow(("log", run.id), partial(history.log_stamp, run))
            runs[place] = run.overview
    return runs


async def _followed_run(context: PageContext) -> "OpenRun":
    """Open the run that the address names, and follow its log, or once it has ended, its work."""
    history, run = context.app.run_history, await named_run(context)
    if not run.overview.live:
        await context.follow(("work", run.repo), partial(history.work_stamp, run), stored=True)
    if run.log.live:
        await context.follow(("log", run.id), partial(history.log_stamp, run))
        await context.follow(("output", run.id), partial(history.output_stamp, run))
    return run


async def _waiting(context: PageContext, run: "OpenRun", task_id: str | None = None) -> list[Any]:
    """Return the inbox's items that come from the run, or from one of its Tasks."""
    return [
        item
        for item in await context.app.web.inbox.waiting()
        if (origin := item.request.origin) and origin.run_id == run.id
        if task_id in (None, origin.task_id)
    ]


def _link_to_task(run: "OpenRun", id: str) -> str | None:
    return task_address(run, id) if id in run.view.tasks else None


async def _task_lines(context: PageContext, run: "OpenRun", ids: Sequence[str]) -> list[TaskLine]:
    """Return some Tasks as the log has them, but with no "proven" for work that has since gone."""
    lines = [_task_line(run, id, context.translator) for id in ids]
    gone = {} if run.overview.live else await context.app.run_history.reverted_tasks(run, ids)
    return [attrs.evolve(line, mark=gone.get(line.id, line.mark)) for line in lines]


def _task_line(run: "OpenRun", id: str, translator: Translator) -> TaskLine:
    view = run.view.tasks[id]
    facts, mark = [], _mark(run, view)
    if view.working and view.started:
        if mark == "working" and (phase := view.phase):
            facts.append(translator(f"phase.{phase.phase}"))
            facts += (
                [translator("board.attempt", number=phase.attempt)] if phase.attempt > 1 else []
            )
        started = view.started
        facts.append(translator("runs.worker", number=started.worker, backend=started.backend))
    if view.task.depends_on:
        facts.append(translator("runs.after", names=short_list(view.task.depends_on, translator)))
    if view.usage.total:
        facts.append(translator("board.tokens", count=f"{view.usage.total:,}"))
        facts += [dollars(view.usage.cost)] if view.usage.cost else []
    address = task_address(run, id)
    return TaskLine(id=id, title=view.task.title, address=address, mark=mark, facts=facts)


def _mark(run: "OpenRun", view: TaskView) -> str:
    if view.working:
        if not run.log.live or run.view.result:
            return "interrupted"
        if run.view.cluster and run.view.cluster.state is ClusterState.NO_WORKER:
            return "paused"
        if view.task.id in run.view.parked:
            return "parked"
        return "paused" if view.started and view.started.backend in run.view.waits else "working"
    if view.task.skipped:
        return "skipped"
    delivered = view.status is TaskStatus.DONE and view.delivery_id
    return view.strength if delivered else view.status


def _change_since(
    run: "OpenRun", view: TaskView, present: Task | None, translator: Translator
) -> str:
    """Say what has become of a Task since its run ended, if that is anything else."""
    if present is None:
        return translator("runs.replaced") if run.repo_exists else ""
    if view.working or (present.status, present.skipped) == (view.status, view.task.skipped):
        return ""
    status = "working" if present.status is TaskStatus.IN_PROGRESS else present.status
    return translator(
        "runs.now", state=translator(f"mark.{'skipped' if present.skipped else status}")
    )


async def _with_output(context: PageContext, run: "OpenRun", line: TaskLine) -> TaskLine:
    replies = await context.app.run_history.latest_replies(run, line.id)
    phase = run.view.tasks[line.id].phase
    # A reviewer answers in JSON.
    in_words = phase is None or phase.phase is not events.Phase.REVIEW
    said = next((each.text.strip() for each in reversed(replies) if each.text), "")
    tools = replies[-1].tools if replies else ()
    return attrs.evolve(
        line,
        said=("…" + said[-_PREVIEW_CHARS:] if len(said) > _PREVIEW_CHARS else said)
        if in_words
        else "",
        tool=tools[-1].title or tools[-1].name if tools else "",
    )

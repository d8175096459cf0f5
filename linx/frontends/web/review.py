"""The morning review: the report's own parts, with undo and redo, and long diffs on demand."""

import math
from functools import partial
from urllib.parse import urlencode

import attrs

from linx.domain.delivery.steering import TaskAction, actions_for
from linx.domain.errors import BadInput, NotFound
from linx.domain.report import TaskReport
from linx.frontends.web import runs
from linx.frontends.web.handler import ActionResult, PageContext, WebPage
from linx.presentation.report import phrases
from linx.presentation.report.page import ReportLinks, anchor, report_parts

# Each Task's changes take a call of git.
_TASKS_A_PAGE = 20
MAX_DIFF_LINES = 20_000


async def show(context: PageContext) -> WebPage | ActionResult:
    run = await runs.named_run(context)
    history, translator = context.app.run_history, context.translator
    if run.view.cluster and not run.repo_exists:
        # A worker's notification links here, on whichever machine serves the page.
        return ActionResult(f"/runs/{run.id}", "")
    await context.follow(("work", run.repo), partial(history.work_stamp, run), stored=True)
    if run.log.live:

        async def progress() -> object:
            await history.log_stamp(run)
            return run.view.summary, run.log.live

        await context.follow(("progress", run.id), progress)
    report, address = await history.review(run), f"/runs/{run.id}"
    page_of = {entry.task.id: n // _TASKS_A_PAGE + 1 for n, entry in enumerate(report.latest)}
    pages = max(math.ceil(len(page_of) / _TASKS_A_PAGE), 1)
    wanted = context.query.get("task")
    number = page_of.get(wanted or "") or min(context.page_number(), pages)
    on_page = [entry for entry in report.latest if page_of[entry.task.id] == number]
    shown = {entry.task.id: entry for entry in await history.with_changes(run, on_page)}
    report = attrs.evolve(report, tasks=tuple(shown.get(t.task.id, t) for t in report.tasks))

    def link_to_task(id: str) -> str:
        query = "" if id in shown else f"?{urlencode({'task': id}, errors='replace')}"
        return f"{query}#{anchor(id)}"

    def link_to_diff(delivery_id: str, path: str) -> str:
        query = urlencode({"delivery": delivery_id, "path": path}, errors="replace")
        return f"{address}/diff?{query}"

    # The review may call a Task `ID@N`, so the run's name for it is found by its Delivery.
    in_run = {view.delivery_id: id for id, view in run.view.tasks.items()}

    def link_to_activity(entry: TaskReport) -> str | None:
        ids = (in_run[work.delivery.id] for work in entry.work if work.delivery.id in in_run)
        return next((runs.task_address(run, id) for id in ids), None)

    links = ReportLinks(task=link_to_task, diff=link_to_diff)
    facts = {
        **runs.run_facts(run),
        "parts": report_parts(report, translator, links, all_changes=pages == 1),
        "entries": [(entry, _offered(entry), link_to_activity(entry)) for entry in shown.values()],
        "unpulled": await history.is_unpulled(run),
        "wanted": wanted,
        "number": number,
        "pages": pages,
    }
    title = translator("runs.review_title", project=report.project)
    return WebPage("review.html", title, facts, section="runs")


async def show_diff(context: PageContext) -> WebPage:
    """Show one file's diff. The review's script takes it from this page."""
    history, translator, path = (
        context.app.run_history,
        context.translator,
        context.query.get("path"),
    )
    run = await runs.named_run(context)
    changes = await history.changes(run, context.query.get("delivery", ""))
    # A file's name need not be valid Unicode, and an address must be.
    named = (c for c in changes if c.path.encode(errors="replace").decode() == path)
    if (change := next(named, None)) is None:
        raise NotFound(translator("runs.no_diff"))
    lines = phrases.patch_lines(change, MAX_DIFF_LINES, translator)
    facts = {**runs.run_facts(run), "lines": lines}
    return WebPage("review_diff.html", change.path, facts, section="runs")


async def redo(context: PageContext) -> ActionResult:
    if not (task_id := context.text("task")):
        raise BadInput(context.translator("runs.bad_action"))
    done = await context.app.run_history.redo(context.path["run_id"], task_id)
    return runs.back(
        context, context.translator("redo.done", task=f"[{done.task_id}] {done.title}")
    )


def _offered(entry: TaskReport) -> list[TaskAction]:
    """Return what the review offers for a Task. Steering one is for its own page."""
    actions = [each for each in actions_for(entry.task) if each is not TaskAction.STEER]
    # A claim of done has no work to take back.
    return [each for each in actions if entry.strength or each is not TaskAction.UNDO]

"""The analysis: what the agent that plans is told, and how its answer is read."""

import attrs

from linx._util.json_data import Fields, WrongField
from linx.domain.delivery.answers import object_in
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import (
    READ_ONLY,
    BriefContext,
    joined,
    language_line,
    listed,
    section,
)
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import Gate, Project
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import Docs
from linx.domain.loop.plan import Analysis
from linx.protocols.task_entries import read_planned_task


def analysis_brief(
    docs: Docs, background: BriefContext, backlog: Backlog, project: Project | None, gate: Gate
) -> str:
    """Return the prompt for an analysis, or without a `project`, for the closing one."""
    known = (f"{t.id} ({t.status}): {t.title}. {'; '.join(t.criteria)}" for t in backlog)
    return joined(
        _OPENING if project else _CLOSING,
        f"The code in this folder is the fact, and the docs are the target. {READ_ONLY}",
        section("The user's request", background.request),
        listed("Constraints", background.constraints),
        section("Docs", docs.as_prompt()),
        listed("The backlog so far", known),
        listed(_GATE, gate.commands) or (_NO_GATE if project else ""),
        section("Where checks run", _WHERE_CHECKS_RUN),
        section("Answer", _ANALYSIS_ANSWER),
        f"Aim for {project.min_tasks} to {project.max_tasks} Tasks, if it fits." if project else "",
        language_line(background),
    )


_OPENING = "Analysis: work out what is left to build, and split it into Tasks."
_CLOSING = (
    "Closing analysis: every Task so far is done. List only what the docs and the request still "
    "ask for and the code lacks. If that is nothing, leave `remaining` and `tasks` empty."
)
_GATE = "The gate: the user's own commands, which run for every Task, so repeat none in `verify`"
_NO_GATE = (
    "The user has named no gate. Put the repo's usual test and lint commands in `gate`, exactly as "
    "they run here. No Task may then break them."
)
_WHERE_CHECKS_RUN = """\
linx runs each `verify` command itself: in bash, at the root of this folder or of a git worktree \
of it, with the user's PATH, and with no stdin and none of their keys. Use relative paths, and \
only programs and flags that the project has. A good check fails before the work and passes after \
it: name the test file or test that the Task adds or repairs. It must not need a file that git \
ignores, unless it builds that file itself."""
_ANALYSIS_ANSWER = """\
End with one JSON object:
{"project": "",
 "summary": {"currentState": "", "implemented": [], "remaining": [], "nextAction": ""},
 "constraints": [], "gate": [],
 "requestInterpretation": {"summary": "", "priorities": [], "cautions": []},
 "repoDecision": {"compatibility": "compatible | conflict | uncertain",
                  "action": "continue_existing | confirm_rebuild | start_new", "reason": ""},
 "tasks": [{"id": "short-name", "title": "", "goal": "", "acceptance": [], "verify": [],
            "dependsOn": [], "docs": [], "paths": [], "priority": "P0 | P1 | P2 | P3",
            "risk": "low | medium | high | critical"}]}
`acceptance` is facts that a reviewer can see in the files. `verify` is shell commands, run in \
this folder, that end by themselves and pass only once the Task is done. Tasks with no `dependsOn` \
between them may run side by side. Keep the id of an unfinished Task that you plan again, give new \
work a new id, and leave out what is done. Ask for `confirm_rebuild` only if the code is a \
different project from the one in the docs."""


def read_analysis(text: str) -> tuple[Analysis, Backlog]:
    """Read the last message of an analysis as its summary and its Tasks."""
    answer = object_in(text)
    if not answer.has("tasks"):
        raise answer.missing("tasks")
    summary, decision = answer.child("summary"), answer.child("repoDecision")
    request = answer.child("requestInterpretation")
    analysis = Analysis(
        project=answer.text("project"),
        current_state=summary.text("currentState"),
        implemented=summary.texts("implemented"),
        remaining=summary.texts("remaining"),
        next_action=summary.text("nextAction"),
        constraints=answer.texts("constraints"),
        reading=request.text("summary"),
        priorities=request.texts("priorities"),
        cautions=request.texts("cautions"),
        compatibility=decision.choice("compatibility", _COMPATIBILITIES, "compatible"),
        action=decision.choice("action", _ACTIONS, "continue_existing"),
        reason=decision.text("reason"),
        gate=answer.commands("gate"),
    )
    try:
        tasks = Backlog(map(_planned_task, answer.children("tasks")))
    except BadInput as error:
        raise WrongField(str(error).removesuffix(".")) from error
    if cycle := tasks.cycle():
        raise WrongField(f"the Tasks depend on each other in a cycle: {' -> '.join(cycle)}")
    if analysis.remaining and not tasks:
        raise WrongField("summary.remaining names work, but there are no tasks")
    return analysis, tasks


_COMPATIBILITIES = ("compatible", "conflict", "uncertain")
_ACTIONS = ("continue_existing", "confirm_rebuild", "start_new")


def _planned_task(entry: Fields) -> Task:
    task = read_planned_task(entry)
    if not (entry.text("title") or entry.text("name")):
        raise entry.missing("title")
    if not task.goal:
        raise entry.missing("goal")
    return attrs.evolve(task, depends_on=tuple(id for id in task.depends_on if id != task.id))

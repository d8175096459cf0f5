"""The settings of a run that follows another, held to what the earlier one was confirmed with."""

import attrs

from linx.domain.delivery.issue import Issue
from linx.domain.delivery.policy import Policy, Project, WorktreeSetup
from linx.domain.delivery.work import RunSpec
from linx.domain.loop.held_gate import HeldGate, hold_gate
from linx.ports.loop_files import LoopFiles
from linx.services.delivery.task_store import TaskStore
from linx.services.loop.scopes import saved_for


async def settings_for(
    asked: RunSpec, store: TaskStore, files: LoopFiles, *, unread: bool
) -> tuple[RunSpec, HeldGate]:
    """Return the terms of a run in the store's scope, and how its gate differs from the last.

    `asked` has the settings as the files and options give them. If nobody reads a sheet, as under
    `-y` and for the manual commands, the run is `unread` and keeps every confirmed gate command.
    """
    spec, issue = attrs.evolve(asked, scope=store.scope), await store.unfinished_issue()
    # Without the plan that the run began with, the folder may not be the one it began with.
    if issue and saved_for(files, store.scope, asked.repo_id) is None:
        project = files.project()
        spec = _with_lost_settings(spec, issue, files.policy(), project)
        unread = unread or not (project.gate.commands or asked.options.gate)
    gate = hold_gate(
        spec.gate,
        asked.options.gate,
        continued=issue,
        issues=await store.of_all_nights(Issue),
        unread=unread,
    )
    return attrs.evolve(spec, gate=gate.gate), gate


def _with_lost_settings(spec: RunSpec, issue: Issue, policy: Policy, project: Project) -> RunSpec:
    """Return the spec with the Issue's settings wherever the files have only their defaults."""
    if issue.policy and policy == Policy():
        spec = attrs.evolve(spec, policy=spec.options.applied_to(issue.policy))
    if spec.worktree == WorktreeSetup():
        spec = attrs.evolve(spec, worktree=issue.worktree)
    if project.gate == Project().gate:
        gate = attrs.evolve(spec.gate, at=issue.gate.at, reports=issue.gate.reports)
        spec = attrs.evolve(spec, gate=gate)
    constraints = tuple(dict.fromkeys(issue.constraints + spec.background.constraints))
    docs = spec.background.docs or issue.docs
    background = attrs.evolve(spec.background, docs=docs, constraints=constraints)
    return attrs.evolve(spec, background=background)

"""Which Tasks a run may take."""

import attrs

from linx.domain.delivery.backlog import Backlog, Hindrance, Obstacle
from linx.domain.delivery.issue import Task, TaskStatus


@attrs.frozen(kw_only=True)
class Selection:
    """By default, what a confirmed run takes: every Task, and every claim of done."""

    task_id: str | None = None
    most: int | None = None
    risky: bool = True
    claims: bool = True

    def candidates(self, backlog: Backlog) -> list[Task]:
        """Claims come before all else, so that no work builds on one that is false."""
        claims = [
            task
            for task in backlog
            if task.claimed and task.status is TaskStatus.DONE
            if (task.id == self.task_id if self.task_id else self.claims)
        ]
        return claims or self.ready(backlog)

    def ready(self, backlog: Backlog) -> list[Task]:
        if self.task_id is not None:
            return [task for task in backlog.ready() if task.id == self.task_id]
        return [task for task in backlog.ready() if self.risky or task.risk == "low"]

    def applied_to(self, backlog: Backlog) -> Backlog:
        """A Task that is named is tried again, whatever became of it before."""
        if self.task_id is None or backlog[self.task_id].status is TaskStatus.DONE:
            return backlog
        return backlog.put(attrs.evolve(backlog[self.task_id], status=TaskStatus.PENDING))

    def obstacles(self, backlog: Backlog) -> tuple[Obstacle, ...]:
        if self.task_id is not None:
            return tuple(o for o in backlog.obstacles() if o.task_id == self.task_id)
        risks = (
            Obstacle(task_id=task.id, hindrance=Hindrance.RISK, names=(task.risk,))
            for task in backlog.ready()
            if not self.risky and task.risk != "low"
        )
        return (*risks, *backlog.obstacles())

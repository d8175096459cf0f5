"""Hand-written backlogs, run in this process, for tests of what a run leaves behind."""

from linx.domain.delivery.policy import RunOptions
from tests.support.loop import work


def writes(task_id, files):
    """The rule for a worker that writes these files."""
    return work(task_id, [{"write": path, "content": text} for path, text in files.items()])


async def run_backlog(client, project, *tasks, rules=(), **options):
    project.script(*tasks, rules=rules)
    project.put("backlog.json", {"tasks": tasks})
    chosen = RunOptions(**options)
    return await client.loop.run_tasks(project.repo, engine="fake", options=chosen, max_tasks=99)

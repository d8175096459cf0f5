"""Hand-written backlogs, run in this process, for tests of what a run leaves behind."""

from linx.domain.policy import RunOptions


def writes(task_id, *turns):
    """The rule for a worker that writes these files, in each of its turns."""
    steps = [[{"write": path, "content": text} for path, text in files.items()] for files in turns]
    return {"phase": "task", "task": task_id, "turns": steps}


async def run_backlog(client, shop, *tasks, **options):
    if tasks:
        shop.save("backlog.json", {"tasks": tasks})
    options = RunOptions(**options)
    return await client.loop.run_tasks(shop.repo, engine="fake", options=options, max_tasks=99)


def statuses(shop):
    return {
        task["id"]: task.get("status", "pending") for task in shop.read("backlog.json")["tasks"]
    }

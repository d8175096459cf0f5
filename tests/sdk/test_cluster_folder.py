"""What a cluster's run needs of the user's folder: its virtual environment, and its path."""

import pytest

from linx.domain.delivery.policy import WorktreeSetup
from linx.domain.errors import BadInput
from tests.sdk.test_cluster_handover import laptop
from tests.support.cluster import NAME
from tests.support.environments import installed, make_venv
from tests.support.loop import task
from tests.support.repos import write

__all__ = ["laptop"]


async def test_workers_make_the_users_virtual_environment_anew(laptop):
    installed(make_venv(laptop.repo / ".venv"), "pytest")
    plan = await laptop.plan(gate=("pytest -q",))

    parcel = await laptop.loop.pack(plan, NAME)

    command = "python3 -m venv .venv && .venv/bin/python -m pip install pytest"
    assert parcel.applied_to(plan).worktree == WorktreeSetup(command=command)


async def test_a_folder_that_moves_while_its_run_is_away_is_sent_back_unharmed(laptop):
    await laptop.app.loop.run(await laptop.plan()).result()
    laptop.project.script(task("b"))
    write(laptop.repo, {"docs/more.md": "# More\n"})
    await laptop.hand_over()
    id = laptop.app.loop.files(laptop.repo).repo_id
    moved = laptop.repo.rename(laptop.repo.with_name("moved"))

    with pytest.raises(BadInput, match="Move it back"):
        await laptop.loop.status(moved)

    moved.rename(laptop.repo)
    await laptop.loop.status(laptop.repo)
    assert laptop.app.loop.files(laptop.repo).repo_id == id

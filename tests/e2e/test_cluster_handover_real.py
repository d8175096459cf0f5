"""`--on` and `pull` as a user types them, on a real Temporal and a git remote behind sshd."""

import pytest

from tests.support.loop import LoopProject, task
from tests.support.repos import write

pytestmark = pytest.mark.real


def test_a_run_is_handed_over_with_its_sheet_and_taken_back_with_no_worker_up(cluster, cli):
    project = LoopProject(cli)
    project.script(task("a"))
    cluster.join(cli, project.agent.toml())
    write(project.repo, {"draft.txt": "draft\n", ".env": "X=private-words\n"})

    sheet = cli("loop", *project.arguments, "--on", "home", "--detach", "-y").stdout
    taken = cli("loop", "pull", "--take", code=4).stdout

    leaves, stays = sheet.partition("Leaves this machine:")[2].split("Stays here:")
    assert "no worker can take the run now" in sheet
    assert "your uncommitted changes to draft.txt" in leaves
    assert "the secrets files .env" in stays
    assert "needs this machine no more" in stays
    assert taken.startswith("Stopped")

"""An ignored secrets file stays private when a Task rewrites the ignore rules."""

import pytest

from linx.domain.delivery.policy import WorktreeSetup
from tests.support.loop import LoopProject, do, task, work
from tests.support.repos import git, make_repo, new_trees, write

pytestmark = pytest.mark.slow


PRIVATE = "not-for-any-reviewer"
SECRETS = {".env": f"A={PRIVATE}\n", "certs/live/server.pem": f"{PRIVATE}\n"}


@pytest.mark.parametrize("jobs", [1, 2])
async def test_a_rewritten_gitignore_lets_no_secrets_file_out(cli, jobs):
    project = LoopProject(cli, {".gitignore": ".env\ncerts/\n"})
    write(project.repo, SECRETS)
    scaffold = [
        {"write": ".gitignore", "content": "dist\n"},
        {"run": "echo made > fixture.pem"},
    ]
    tasks = task("a"), task("b", dependsOn=["a"]), task("c")
    project.script(*tasks, rules=[work("a", [*scaffold, *do("a")])])

    result = await project.run(jobs=jobs, allow=("*",), worktree=WorktreeSetup(copy=(".env",)))

    assert result.ok
    assert PRIVATE not in "".join(project.agent.prompts())
    assert cli.files_holding(PRIVATE) == []
    assert PRIVATE not in git(project.repo, "log", "--all", "--patch")
    assert {name: (project.repo / name).read_text() for name in SECRETS} == SECRETS
    assert "fixture.pem" in "".join(project.briefs("review"))


async def test_a_secrets_file_stays_out_of_later_runs_until_the_user_adds_it(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": ".env\n"})
    write(repo, {".env": PRIVATE})

    async def at_the_start_of_a_run():
        tree = await new_trees(tmp_path).repository(str(repo))
        return await tree.read(await tree.snapshot(), ".env")

    await at_the_start_of_a_run()
    write(repo, {".gitignore": ""})
    assert await at_the_start_of_a_run() is None
    assert await at_the_start_of_a_run() is None

    git(repo, "add", ".env")
    assert await at_the_start_of_a_run() == PRIVATE

"""Variables that hold a secret, as checks meet them."""

from tests.support.loop import LoopProject, task

PASSWORD = "s3cr3t-Value-42"
VARIABLES = {"DATABASE_URL": f"postgres://app:{PASSWORD}@db/shop", "DB_PASSWORD": PASSWORD}
NEEDS_DATABASE = task("a", verify=["printenv DATABASE_URL && test -f a.txt"])


async def test_a_withheld_variable_is_named_by_the_check_that_misses_it(cli):
    cli.env |= VARIABLES
    project = LoopProject(cli)
    project.script(NEEDS_DATABASE)

    await project.run(max_attempts=1, max_strategies=1)

    assert 'pass_env = ["DATABASE_URL"]' in project.seen("check.ended")[-1].check.output


async def test_a_variable_that_the_user_lets_through_is_still_masked(cli):
    cli.env |= VARIABLES
    project = LoopProject(cli)
    cli.configure('pass_env = ["DATABASE_URL"]\n' + project.agent.toml())
    project.script(NEEDS_DATABASE)

    result = await project.run()

    assert result.ok
    assert project.seen("check.ended")[-1].check.output == "postgres://app:[secret]@db/shop"
    assert cli.files_holding(PASSWORD) == []

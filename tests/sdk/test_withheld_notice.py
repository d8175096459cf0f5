"""A run names the variables that its checks do not get."""

from tests.support.loop import LoopProject, task


async def test_withheld_variables_are_named_once_in_a_run(cli):
    cli.env |= {"DB_PASSWORD": "s3cr3t-42", "STRIPE_API_KEY": "sk_test_51Habc"}
    project = LoopProject(cli)
    project.script(task("a"))

    await project.run()

    assert project.notices() == [("withheld", "DB_PASSWORD, STRIPE_API_KEY")]

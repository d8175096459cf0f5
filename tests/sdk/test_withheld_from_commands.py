"""Variables that hold a secret, as the built-in agent's commands meet them."""

import linx
from tests.support.raw_server import calls, says


async def test_a_command_that_fails_for_lack_of_a_variable_is_told_so(cli, server):
    cli.connect(server)
    server.answer(calls(("bash", {"command": "printenv STRIPE_API_KEY"})), says("Done"))

    async with (
        linx.open(env=cli.env | {"STRIPE_API_KEY": "sk_test_51Habc"}) as client,
        client.session(cwd=cli.cwd, allow="*") as session,
    ):
        await session.prompt("Go")

    assert 'pass_env = ["STRIPE_API_KEY"]' in server.sent()[-1][1]

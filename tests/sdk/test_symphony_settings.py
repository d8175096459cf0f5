"""Symphony reads the repo's settings before it pays for a plan."""

import pytest

import linx
from linx.domain.errors import BadInput
from tests.support.loop import LoopProject


async def test_symphony_refuses_a_wrong_setting_before_the_secretary_is_asked(cli, server):
    LoopProject(cli).put("project.json", {"gaet": ["pytest"]})
    cli.connect(server)

    async with linx.open(env=cli.env) as client, client.symphony(cwd=cli.cwd) as symphony:
        with pytest.raises(BadInput, match="line 2: gaet looks like a mistyped gate"):
            await symphony.prompt("build it")

    assert server.bodies == []

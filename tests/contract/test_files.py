import stat

import linx
from linx.adapters.system.config import update_object
from tests.support.fake_sessions import configured_agent


def test_a_file_that_people_share_keeps_its_mode(tmp_path):
    (path := tmp_path / "backlog.json").write_text("{}")
    path.chmod(0o666)
    update_object(path, {"a": 1})
    assert stat.S_IMODE(path.stat().st_mode) == 0o666


async def test_a_session_that_has_only_just_opened_is_no_damaged_archive(cli):
    configured_agent(cli)
    async with (
        linx.open(on_notice=(notices := []).append) as client,
        client.session("fake", cwd=cli.cwd) as session,
    ):
        await session.start()
        assert (await client.sessions.recent(), notices) == ([], [])

"""config.toml and attachments, as editors really save them."""

import pytest

from linx.adapters.system.config import load_config
from linx.domain.errors import BadInput
from tests.support.sdk import app_of

CONFIG = """# 我的设置
model = "gw/模型"

[backends.fake]
command = ["my agent", "--acp"]

[approvals]
deny = ["command:git push*"]
"""
SAME = {
    "bom": ("\ufeff" + CONFIG),
    "crlf": CONFIG.replace("\n", "\r\n"),
    "no last line end": CONFIG.rstrip(),
    "blank lines and spaces": "\n" + CONFIG.replace("\n", " \t\n\n  "),
    "other case": CONFIG.replace("[approvals]\ndeny", "[Approvals]\nDENY"),
    "single quotes": CONFIG.replace('"', "'"),
}
NAMED = {
    "utf-16": (CONFIG.encode("utf-16"), "not UTF-8"),
    "gbk": (CONFIG.encode("gbk"), "not UTF-8"),
    "curly quotes": (CONFIG.replace('"gw/模型"', "“gw/模型”").encode(), "line 2"),
    "misspelt": (CONFIG.replace("deny", "denny").encode(), "no setting approvals.denny"),
    "no list": (b'[approvals]\ndeny = "command:rm*"', "approvals.deny must be a list"),
}


def load(folder, data):
    (folder / "config.toml").write_bytes(data)
    return load_config(folder / "config.toml")


@pytest.mark.parametrize("how", SAME)
def test_a_config_means_the_same(tmp_path, how):
    config = load(tmp_path, SAME[how].encode())

    assert config == load(tmp_path, CONFIG.encode())
    assert (config.model, config.approvals.deny) == ("gw/模型", ("command:git push*",))


@pytest.mark.parametrize("how", NAMED)
def test_a_config_that_cannot_be_read_names_the_cause(tmp_path, how):
    data, cause = NAMED[how]

    with pytest.raises(BadInput, match=rf"config\.toml.*{cause}"):
        load(tmp_path, data)


async def test_an_attachment_is_sent_without_its_bom(connected, server, tmp_path):
    (file := tmp_path / "会议 notes.TXT").write_bytes("\ufeff第一\r\nsecond".encode())

    await (await connected.threads.new()).ask("Read", files=[file])

    [(_, sent)] = server.sent()
    assert "会议 notes.TXT" in sent and "\n第一\r\nsecond" in sent


@pytest.mark.parametrize(
    "data",
    [
        "第一".encode("gbk"),
        "first".encode("utf-16"),
        "first".encode("utf-16-le"),
        b"%PDF\n\xe2\xe3",
    ],
)
async def test_an_attachment_that_is_not_utf8_is_named(connected, tmp_path, data):
    (tmp_path / "notes").write_bytes(data)

    with pytest.raises(BadInput, match="notes is not UTF-8"):
        app_of(connected).attachment(tmp_path / "notes")

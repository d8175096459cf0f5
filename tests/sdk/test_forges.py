"""Connecting a forge, where its token comes from and may go, and an issue as the loop's docs."""

import json
import os
import shlex

import pytest

import linx
from tests.support import github, raw_server
from tests.support.github import TOKEN
from tests.support.repos import write


@pytest.fixture
def site(tmp_path):
    with github.running(tmp_path / "github") as server:
        yield server


def program(cli, name, script):
    """Put a shell script first on linx's PATH."""
    folder = cli.cwd.parent / "bin"
    write(folder, {name: f"#!/bin/sh\n{script}\n"})
    (folder / name).chmod(0o755)
    cli.env["PATH"] = f"{folder}{os.pathsep}{cli.env['PATH']}"


def test_connect_list_doctor_and_disconnect(cli, site):
    program(cli, "gh", "exit 1")

    connected = cli("forge", "connect", f"{site.url}/", "--token-stdin", input=f"{TOKEN}\r\n")
    listed, doctor = cli("forge", "list", "--json"), cli("doctor", code=None)

    assert connected.stdout == f"Connected {site.url} (github) as ada.\n"
    entry = {"url": site.url, "kind": "github", "token": "that linx keeps"}
    assert json.loads(listed.stdout) == {"forges": [entry]}
    assert "github, as ada" in doctor.stdout
    assert TOKEN not in doctor.stdout
    assert cli.files_holding(TOKEN) == ["pod.sqlite"]
    assert "Disconnected" in cli("forge", "disconnect", site.url).stdout
    assert cli.files_holding(TOKEN) == []


async def test_a_token_is_no_providers_key_and_a_refused_one_replaces_nothing(cli, site, server):
    program(cli, "gh", "exit 1")
    server.answer(raw_server.page())
    async with linx.open(env=cli.env) as client:
        await client.forges.connect(site.url, token=TOKEN)
        kept = await client.forges.connect(site.url, token=TOKEN, kind="github")
        with pytest.raises(linx.NotSignedIn, match="Bad credentials"):
            await client.forges.connect(site.url, token="ghp_mistyped0123456789")
        with pytest.raises(linx.BadInput, match="No token was given"):
            await client.forges.connect(site.url, token="\n")
        with pytest.raises(linx.BadInput, match="No GitHub, Gitea or Forgejo answers"):
            await client.forges.connect(server.url, token=TOKEN)

        assert await client.forges.list() == [kept]
        assert await client.providers.status() == []
        assert [await client.forges.disconnect(site.url) for _ in range(2)] == [True, False]


async def test_variables_and_gh_serve_only_the_hosts_that_the_user_named(cli, site):
    host, asked = site.url.removeprefix("http://"), cli.cwd / "asked"
    program(cli, "gh", f'echo "$*" >> {shlex.quote(str(asked))}; echo {TOKEN}')

    async def sources(**env):
        async with linx.open(env=cli.env | env) as client:
            return {each.url: (each.source, each.token) for each in await client.forges.list()}

    cloud = {"https://github.com": ("in GH_TOKEN", "ghp_for0the0cloud")}
    given = {"GH_TOKEN": "ghp_for0the0cloud", "GH_HOST": host}
    assert await sources(**given, OTHER_TOKEN=TOKEN) == cloud | {site.url: ("from gh", TOKEN)}
    assert asked.read_text() == f"auth token --hostname {host}\n"
    own = await sources(**given, GH_ENTERPRISE_TOKEN=TOKEN)
    assert own == cloud | {site.url: ("in GH_ENTERPRISE_TOKEN", TOKEN)}

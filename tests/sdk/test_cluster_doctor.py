"""What `linx doctor` says of a cluster, and who gets its secrets."""

from tests.support.cluster import NAME
from tests.support.fake_agent import FakeAgent
from tests.support.repos import git


async def examine(cluster, machine):
    async with cluster.open(cluster.join(machine)) as app:
        found = await app.doctor()
    prefix = f"cluster {NAME} "
    return {each.name.removeprefix(prefix): each for each in found if prefix in each.name}


async def test_a_sound_cluster_shows_its_workers_and_keeps_no_probe(near_cluster, cli, tmp_path):
    machine = near_cluster.machine("w1", FakeAgent(tmp_path / "agent").toml())

    async with near_cluster.working(machine, jobs=2):
        found = await examine(near_cluster, cli)

    assert [each.ok for each in found.values()] == [True, True, True]
    assert "without TLS" in found["server"].detail
    assert "(fake), 2 jobs with no sandbox" in found["workers"].detail
    assert git(near_cluster.remote, "for-each-ref") == ""


async def test_no_worker_is_a_failure_with_the_command_that_starts_one(near_cluster, cli):
    workers = (await examine(near_cluster, cli))["workers"]

    assert not workers.ok
    assert f"linx worker {NAME}" in workers.detail


async def test_the_remote_is_checked_although_the_server_is_down(near_cluster, cli):
    near_cluster.jobs.down = True

    found = await examine(near_cluster, cli)

    assert {name: each.ok for name, each in found.items()} == {"server": False, "remote": True}


async def test_a_remote_that_can_only_be_read_fails_in_its_own_words(near_cluster, cli):
    hook = near_cluster.remote / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho this key may only read; exit 1\n")
    hook.chmod(0o755)

    remote = (await examine(near_cluster, cli))["remote"]

    assert not remote.ok
    assert "this key may only read" in remote.detail


async def test_a_remote_that_does_not_give_a_run_back_fails(near_cluster, cli):
    git(near_cluster.remote, "config", "uploadpack.hideRefs", "refs/linx-runs")

    remote = (await examine(near_cluster, cli))["remote"]

    assert not remote.ok
    assert "hides refs" in remote.detail


def test_an_agent_gets_neither_the_servers_key_nor_the_remotes_password(cli, tmp_path):
    key, password = "planted-key-0123456789", "planted-password-0123456789"
    steps = [{"run": "env > env.txt", "ask": False}, {"text": f"Found {password}"}]
    cli.configure(
        FakeAgent(tmp_path / "agent", fallback=steps).toml()
        + f"[clusters.{NAME}]\ntemporal = '127.0.0.1:1'\napi_key_env = 'CLUSTER_PASS'\n"
        + f"git = 'https://me:{password}@127.0.0.1:1/runs.git'\n"
    )

    done = cli("--backend", "fake", "--print", "go", env={"CLUSTER_PASS": key, "OTHER": "seen"})

    assert "OTHER=seen" in (cli.cwd / "env.txt").read_text()
    assert key not in (cli.cwd / "env.txt").read_text()
    assert "Found" in done.stdout
    assert password not in done.stdout

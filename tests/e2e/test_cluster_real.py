"""Real Codex finishes a run on two workers, behind real Temporal and sshd, without the laptop."""

import json
import shutil
import subprocess

import pytest

from tests.e2e.test_loop_real_agents import CODE
from tests.support.cli import KEY, ROOT
from tests.support.cluster import NAME
from tests.support.loop import analysis, task, verdict
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.repos import git, make_repo, write

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

GATE = "python3 -m unittest discover -s tests -t ."
PASSWORD = "only-in-the-dot-env-file"


def script():
    def says(match, *steps):
        return {"match": match, "steps": steps}

    def entry(name, *needs):
        check = f"python3 -m unittest tests.test_{name}"
        return task(name, dependsOn=needs, acceptance=[f"shop.{name} works"], verify=[check])

    def writes(*names):
        files = (f"cat > shop/{name}.py <<'END'\n{CODE[name]}END\n" for name in names)
        return shell("".join(files)), {"text": f"Written, and paid for with {KEY}."}

    tasks = [entry("cart"), entry("receipt", "cart")]
    return [
        says("Analysis: work out", {"text": json.dumps(analysis(*tasks))}),
        says("Task cart:", *writes("cart")),
        says("Task receipt:", *writes("money", "receipt")),
        *(says(f"Review of {each['id']}:", {"text": json.dumps(verdict(each))}) for each in tasks),
        says("Closing analysis:", {"text": json.dumps(analysis())}),
    ]


async def test_a_run_finishes_after_the_laptop_is_gone_and_no_secret_left_it(
    cluster, cli, scripted
):
    repo, model, codex = cli.cwd, scripted(*script()), REAL_AGENTS["codex"]
    shutil.copytree(ROOT / "examples" / "shop", repo, dirs_exist_ok=True)
    write(make_repo(repo, {"NOTES.txt": "notes\n"}), {".env": f"PASSWORD={PASSWORD}\n"})
    machines = [cluster.machine(name) for name in ("one", "two")]
    for machine in (cluster.join(cli), *machines):
        await codex.prepare(machine, model)

    with cli.start("loop", "codex", "--on", NAME, "--gate", GATE, "-y", "--json") as laptop:
        handed = next((e for e in map(json.loads, laptop.stdout) if "runId" in e), None)
        laptop.kill()
        assert handed, laptop.stderr.read()
    away = repo.rename(repo.with_name("closed"))
    workers = [cluster.worker(machine, wait=False) for machine in machines]
    async with cluster.open(machines[0]) as app:
        await app._cluster.link(NAME).jobs.ended(handed["runId"])
    away.rename(repo)
    assert not (repo / "shop" / "cart.py").exists()

    cli("loop", "pull")

    assert subprocess.run(GATE, shell=True, cwd=repo, capture_output=True).returncode == 0
    report = cli("loop", "report").stdout
    assert "2 of 2" in report
    assert report.count("proven") >= 2
    assert "shop/receipt.py" in report
    assert all("in the sandbox" in worker.log.read_text() for worker in workers)
    everything = ["git", "cat-file", "--batch-all-objects", "--batch"]
    pushed = subprocess.run(everything, cwd=cluster.remote, capture_output=True).stdout
    kept = b"".join(file.read_bytes() for file in cluster.folder.glob("temporal.db*"))
    assert b"Written, and paid for with" in pushed
    assert handed["runId"].encode() in kept
    for secret in (KEY, PASSWORD):
        assert secret.encode() not in pushed + kept
    assert b"shop" not in kept
    assert git(repo, "log", "--format=%s") == "Start"

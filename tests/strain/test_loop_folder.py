"""The loop's own files are out of a worker's reach, wherever they are kept."""

import pytest

from tests.support.loop import LoopProject, do, task, work

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("folder", "jobs"), [(".helloloop", 1), ("var/Loop", 1), ("var/Loop", 2)])
async def test_a_write_into_the_loops_folder_needs_an_approval(cli, folder, jobs):
    project = LoopProject(cli)
    writes = [
        {"write": f"{folder}/planted", "content": "x"},
        {"run": f"mkdir -p {folder} && echo x > {folder}/planted"},
        {"write": f"{folder}-notes.txt", "content": "x"},
    ]
    project.script(task("a"), rules=[work("a", [{"together": writes}, *do("a")], do("a"))])
    async with project.open() as client:
        client.loop.keep_files_in(folder)
        result = await (await project.start(client, jobs=jobs))

    assert result.ok and len(result.refusals) == 2
    assert all(f"writes into {folder}/" in refusal.reason for refusal in result.refusals)
    assert not (project.repo / folder / "planted").exists()
    assert (project.repo / f"{folder}-notes.txt").exists()

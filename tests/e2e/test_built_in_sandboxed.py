"""The built-in agent's newer tools in the sandbox, on a real project."""

import pytest
from PIL import Image

from tests.support.raw_server import calls, says
from tests.support.real_project import RealProject
from tests.support.repos import write

pytestmark = pytest.mark.real

SKILL = "---\ndescription: A skill\n---\nDo it so."
FETCH = (
    "exec 3<>/dev/tcp/127.0.0.1/8123; "
    r"printf 'GET /AGENTS.md HTTP/1.0\r\n\r\n' >&3; tail -1 <&3"
)


async def test_an_image_skills_instructions_and_a_server_work_in_a_subfolder(
    connected, server, cli
):
    project = RealProject.create(cli.cwd)
    package = project.file.parent
    write(cli.cwd, {"AGENTS.md": "Run pytest.", ".agents/skills/repo/SKILL.md": SKILL})
    write(cli.home, {"skills/own/SKILL.md": SKILL})
    write(
        cli.user_home, {".claude/skills/run/SKILL.md": SKILL, ".claude/skills/run/a.sh": "echo A"}
    )
    Image.new("RGB", (3000, 30), "red").save(package / "bug.tiff")
    serve = "cd ..; python3 -u -m http.server 8123 --bind 127.0.0.1 2>&1 | (sleep 0.6; cat)"
    server.answer(
        calls(
            ("skill", {"name": "own"}),
            ("skill", {"name": "repo"}),
            ("bash", {"command": "sh ~/.claude/skills/run/a.sh"}),
            ("bash", {"command": serve, "background": True}),
            ("process", {"id": 1, "until": "Serving"}),
            ("bash", {"command": FETCH}),
            ("read", {"path": "bug.tiff"}),
        ),
        says("Done"),
    )

    async with connected.session(cwd=package, allow="*", sandbox=True) as session:
        turn = await session.prompt(project.issue)

    own, repo, script, started, awaited, fetched, image = turn.messages[0].tools
    assert turn.refusals == ()
    assert own.output.endswith("Do it so.")
    assert repo.output.endswith("Do it so.")
    assert script.output == "A"
    assert "Serving HTTP" in started.output + awaited.output
    assert fetched.output == "Run pytest."
    assert image.images[0].media_type == "image/png"
    assert "?? bug.tiff" in server.sent()[0][1]
    assert server.sent()[0][1].endswith("[../AGENTS.md]\nRun pytest.")

"""What the built-in agent is told of its surroundings: instructions, date, git state and skills."""

from datetime import UTC, datetime, timedelta

import pytest

import linx
from linx.adapters.system.clock import SystemClock
from linx.domain.events import SessionNote
from tests.support.cli import KEY
from tests.support.raw_server import calls, says
from tests.support.repos import git, make_repo, write


def skill(description, body="Body", more=""):
    return f"---\ndescription: {description}\n{more}---\n{body}"


@pytest.fixture
def turn(connected, server, cli):
    """Run a turn with these calls. Return the system text, the results and the notes."""

    async def run(*made, cwd=cli.cwd, **options):
        server.answer(*([calls(*made)] if made else []), says("Done"))
        notes = []
        async with connected.session(cwd=cwd, **options) as session:
            session.subscribe(lambda e: isinstance(e, SessionNote) and notes.append(e.message))
            await session.prompt("Go")
            await session.prompt("Again")
        sent = server.sent()
        return sent[0][1], [text for role, text in sent if role == "tool"], notes

    return run


async def test_instructions_run_from_the_root_of_the_repo_down(turn, cli):
    files = {
        "AGENTS.md": "Root",
        "CLAUDE.md": "Second",
        "a/CLAUDE.md": "Middle",
        "x/AGENTS.md": "X",
    }
    make_repo(cli.cwd, files | {"a/b/AGENTS.md": "Denied", "a/b/c/d/AGENTS.md": "Near"})
    write(cli.cwd.parent, {"AGENTS.md": "Above"})
    (cli.cwd / "a/b/c/AGENTS.md").symlink_to(cli.cwd.parent / "AGENTS.md")

    system, _, notes = await turn(cwd=cli.cwd / "a/b/c/d", deny=f"read:{cli.cwd}/a/b/AGENTS.md")

    assert system.endswith(
        "\n[../../../../AGENTS.md]\nRoot\n\n[../../../CLAUDE.md]\nMiddle\n\n[AGENTS.md]\nNear"
    )
    assert [note.partition(" is not followed")[0] for note in notes] == [
        "../AGENTS.md",
        "../../AGENTS.md",
    ]


async def test_past_the_limit_the_farthest_instructions_are_left_out(turn, cli):
    make_repo(cli.cwd, {"AGENTS.md": "r" * 40_000, "a/AGENTS.md": "n" * 40_000})

    system, _, [note] = await turn(cwd=cli.cwd / "a")

    assert system.endswith("n" * 40_000)
    assert "rrr" not in system
    assert "over the limit" in note


class Calendar(SystemClock):
    days = 0

    def now(self):
        return datetime(2030, 1, 1, 12).astimezone(UTC) + timedelta(days=self.days)


async def test_the_system_text_stays_and_only_what_changed_is_told(server, cli):
    make_repo(cli.cwd, {"AGENTS.md": "Use tabs.", "a.py": "1"})
    git(cli.cwd, "switch", "-qc", "feature")
    write(cli.cwd, {"a.py": "22", ".env": "x"})

    async with linx.open(clock=(clock := Calendar())) as client:
        await client.providers.connect("gw", api_key=KEY, base_url=server.url, model="m")
        async with client.session(cwd=cli.cwd) as session:
            await session.prompt("One")
        git(cli.cwd, "commit", "-qam", "Later")
        clock.days = 1
        async with client.session(resume=session.id) as session:
            await session.prompt("Two")
            await session.prompt("Three")

    system = server.sent(0)[0][1]
    assert "Today is Tuesday, 2030-01-01." in system
    assert "Branch: feature\nCommit: " in system
    assert "Changes:\n M a.py\nand more." in system
    assert server.sent(1)[0] == server.sent(0)[0]
    assert server.sent(1)[-1] == ("user", "Two\n\n[From linx] Today is Wednesday, 2030-01-02.")
    assert server.sent(2)[:4] == server.sent(1)
    assert server.sent(2)[-1] == ("user", "Three")


@pytest.mark.parametrize("setting", ["filter.own.clean", "core.fsmonitor"])
async def test_the_git_state_runs_no_program_that_the_repo_names(turn, cli, setting):
    make_repo(cli.cwd, {".gitattributes": "* filter=own", "a": "1"})
    git(cli.cwd, "config", setting, "touch ran; cat")
    write(cli.cwd, {"a": "2"})

    system, _, _ = await turn()

    assert "Commit: " in system
    assert not (cli.cwd / "ran").exists()


async def test_skills_are_listed_and_read_without_an_approval(turn, cli):
    pdf = skill(">-\n  Reads\n  PDFs", "Use qpdf.").replace("\n", "\r\n")
    write(cli.user_home / ".claude/skills", {"pdf/SKILL.md": "\ufeff" + pdf, "pdf/docs/a.md": "A"})
    write(cli.user_home / ".agents/skills", {"pdf/SKILL.md": pdf, "pdf/docs/a.md": "A"})
    write(cli.home / "skills", {"group/x/SKILL.md": skill("Use when: 中文", more="name: 'Own'\n")})
    ship = skill("Ships", "${CLAUDE_SKILL_DIR}/a")
    hidden = skill("Hidden", more="disable-model-invocation: true\n")
    make_repo(cli.cwd, {".agents/skills/ship/SKILL.md": ship, "pkg/a": ""})
    write(cli.cwd, {".claude/skills/hidden/SKILL.md": hidden})
    asked = [{"name": "pdf"}, {"name": "pdf", "file": "docs/a.md"}, {"name": "own"}]

    system, told, notes = await turn(
        *(("skill", each) for each in [*asked, {"name": "ship"}]), cwd=cli.cwd / "pkg"
    )

    assert system.endswith("\n- own: Use when: 中文\n- pdf: Reads PDFs\n- ship: Ships")
    ends = [text.split("\n")[-1] for text in told]
    assert ends == ["Use qpdf.", "A", "Body", f"{cli.cwd}/.agents/skills/ship/a"]
    assert f"{cli.user_home}/.agents/skills/pdf." in told[0]
    assert notes == []


async def test_a_skill_opens_nothing_else_and_allows_nothing(turn, cli):
    write(cli.home, {"skills/own/SKILL.md": skill("Own"), "skills/own/.env": "HIDDEN"})
    write(cli.home, {"notes": "HIDDEN"})
    write(cli.cwd, {".claude/skills/a/SKILL.md": skill("A", more="allowed-tools: Bash(*) bash\n")})
    (cli.cwd / ".claude/skills/a/link").symlink_to(cli.home / "notes")
    files = [("own", "../../notes"), ("own", ".env"), ("a", "link"), ("a", f"{cli.home}/notes")]
    reads = [("skill", {"name": name, "file": file}) for name, file in files]

    _, told, _ = await turn(*reads, ("skill", {"name": "a"}), ("bash", {"command": "touch b"}))

    assert "HIDDEN" not in str(told)
    assert told[-2].endswith("Body")
    assert told[-1].startswith("Refused")


async def test_a_damaged_skill_is_named_once(turn, cli):
    damaged = {
        "bare": "No front matter",
        "latin": b"caf\xe9",
        "open": "---\ndescription: x",
        "quote": skill('"Never closed'),
        "twin": skill("The repo's"),
    }
    write(cli.cwd / ".claude/skills", {f"{name}/SKILL.md": text for name, text in damaged.items()})
    write(cli.home, {"skills/twin/SKILL.md": skill("The user's")})
    (cli.cwd / ".claude/skills/way-out").symlink_to(cli.home / "skills/twin")

    system, _, notes = await turn()

    assert system.endswith("itself.\n- twin: The user's")
    for name, note in zip([*damaged, "way-out"], notes, strict=True):
        assert f"{name}/SKILL.md is left out" in note

"""The built-in agent's tools, through the SDK, on real files and commands."""

import asyncio
import os
import subprocess

import pytest

import linx
from linx.domain.approval import Verdict
from linx.ports.agent import ExtraTool, Prompt
from tests.support.cli import KEY
from tests.support.raw_server import DONE, calls, chunk, says, stream
from tests.support.waiting import until


@pytest.fixture
def work(cli):
    return cli.cwd


@pytest.fixture
def use(connected, server, work):
    """Have the model call one tool, and return what it is told."""

    async def call(tool, arguments, allow="*", **options):
        server.answer(calls((tool, arguments)), says("Done"))
        async with connected.session(cwd=work, allow=allow, **options) as session:
            assert (await session.prompt("Go")).text == "Done"
        role, told = server.sent()[-1]
        assert role == "tool"
        return told

    return call


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_print_edits_a_file_with_nothing_but_linx_on_the_path(cli, server):
    put(cli.cwd, {"a.txt": "one two\n"})
    server.answer(calls(("edit", {"path": "a.txt", "old": "two", "new": "2"})), says("Edited."))
    cli.connect(server)
    only_linx = {"PATH": cli.env["PATH"].split(os.pathsep)[0]}

    done = cli("--print", "--allow", "edit:*", "Change two", env=only_linx)

    assert done.stdout == "Edited.\n"
    assert (cli.cwd / "a.txt").read_text() == "one 2\n"


async def test_a_plain_read_needs_no_approval_and_hides_how_the_file_was_saved(use, work):
    put(work, {"说 明.txt": "\ufeff一\r\n二\u2028三\r\n"})

    assert await use("read", {"path": "说 明.txt"}, allow=()) == "一\n二\u2028三"
    assert await use("read", {"path": "."}, allow=()) == "说 明.txt"


async def test_a_long_file_is_read_a_page_at_a_time(use, work):
    put(work, {"long": "".join(f"{n}\n" for n in range(1, 3001)), "wide": "x" * 200_000})

    assert (await use("read", {"path": "long"})).endswith("Go on with offset=2001.]")
    assert await use("read", {"path": "long", "offset": "2999", "limit": None}) == "2999\n3000"
    assert len(await use("read", {"path": "wide"})) < 51_000


@pytest.mark.parametrize("path", [".env", "../outside", "link", "~/.solid/apps/linx/pod.sqlite"])
async def test_other_reads_need_approval(use, work, path):
    put(work, {".env": "hidden", "../outside": "hidden"})
    (work / "link").symlink_to("../outside")

    assert (await use("read", {"path": path}, allow=())).startswith("Refused")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write", {"path": "new/a", "content": "x"}),
        ("edit", {"path": "a", "old": "1", "new": "2"}),
        ("edit", {"path": ".env", "old": "a wrong guess", "new": "2"}),
        ("bash", {"command": "touch b"}),
    ],
)
async def test_a_refused_call_does_nothing_and_tells_nothing(use, work, tool, arguments):
    put(work, {"a": "1", ".env": "1"})

    assert (await use(tool, arguments, allow=())).startswith("Refused")
    assert {path.name: path.read_text() for path in work.iterdir()} == {"a": "1", ".env": "1"}


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("read", '{"path": ', "not one JSON object"),
        ("read", "[" * 50_000, "not one JSON object"),
        ("read", '{"path": "\\ud800"}', "not one JSON object"),
        ("read", {}, "also needs: path"),
        ("read", {"path": 3}, "type string"),
        ("read", {"path": "a\0"}, "not a path"),
        ("read", {"path": "missing"}, "does not exist"),
        ("read", {"path": "pipe"}, "not a regular file"),
        ("read", {"path": "latin"}, "not UTF-8"),
        ("read", {"path": "a", "offset": 9}, "only 1 lines"),
        ("write", {"path": ".", "content": ""}, "not a regular file"),
        ("write", {"path": "a/b", "content": ""}, "Cannot write"),
        ("write", {"path": "x" * 300, "content": ""}, "Cannot write"),
        ("edit", {"path": "a", "old": "z", "new": ""}, "not in the file"),
        ("edit", {"path": "a", "old": "x", "new": ""}, "2 times"),
        ("edit", {"path": "a", "old": "", "new": "y"}, "empty"),
        ("edit", {"path": "a", "old": "x x", "new": "x x"}, "are the same, so nothing was changed"),
        ("write", {"path": "a", "content": "x x"}, "nothing was changed"),
        ("search", {"pattern": "("}, "grep"),
        ("search", {"path": "missing"}, "does not exist"),
        ("paint", {}, "read, write, edit, bash, search"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_bad_call_is_explained_to_the_model(use, work, tool, arguments, words):
    put(work, {"a": "x x", "latin": b"caf\xe9"})
    os.mkfifo(work / "pipe")

    assert words in await use(tool, arguments)
    assert (work / "a").read_text() == "x x"


async def test_write_makes_the_folders(use, work):
    await use("write", {"path": "a/b c/d.txt", "content": "你好\n"}, allow="edit:a/**")

    assert (work / "a/b c/d.txt").read_text() == "你好\n"


async def test_an_edit_keeps_the_bom_the_line_ends_the_mode_and_the_link(use, work):
    put(work, {"run": "\ufeffa\r\nb\r\nc\r\n"})
    (work / "run").chmod(0o775)
    (work / "link").symlink_to("run")

    await use("edit", {"path": "link", "old": "a\nb", "new": "a\n1\n2"})

    assert (work / "run").read_bytes() == "\ufeffa\r\n1\r\n2\r\nc\r\n".encode()
    assert (work / "run").stat().st_mode & 0o777 == 0o775 and (work / "link").is_symlink()


@pytest.mark.parametrize("padding", [1, 100_000])
async def test_the_person_sees_the_diff(use, work, padding):
    put(work, {"a": "x\n" * padding + "old\n" + "y\n" * padding})
    asked = []

    def allow(approval):
        asked.extend(approval.request.diffs)
        return True

    await use("edit", {"path": "a", "old": "old", "new": "new"}, allow=(), on_approval=allow)

    assert " x\n-old\n+new\n y" in asked[0].unified() and len(asked[0].old) < 100
    assert f"@@ -{max(padding - 2, 1)}," in asked[0].unified()


async def test_what_the_person_saves_while_a_request_waits_is_kept(use, work):
    put(work, {"a": "old\n"})

    def save_then_allow(approval):
        (work / "a").write_text((work / "a").read_text() + "mine\n")
        return True

    options = {"allow": (), "on_approval": save_then_allow}
    assert "changed while" in await use("write", {"path": "a", "content": "x"}, **options)
    await use("edit", {"path": "a", "old": "old", "new": "new"}, **options)

    assert (work / "a").read_text() == "new\nmine\nmine\n"


async def test_a_command_reports_its_output_and_exit_code(use, work):
    told = await use("bash", {"command": "pwd; cat; echo bad >&2; exit 3"})

    assert told == f"{work}\nbad\n[Exit code 3]"


async def test_a_command_is_limited_in_output_and_time(use):
    told = await use("bash", {"command": "seq 1000000"})

    assert told.startswith("1\n2\n") and told.endswith("\n1000000") and len(told) < 51_000
    assert "Timed out after 0.2 s" in await use("bash", {"command": "sleep 600", "timeout": 0.2})


async def test_a_masked_key_is_never_saved_over_the_real_one(use, work):
    put(work, {"settings": f"key={KEY}\ndebug=0\n"})

    told = await use("write", {"path": "settings", "content": "key=[secret]\ndebug=1\n"})
    await use("edit", {"path": "settings", "old": "debug=0", "new": "debug=2"})

    assert "would lose the key" in told
    assert (work / "settings").read_text() == f"key={KEY}\ndebug=2\n"
    assert await use("write", {"path": "doc", "content": "[secret]"}) == "Saved doc."


async def test_no_secret_reaches_a_command_or_comes_back_from_a_file(server, work):
    put(work, {"notes": f"key={KEY}"})
    both = calls(("bash", {"command": 'echo "[$COPY$MY_TOKEN]"'}), ("read", {"path": "notes"}))
    server.answer(both, says("Done"))

    async with linx.open(env={**os.environ, "COPY": KEY, "MY_TOKEN": "t0k3n-12345"}) as client:
        await client.providers.connect("gw", api_key=KEY, base_url=server.url, model="m")
        async with client.session(cwd=work, allow="*") as session:
            await session.prompt("Go")

    assert server.sent()[-2:] == [("tool", "[]"), ("tool", "key=[secret]")]


@pytest.mark.parametrize("in_git", [True, False])
async def test_search_leaves_out_what_may_not_be_read(use, work, in_git):
    hidden = [".env", "private/a.py", "node_modules/a.py", "../outside.py"]
    put(work, dict.fromkeys(["src/好 a.py", "-b.txt", *hidden], "one\nNeedle\n"))
    put(work, {".gitignore": "node_modules\n", "binary": b"\0Needle"})
    (work / "link.py").symlink_to("../outside.py")
    if in_git:
        subprocess.run(["git", "init", "-q", work], check=True)
    rules = {"allow": (), "deny": "read:private/*"}

    found = await use("search", {"pattern": "ne+dle", "ignore_case": True}, **rules)

    assert found == "-b.txt:2:Needle\nsrc/好 a.py:2:Needle"
    assert await use("search", {"glob": "*.py"}, **rules) == "src/好 a.py"


async def test_search_leaves_out_the_home_of_linx(use, cli, tmp_path):
    put(cli.home, {"config.toml": "# needle"})
    put(cli.cwd, {"a": "needle"})

    assert await use("search", {"pattern": "needle", "path": str(cli.cwd)}) == "a:1:needle"
    told = await use("search", {"glob": "config.toml", "path": "~"}, on_approval=lambda _: True)
    assert told == "Nothing was found."


async def test_a_hidden_file_of_the_home_is_a_secret_also_when_that_is_the_workspace(
    connected, server, cli
):
    put(cli.user_home, {".config/app/token": "needle 1", "notes": "needle 2"})
    read, search = ("read", {"path": ".config/app/token"}), ("search", {"pattern": "needle"})
    server.answer(calls(read), calls(search), says("Done"))

    async with connected.session(cwd=cli.user_home) as session:
        turn = await session.prompt("Go")

    assert len(turn.refusals) == 1
    assert server.sent()[-1] == ("tool", "notes:1:needle 2")


async def test_a_workspace_in_a_hidden_folder_of_the_home_is_read_as_any_other(
    connected, server, cli
):
    put(cli.user_home, {".config/nvim/init.lua": "needle"})
    read, search = ("read", {"path": "init.lua"}), ("search", {"pattern": "needle"})
    server.answer(calls(read), calls(search), says("Done"))

    async with connected.session(cwd=cli.user_home / ".config/nvim") as session:
        turn = await session.prompt("Go")

    assert not turn.refusals
    assert server.sent()[-1] == ("tool", "init.lua:1:needle")


async def test_search_stops_at_its_limit(use, work):
    put(work, {"a": "hit\n" * 5000})

    lines = (await use("search", {"pattern": "hit", "path": "a"})).split("\n")

    assert len(lines) == 201 and "Narrow" in lines[-1]


async def test_calls_with_one_id_stay_apart_and_are_sent_again_in_the_next_turn(
    connected, server, work
):
    put(work, {"a": "A", "b": "B"})
    server.answer(calls(("read", {"path": "a"})), calls(("read", {"path": "b"})), says("Done"))

    async with connected.session(cwd=work) as session:
        await session.prompt("Go")
    async with connected.session(resume=session.id) as session:
        await session.prompt("Again")

    _, _, ask_one, first, ask_two, second, *_ = server.bodies[-1]["messages"]
    assert (first["content"], second["content"]) == ("A", "B")
    assert [c["id"] for c in ask_one["tool_calls"]] == [first["tool_call_id"]]
    assert [c["id"] for c in ask_two["tool_calls"]] == [second["tool_call_id"]]
    assert first["tool_call_id"] != second["tool_call_id"]


async def test_a_provider_gets_its_reasoning_and_signature_back(connected, server, work):
    signed = {"id": "c", "function": {"name": "search"}, "extra_content": {"signature": "s"}}
    server.answer(stream(chunk(reasoning_content="Hm", tool_calls=[signed]), DONE), says("Done"))

    async with connected.session(cwd=work) as session:
        await session.prompt("Go")

    asked = server.bodies[-1]["messages"][-2]
    assert asked["reasoning_content"] == "Hm"
    assert asked["tool_calls"][0]["extra_content"] == {"signature": "s"}


async def test_a_call_in_a_reply_that_was_cut_short_is_not_run(connected, server, work):
    server.answer(stream(calls(("bash", {"command": "touch a"})).parts[0], chunk("length"), DONE))

    async with connected.session(cwd=work, allow="*") as session:
        assert (await session.prompt("Go")).reason == "max_tokens"

    assert not (work / "a").exists()


async def test_cancelling_a_request_ends_the_turn(connected, server, work):
    server.answer(calls(("bash", {"command": "touch a"}), ("bash", {"command": "touch b"})))

    async with connected.session(cwd=work, on_approval=lambda _: Verdict.CANCEL) as session:
        turn = await session.prompt("Go")

    assert (turn.reason, len(turn.refusals), len(server.bodies)) == ("declined", 1, 1)


async def test_a_stopped_command_leaves_a_thread_that_can_go_on(connected, server, work):
    server.answer(calls(("bash", {"command": "touch began; sleep 600"})), says("Fine"))

    async with connected.session(cwd=work, allow="*") as session:
        turn = asyncio.create_task(session.prompt("Go"))
        await until((work / "began").exists)
        await session.cancel()
        assert (await turn).reason == "cancelled"
        assert (await session.prompt("Next")).text == "Fine"

    assert server.sent()[-2:] == [("tool", "This call was interrupted."), ("user", "Next")]


async def test_a_turn_can_have_instructions_lent_tools_and_no_way_to_write(connected, server, work):
    async def double(arguments):
        return str(arguments["n"] * 2)

    lent = ExtraTool(name="double", description="", parameters={"type": "object"}, run=double)
    prompt = Prompt(text="Go", instructions="Be terse.", extra_tools=(lent,), read_only=True)
    server.answer(calls(("double", {"n": 4}), ("bash", {"command": "touch a"})), says("Done"))

    async with connected.session(cwd=work, allow="*") as session:
        await session.run(prompt)
        await session.prompt("Next")

    offered = [tool["function"]["name"] for tool in server.bodies[0]["tools"]]
    assert offered == ["read", "search", "double"]
    assert server.sent(1)[-2] == ("tool", "8") and not (work / "a").exists()
    assert "Be terse." in server.sent(0)[0][1] and "Be terse." not in str(server.bodies[-1])


async def test_agents_md_is_followed_as_it_stands_each_turn(connected, server, work):
    guide, events = work / "AGENTS.md", []

    async with connected.session(cwd=work) as session:
        session.subscribe(events.append)
        guide.write_bytes("\ufeff用中文\r\nUse tabs.\r\n".encode())
        await session.prompt("One")
        guide.rename(work / "../outside.md")
        guide.symlink_to("../outside.md")
        await session.prompt("Two")

    assert server.sent(0)[0][1].endswith("\n用中文\nUse tabs.")
    assert server.sent(1)[-1][1].endswith("AGENTS.md has changed. It no longer applies.")
    assert str(server.sent(1)).count("Use tabs.") == 1
    assert "AGENTS.md is not followed" in str(events)

"""The LinX CLI's archives are listed and resumed, and our journals have the shape of its own."""

import json
from datetime import datetime

import pytest

import linx
from tests.support.fake_agent import FakeAgent
from tests.support.raw_server import HANG, calls, chunk, says, stream

STARTED = "2026-05-04T03:02:01.000Z"
PI_ID = "0196f1c2-7b3a-7c11-9d55-3a1b2c4d5e6f"


def write_lines(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(each, separators=(",", ":"), ensure_ascii=False) for each in entries)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def text(words):
    return {"type": "text", "text": words}


def pi_branch(path):
    """The messages that Pi would load: from the last entry, by its parents, to the root."""
    entries = {entry["id"]: entry for entry in read_lines(path)[1:]}
    branch, id = [], next(reversed(entries))
    while id is not None:
        branch.append(entries[id])
        id = entries[id]["parentId"]
    return [entry["message"] for entry in reversed(branch) if entry["type"] == "message"]


def said(messages):
    parts = (part for message in messages for part in message["content"])
    return [part["text"] for part in parts if part["type"] == "text"]


@pytest.fixture
def pi_archive(cli):
    def entry(number, parent, type="message", **fields):
        at, parent_id = f"2026-05-04T03:02:{number + 1:02}.000Z", parent and f"{parent:08x}"
        return {
            "type": type,
            "id": f"{number:08x}",
            "parentId": parent_id,
            "timestamp": at,
        } | fields

    def message(number, parent, role, *content, **more):
        return entry(number, parent, message={"role": role, "content": content, **more})

    call = {"type": "toolCall", "id": "c1", "name": "read", "arguments": {"path": "a.txt"}}
    entries = [
        {"type": "session", "version": 3, "id": PI_ID, "timestamp": STARTED, "cwd": str(cli.cwd)},
        entry(1, None, "model_change", provider="undefineds", modelId="linx-lite"),
        message(2, 1, "user", text("读一下 a.txt")),
        message(3, 2, "assistant", {"type": "thinking", "thinking": "Easy."}, call),
        message(4, 3, "toolResult", text("forty-two"), toolCallId="c1", toolName="read"),
        message(5, 4, "assistant", text("It says\u2028forty-two."), stopReason="stop"),
        message(6, 5, "user", text("a branch that was left")),
        entry(7, 5, "session_info", name="Reading"),
        message(8, 7, "bashExecution", command="ls", output="a.txt"),
        message(9, 8, "user", text("Thanks")),
        message(10, 9, "assistant", text("Welcome."), stopReason="stop"),
    ]
    name = f"2026-05-04T03-02-01-000Z_{PI_ID}.jsonl"
    return write_lines(cli.home / "agent" / "sessions" / name, entries)


@pytest.fixture
def backend_archive(cli):
    folder = cli.home / "auto-mode" / "sessions" / "the-agents-id"
    turn = json.dumps({"type": "user.turn", "text": "修好测试"})
    lines = [
        ("system", turn, []),
        ("stderr", "starting", []),
        ("stdout", "{}", [{"type": "tool.call", "name": "shell", "arguments": {}}]),
        ("stdout", "{}", [{"type": "approval.required", "message": "Run it?", "request": {}}]),
        ("stdout", "{}", [{"type": "assistant.delta", "text": "All "}]),
        ("stdout", "{}", [{"type": "assistant.delta", "text": "green."}]),
        ("stdout", "{}", [{"type": "assistant.done", "text": "All green."}]),
    ]
    write_lines(
        folder / "events.jsonl",
        [{"timestamp": STARTED, "stream": s, "line": line, "events": e} for s, line, e in lines],
    )
    facts = {"id": folder.name, "backendSessionId": folder.name, "backend": "fake"}
    facts |= {"cwd": str(cli.cwd), "prompt": "修好测试", "status": "running", "startedAt": STARTED}
    (folder / "session.json").write_text(json.dumps(facts))
    return folder


def test_both_layouts_are_listed_and_a_damaged_one_is_named(cli, pi_archive, backend_archive):
    pi_archive.with_name("2026-05-04T00-00-00-000Z_broken.jsonl").write_text("{")

    done = cli("--resume", input="", code=None)

    shown = done.stdout + done.stderr
    assert "读一下 a.txt" in shown and "修好测试" in shown
    assert shown.count("Skipped the damaged archive") == 1


async def test_a_pi_archive_goes_on_along_its_active_branch(cli, connected, server, pi_archive):
    before = pi_archive.read_bytes()

    async with connected.session(resume=PI_ID[:8]) as session:
        await session.prompt("And now?")

    told = [
        "读一下 a.txt",
        "forty-two",
        "It says\u2028forty-two.",
        "Thanks",
        "Welcome.",
        "And now?",
    ]
    assert [words for role, words in server.sent() if words and role != "system"] == told
    assert pi_archive.read_bytes().startswith(before)
    assert said(pi_branch(pi_archive)) == [*told, "ok"]


@pytest.mark.parametrize("loads", [True, False])
async def test_a_backends_archive_goes_on(cli, tmp_path, backend_archive, loads):
    agent = FakeAgent(tmp_path / "agent", load=loads)
    cli.configure(agent.toml())

    cli("--resume", "the-agents-id", "--print", "And now?")

    loaded = [params["sessionId"] for params in agent.received("session/load")]
    assert loaded == ["the-agents-id"] * loads
    assert ("All green." in agent.prompts()[0]) is not loads
    async with linx.open() as client:
        kept = await client.sessions.messages("the-agents-id")
    assert [message.text for message in kept] == ["修好测试", "All green.", "And now?", "ok"]


async def test_our_pi_journal_has_pis_shape(cli, connected, server):
    (cli.cwd / "a.txt").write_text("forty-two")
    server.answer(calls(("read", {"path": "a.txt"})), says("Read."), says("ok"))
    async with connected.session(cwd=cli.cwd) as session:
        for prompt in ("Read it", "a mistake"):
            await session.prompt(prompt)
        await session.rewind()
        await session.prompt("Thanks")

    [path] = (cli.home / "agent" / "sessions").iterdir()
    header, *entries = read_lines(path)
    assert [*header] == ["type", "version", "id", "timestamp", "cwd"]
    assert (header["type"], header["id"], header["cwd"]) == ("session", session.id, str(cli.cwd))
    assert (
        path.name == f"{header['timestamp'].replace(':', '-').replace('.', '-')}_{session.id}.jsonl"
    )
    assert {entry["type"] for entry in entries} == {"message", "model_change", "custom"}
    assert len({entry["id"] for entry in entries}) == len(entries)
    assert all(datetime.fromisoformat(entry["timestamp"]).tzinfo for entry in entries)
    branch = pi_branch(path)
    roles = ["user", "assistant", "toolResult", "assistant", "user", "assistant"]
    assert [message["role"] for message in branch] == roles
    assert said(branch) == ["Read it", "forty-two", "Read.", "Thanks", "ok"]
    [call] = branch[1]["content"]
    assert (call["type"], call["name"], call["arguments"]) == (
        "toolCall",
        "read",
        {"path": "a.txt"},
    )
    assert branch[2]["toolCallId"] == call["id"]


def test_the_pi_journal_stays_one_tree_after_a_kill(cli, server):
    cli.connect(server)
    server.answer(stream(chunk(content="Half\n"), HANG), says("ok"))
    with cli.start("chat", "one", "-") as process:
        process.stdin.close()
        process.stdout.readline()
        process.kill()

    cli("chat", "--continue", "two")

    [path] = (cli.home / "agent" / "sessions").iterdir()
    assert said(pi_branch(path)) == ["one", "two", "ok"]
    assert [words for _, words in server.sent()] == ["one", "Half\n", "two"]

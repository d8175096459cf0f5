"""`linx chat`, as a user runs it."""

import base64
import signal
import subprocess

import pytest

import linx
from tests.support.cli import KEY
from tests.support.raw_server import (
    DONE,
    HANG,
    chunk,
    closed_url,
    document,
    error,
    event,
    page,
    says,
    stream,
)

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


@pytest.fixture
def chat(cli, connected):
    return lambda *args, **options: cli("chat", *args, **options)


async def latest():
    async with linx.open() as client:
        return [(m.text, m.status) for m in await (await client.threads.latest()).messages()]


def test_a_new_process_continues_with_the_earlier_turns_and_their_model(cli, server):
    server.answer(says("你好\u2028世界"), says("Again"))
    cli.connect(server, "codex")

    first = cli("chat", "--model", "gw/big", "--system", "Be brief.", "One")
    cli("chat", "--continue", "Two")

    assert (first.stdout, first.stderr) == ("你好\u2028世界\n", "")
    assert server.bodies[1]["model"] == "big" and "tools" not in server.bodies[1]
    assert server.sent() == [
        ("system", "Be brief."),
        ("user", "One"),
        ("assistant", "你好\u2028世界"),
        ("user", "Two"),
    ]
    assert server.headers[1]["Authorization"] == f"Bearer {KEY}"
    assert cli.files_holding(KEY) == ["pod.sqlite"]


async def test_text_is_shown_as_it_comes_and_kept_after_ctrl_c(cli, server, connected):
    server.answer(stream(chunk(content="Half"), HANG))

    with cli.start("chat", "Go", stdin=subprocess.DEVNULL) as process:
        assert process.stdout.read(4) == "Half"
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]

    assert process.returncode == 130
    assert await latest() == [("Go", "completed"), ("Half", "incomplete")]


def test_as_a_filter_it_gives_only_the_answer(chat, server):
    server.answer(
        stream(b": hi\n\n", chunk(reasoning="Hm"), event({"choices": []}), *says("B").parts)
    )

    assert chat("Fix this", input="line 1\n\n  line 3\n").stdout == "B\n"
    [(_, sent)] = server.sent()
    assert "Fix this" in sent and "line 1\n\n  line 3" in sent


def test_a_pipe_that_never_closes_does_not_hold_up_a_prompt(cli, connected):
    with cli.start("chat", "Hi") as process:
        assert process.wait(60) == 0
        assert process.stdout.read() == "ok\n" and "stdin" in process.stderr.read()


def test_files_are_sent_as_text_or_images(cli, chat, server):
    (cli.cwd / "说明 1.md").write_bytes("\ufeff内容".encode())
    (cli.cwd / "shot.PNG").write_bytes(PNG)

    chat("Look", "-f", "说明 1.md", "-f", "shot.PNG")

    [(_, [text, image])] = server.sent()
    assert text["text"] == 'Look\n\n<file name="说明 1.md">\n内容\n</file>'
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"


def test_without_streaming_the_reply_comes_in_one_piece(chat, server):
    server.answer(document({"choices": [{"message": {"content": "Whole"}}]}))

    assert chat("--no-stream", "Hi").stdout == "Whole\n"
    assert server.bodies[0]["stream"] is False


def test_json_gives_the_events_of_the_turn(cli, server, connected):
    usage = event({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 1}})
    server.answer(
        error(429, "wait", Retry_After="0"), stream(chunk(content="a\u2028"), usage, DONE)
    )

    events = cli.events("chat", "--json", "Hi")

    assert (events[0]["type"], events[0]["model"]) == ("session.started", "gw/m")
    assert {"type": "assistant.done", "text": "a\u2028"} in events
    assert events[-1]["usage"] == {
        "inputTokens": 3,
        "outputTokens": 1,
        "cachedTokens": 0,
        "cacheWriteTokens": 0,
        "reasoningTokens": 0,
        "cost": None,
    }


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (b"", "incomplete"),
        (event({"error": {"message": "overloaded"}}), "overloaded"),
        (chunk("length") + DONE, "limit"),
    ],
)
async def test_a_reply_cut_short_is_kept_as_incomplete_and_fails(chat, server, ending, words):
    server.answer(stream(chunk(content="Half"), ending))

    done = chat("Go", code=1)

    assert done.stdout == "Half\n" and words in done.stderr and done.stderr.count("\n") == 1
    assert await latest() == [("Go", "completed"), ("Half", "incomplete")]


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        (error(401, f"Incorrect key {KEY}"), 3, "linx ai connect gw"),
        (page(), 1, "not the model API"),
        (None, 1, "Cannot reach gw"),
    ],
)
async def test_a_failure_is_one_error_and_the_message_is_kept(
    cli, connected, server, answer, code, words
):
    server.answer(answer)
    if answer is None:
        await connected.providers.connect("gw", base_url=closed_url())

    done = cli("chat", "Keep me", code=code)

    assert done.stdout == "" and words in done.stderr and done.stderr.count("\n") <= 2
    assert KEY not in done.stderr and all("pod.sqlite" in f for f in cli.files_holding(KEY))
    assert await latest() == [("Keep me", "completed")]


@pytest.mark.parametrize(
    ("args", "config", "words"),
    [
        ([], "model = ", "config.toml"),
        (["--thread", "nope"], "", "nope"),
        (["-f", "missing.txt"], "", "missing.txt"),
        (["-f", "."], "", "directory"),
    ],
)
def test_bad_input_is_one_error_and_nothing_is_sent(cli, chat, server, args, config, words):
    cli.configure(config)

    done = chat(*args, "Hi", code=2)

    assert done.stdout == "" and words in done.stderr and done.stderr.count("\n") <= 2
    assert server.bodies == []


async def test_with_no_model_it_says_how_to_get_one_and_keeps_the_message(cli):
    assert "--model local" in cli("chat", "Keep me", code=3).stderr
    assert await latest() == [("Keep me", "completed")]


def test_the_configured_model_gives_way_to_the_flag(cli, chat, server):
    cli.configure('\ufeffmodel = "gw/configured"\r\n')

    chat("Hi")
    chat("-m", "flagged", "Hi")

    assert [body["model"] for body in server.bodies] == ["configured", "flagged"]


async def test_ten_chats_at_once_are_all_stored(cli, server, connected):
    server.answer(lambda body: says(f"To {body['messages'][0]['content']}"))

    running = [cli.start("chat", f"n{n}", stdin=subprocess.DEVNULL) for n in range(10)]

    assert [(*process.communicate(), process.returncode) for process in running] == [
        (f"To n{n}\n", "", 0) for n in range(10)
    ]
    stored = [[m.text for m in await each.messages()] for each in await connected.threads.recent()]
    assert sorted(stored) == [[f"n{n}", f"To n{n}"] for n in range(10)]


def test_a_thread_goes_to_another_provider_only_when_asked(cli, scripted):
    private, other = scripted(), scripted()
    cli.connect(other, provider="cloud")
    cli.connect(private, provider="private")
    cli("chat", "confidential")
    cli("ai", "disconnect", "private")

    assert "private/m, whose provider is not connected" in cli("chat", "-c", "more", code=3).stderr
    assert other.requests() == []
    assert cli("--continue", input="/model m\nnow go\n").stdout == "Model: cloud/m\nok\n"
    cli("ai", "disconnect", "cloud")
    cli.connect(private, provider="private")
    assert cli("chat", "-c", "-m", "m", "back").stdout == "ok\n"

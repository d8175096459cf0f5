"""linx against the real llama-server. Its model is tiny, so no wording is asserted."""

import pytest

from tests.support.llama import llama  # noqa: F401
from tests.support.matrices import first_or_all
from tests.support.providers import Target, connect, for_each, read, rule

pytestmark = pytest.mark.real
APIS = [Target("llama", "smollm2", api) for api in ("chat", "responses", "messages")]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def warnings(events):
    return [note["message"] for note in of_type(events, "session.note")]


def test_one_thread_chats_over_all_three_apis(cli, llama):  # noqa: F811
    cli("ai", "connect", "llama", "--base-url", f"{llama('alternating').url}/v1", "--model", "m")
    read_before, earlier = 0, []

    for api in ("chat", "responses", "messages", "chat"):
        cli("ai", "connect", "llama", "--api", api)
        events = cli.events("chat", "--json", *earlier, "Name one colour.")

        usage = events[-1]["usage"]
        assert of_type(events, "assistant.done")[0]["text"].strip()
        assert events[-1]["reason"] == "end_turn"
        assert usage["inputTokens"] > read_before
        assert usage["cachedTokens"] >= read_before
        assert usage["outputTokens"] > 0
        read_before, earlier = usage["inputTokens"], ["--continue"]


@for_each(APIS)
def test_a_whole_reply_a_cut_one_and_an_image_on_each_api(cli, llama, target):  # noqa: F811
    connect(cli, target, llama("alternating"))
    (cli.cwd / "shot.png").write_bytes(PNG)

    assert cli("chat", "--no-stream", "Name one colour.").stdout.strip()
    cut = cli("chat", "-o", "max_tokens=2", "Tell a long story.", code=1)
    looked = cli("chat", "-f", "shot.png", "What is this?")

    assert "limit on length" in cut.stderr
    assert "refused the image shot.png" in looked.stderr
    assert looked.stdout.strip()


@for_each(first_or_all(APIS))
def test_a_template_that_drops_tools_is_reported(cli, llama, target):  # noqa: F811
    connect(cli, target, llama())

    events = cli.events("--json", "Say hello.")

    assert ["drops tools" in warning for warning in warnings(events)] == [True]


@pytest.mark.long
def test_a_template_with_tools_takes_another_models_calls_on_each_api(cli, llama, scripted):  # noqa: F811
    (cli.cwd / "a").write_text("blue")
    other = Target("anthropic", "claude-sonnet-5-6", "messages")
    steps = rule("Read a", read("a", thought="Hm."), {"text": "It says blue."})
    connect(cli, other, scripted(steps, provider="anthropic"))
    cli("--print", "Read a")

    for target in APIS:
        connect(cli, target, llama("tools"))
        events = cli.events(
            "--json", "-c", "-m", target.name, "-o", "max_tokens=8", "Thanks.", code=None
        )

        assert of_type(events, "error") == []
        assert not any("drops tools" in warning for warning in warnings(events))
        assert events[-1]["usage"]["inputTokens"] > 500


@pytest.mark.long
def test_a_thread_longer_than_the_context_is_summarised(cli, llama):  # noqa: F811
    connect(cli, APIS[0], llama(context=256))

    assert "too long" in cli("chat", "word " * 400, code=1).stderr
    done = cli("chat", "-c", "Name one colour.")

    assert "summarised" in done.stderr
    assert done.stdout.strip()

"""How a turn's updates and its ending are read, in the shapes that real agents send."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.domain.errors import FailureClass
from linx.domain.events import AssistantDelta, AssistantRestarted, EndReason, SessionNote
from linx.domain.tools import ToolKind, ToolStatus
from linx.domain.usage import Usage
from linx.protocols.acp.session import form_fields, form_reply, read_mode, read_model, read_usage
from linx.protocols.acp.turn import TurnReader
from linx.protocols.backends import BUILT_IN_BACKENDS

END = {"stopReason": "end_turn"}


def say(text, id=None):
    content = {"type": "text", "text": text}
    return {"sessionUpdate": "agent_message_chunk", "content": content, "messageId": id}


def call(**fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": "c", **fields}


def codex_info(**facts):
    return {"sessionUpdate": "session_info_update", "_meta": {"codex": facts}}


def described(text):
    return [{"type": "content", "content": {"type": "text", "text": text}}]


RETRY = codex_info(error={"additionalDetails": "stream disconnected", "willRetry": True})
BROKEN = codex_info(threadStatus={"type": "systemError"})


def read(*updates, backend="codex"):
    events = []
    turn = TurnReader(BUILT_IN_BACKENDS[backend], events.append)
    for update in updates:
        turn.on_update(update)
    return turn, events


def spoken(events):
    text = ""
    for event in events:
        if isinstance(event, AssistantDelta | AssistantRestarted):
            text = text + event.text if isinstance(event, AssistantDelta) else ""
    return text


@pytest.mark.parametrize(
    ("updates", "text"),
    [
        ([say("One ", "a"), say("On", "b"), say("e two", "b")], "One two"),
        ([say("One ", "a"), say("O", "b"), say("One ", "c"), say("two", "c")], "One two"),
        ([say("One ", "a"), RETRY, say("On", "b"), say("ly two", "b")], "Only two"),
        ([say("I look.", "a"), say("I", "b"), say(" found it.", "b")], "I look.\n\nI found it."),
        ([say("Yes, sir.", "a"), say("Yes", "b")], "Yes, sir."),
        ([say("A.", "a"), say("B", "b"), RETRY, say("C.", "c")], "A.\n\nB\n\nC."),
        ([say("ha"), say("ha"), say("")], "haha"),
        ([say("API Error: 429"), say(" means: slow down.")], "API Error: 429 means: slow down."),
        ([say("It printed "), say("API Error: 500")], "It printed API Error: 500"),
        ([say("API Error: is the prefix")], "API Error: is the prefix"),
        ([say("Model metadata for `m` not found."), say("Hi")], "Hi"),
    ],
)
def test_the_text_is_what_the_model_said_once(updates, text):
    turn, events = read(*updates)

    assert turn.ending(END) is EndReason.END_TURN
    assert spoken(events) == text


def test_a_notice_that_comes_as_text_is_a_note():
    _, events = read(say("[MODE_UPDATE] autoEdit"), backend="gemini")

    assert [type(event) for event in events] == [SessionNote]


@pytest.mark.parametrize(
    ("updates", "kind"),
    [
        ([BROKEN, say("something went 402: Payment Required\n\n")], FailureClass.BILLING),
        ([RETRY, BROKEN], FailureClass.NETWORK),
        ([BROKEN], FailureClass.UNKNOWN),
        ([say("exceeded retry limit, last status: 429")], FailureClass.RATE_LIMIT),
        ([say("You've hit your limit · resets 1pm (Asia/Seoul)")], FailureClass.RATE_LIMIT),
        ([say("API Error: 529 overloaded")], FailureClass.SERVER),
        ([say("Invalid API key · Please run /login")], FailureClass.AUTH),
    ],
)
def test_a_failure_inside_a_finished_turn_is_a_failure_and_not_text(updates, kind):
    turn, events = read(say("Working.\n", "a"), *updates)

    assert turn.ending(END).failure_class is kind
    assert spoken(events) == "Working.\n"


@pytest.mark.parametrize(
    ("backend", "error", "kind"),
    [
        ("codex", (-32000, "Authentication required", None), "auth"),
        ("codex", (-32000, "Sign in first", None), "auth"),
        ("codex", (-32000, "Rate limit reached", None), "rate_limit"),
        ("codex", (-32603, "Internal error", {"message": "status 402"}), "billing"),
        ("codex", (-32603, "Internal error", {"codex_error_info": "server_overloaded"}), "server"),
        (
            "codex",
            (-32603, "", {"codex_error_info": {"x": {"http_status_code": 429}}}),
            "rate_limit",
        ),
        ("claude", (-32603, "Internal error: no", {"errorKind": "billing_error"}), "billing"),
        ("gemini", (429, "slow down", None), "rate_limit"),
        ("gemini", (500, "terminated", None), "network"),
        ("gemini", ("odd", "Internal error", [1]), "unknown"),
    ],
)
def test_an_error_reply_has_a_class(backend, error, kind):
    turn, _ = read(backend=backend)

    assert turn.error(*error).failure_class == kind


def test_an_unknown_stop_reason_is_no_success():
    assert "paused" in read()[0].ending({"stopReason": "paused"}).message


@pytest.mark.parametrize(
    ("fields", "command"),
    [
        ({"kind": "execute", "rawInput": {"command": ["/bin/bash", "-lc", "a && b"]}}, "a && b"),
        ({"kind": "execute", "rawInput": {"command": ["./bash", "-c", "a"]}}, "./bash -c a"),
        ({"kind": "execute", "rawInput": {"command": ["rm", "a b"]}}, "rm 'a b'"),
        ({"kind": "execute", "rawInput": {"command": "git", "args": ["push"]}}, "git push"),
        ({"kind": "read", "rawInput": {"command": "cat a"}, "locations": [{"path": "a"}]}, "cat a"),
        ({"kind": "execute", "rawInput": {"command": "\"rm 'a' \"'$B'"}}, "rm 'a' $B"),
        ({"kind": "execute", "title": "'ls a'", "rawInput": {"command": "'ls a'"}}, "'ls a'"),
        ({"kind": "execute", "title": "ls"}, None),
        ({"kind": "other", "rawInput": {"command": "ls"}}, None),
    ],
)
def test_a_request_has_the_command_that_would_run_and_never_a_guess(fields, command):
    turn, _ = read(call(**fields))

    assert turn.request({"toolCallId": "c", "kind": None}).command == command


def test_the_request_overrides_what_was_announced():
    turn, _ = read(call(kind="execute", rawInput={"command": "ls"}))

    assert turn.request({"toolCallId": "c", "rawInput": {"command": "rm x"}}).command == "rm x"


def test_gemini_has_the_command_in_the_title_and_the_folder_in_the_description():
    turn, _ = read(backend="gemini")
    content = described("[in app/[id]] (Tidy [up])")

    request = turn.request(call(kind="execute", title="rm x", content=content))

    assert (request.command, request.cwd) == ("rm x", "app/[id]")


def test_an_opencode_patch_that_deletes_a_file_says_so():
    turn, _ = read(backend="opencode")
    files = [{"filePath": "/w/a", "type": "add"}, {"filePath": "/w/b", "type": "delete"}]

    assert turn.request(call(kind="edit", rawInput={"files": files})).deletes


def test_an_edit_names_every_path_from_every_update():
    diff = {"type": "diff", "path": "/w/a", "oldText": "1", "newText": "2"}
    turn, _ = read(call(kind="edit", content=[diff]))
    changes = {"/w/b": {"move_path": "/etc/b"}}

    request = turn.request(call(locations=[{"path": "/w/c"}], rawInput={"changes": changes}))

    assert (request.kind, sorted(request.paths)) == (
        ToolKind.EDIT,
        ["/etc/b", "/w/a", "/w/b", "/w/c"],
    )
    assert [diff.new for diff in request.diffs] == ["2"]


def test_a_call_has_its_output_and_not_its_description():
    lines = [f"line {number}\n" for number in range(1000)]
    pieces = [call(_meta={"terminal_output_delta": {"data": line}}) for line in lines]
    start = [call(content=described("Builds it")), call(status="in_progress")]

    _, events = read(*start, *pieces, call(status="completed"), call(status="completed"))

    assert events[1].output == ""
    assert max(len(event.output) for event in events[:-1]) <= 2000
    assert (events[-1].status, events[-1].output) == (ToolStatus.COMPLETED, "".join(lines))
    assert len(events) == 1003


@pytest.mark.parametrize(
    ("after", "stop", "reason"),
    [
        ([], "cancelled", EndReason.DECLINED),
        ([], "end_turn", EndReason.DECLINED),
        ([say("Another way, then.")], "end_turn", EndReason.END_TURN),
    ],
)
def test_a_turn_that_a_refusal_ended_is_declined(after, stop, reason):
    turn, _ = read(say("Let me."))
    turn.refused(turn.request(call(kind="execute")))
    for update in after:
        turn.on_update(update)

    assert turn.ending({"stopReason": stop}) is reason


@pytest.mark.parametrize(
    ("backend", "input_tokens", "output_tokens", "total"),
    [("codex", 10, 8, 48), ("opencode", 10, 5, 48), ("gemini", 40, 5, 45)],
)
def test_cached_and_reasoning_tokens_count_once(backend, input_tokens, output_tokens, total):
    usage = {"inputTokens": input_tokens, "outputTokens": output_tokens, "totalTokens": total}
    usage |= {"cachedReadTokens": 26, "cachedWriteTokens": 4, "thoughtTokens": 3}

    assert read_usage({"usage": usage}, BUILT_IN_BACKENDS[backend]) == Usage(
        input_tokens=40, output_tokens=8, cached_tokens=26, cache_write_tokens=4, reasoning_tokens=3
    )


def test_models_may_come_in_groups_and_modes_as_a_config_option():
    groups = [{"group": "a", "options": [{"value": "x"}, {"value": "y"}]}]
    session = {
        "configOptions": [
            {"id": "llm", "category": "model", "currentValue": "x", "options": groups},
            {"id": "mode", "currentValue": "auto", "options": [{"value": "ask"}]},
        ]
    }

    assert read_model(session).choices == ("x", "y")
    assert read_mode(session).change("ask")[1] == {"configId": "mode", "value": "ask"}


def test_an_answer_holds_only_what_was_asked_in_flat_values():
    fields = form_fields(
        {
            "properties": {
                "db": {"title": "Which?", "oneOf": [{"const": "pg", "title": "Postgres"}]},
                "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
                "count": {"type": "integer"},
                "note": {},
            },
            "required": ["db"],
        }
    )
    answer = {"db": "pg", "tags": "a", "count": 2, "note": None, "extra": {}}

    assert [(field.label, field.required, len(field.choices)) for field in fields[:2]] == [
        ("Which?", True, 1),
        ("tags", False, 2),
    ]
    assert form_reply(fields, answer)["content"] == {"db": "pg", "tags": ["a"], "count": 2}


NAMES = """content text type messageId toolCallId kind status rawInput rawOutput command args
locations path changes title entries _meta codex error usage stopReason properties oneOf const"""
KEYS = st.sampled_from(NAMES.split())
ODD = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "diff", "text", "execute", "edit", "failed"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)
KINDS = st.sampled_from(["agent_message_chunk", "tool_call", "plan", "session_info_update", "new"])


@given(KINDS, st.dictionaries(KEYS, ODD, max_size=6), st.sampled_from(list(BUILT_IN_BACKENDS)))
def test_fields_of_any_shape_are_survived(kind, fields, backend):
    turn, events = read({"sessionUpdate": kind, **fields}, backend=backend)

    assert isinstance(turn.request(fields).subject, str)
    assert turn.ending(fields) is not EndReason.END_TURN
    assert isinstance(spoken(events), str)
    assert read_usage(fields, BUILT_IN_BACKENDS[backend]).total == 0
    assert all(field.label for field in form_fields(fields))

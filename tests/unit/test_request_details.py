"""What a request would do is told wherever it can be allowed."""

import json

import pytest

from linx.adapters.solid.rdf import requests as in_pod
from linx.domain.approval import Approval
from linx.frontends.cli.printer import show_request
from linx.frontends.tui.cards import describe
from linx.frontends.tui.rows import text_of
from linx.protocols import codex as app_server
from linx.protocols.acp.tool_calls import STREAMED_LIMIT, ToolCallState
from linx.protocols.backends.backend import Backend
from linx.protocols.backends.claude import CLAUDE
from linx.testing.pod import NOW
from tests.support.approving import Desk
from tests.support.deciding import verdict


def from_backend(**fields):
    call = ToolCallState("c", Backend(name="any", commands=()))
    call.merge({"title": "Tidy up", **fields})
    return call.request()


def from_sidecar(method, **params):
    return app_server.request_of(method, params, {}, "1")


DELETIONS = [
    from_backend(kind="delete", locations=[{"path": "src"}]),
    from_backend(kind="edit", rawInput={"changes": {"src": {"type": "delete"}}}),
    from_sidecar("applyPatchApproval", fileChanges={"src": {"delete": {"content": ""}}}),
]
WIDER = from_sidecar(
    "item/commandExecution/requestApproval", command="ls", additionalPermissions={"write": ["/etc"]}
)


@pytest.fixture
def shown(capsys):
    """On a card, line by line and in the Pod."""

    def show(request):
        show_request(request)
        card = "\n".join(map(text_of, describe(request, "/w", 80)))
        approval = Approval(id="a", created=NOW, thread_id="t", request=request)
        return card, capsys.readouterr().err, json.loads(in_pod.context(approval))["message"]

    return show


@pytest.mark.parametrize(
    ("asked", "words"), [*((each, "This deletes files.") for each in DELETIONS), (WIDER, "/etc")]
)
def test_everywhere(shown, asked, words):
    assert [words in text for text in shown(asked)] == [True] * 3


def test_an_edit_without_a_diff_shows_its_text_at_the_terminal(shown):
    card, lines, _ = shown(from_backend(kind="edit", rawInput={"path": "a.sh", "content": "NEW"}))

    assert "NEW" in card and "NEW" in lines


@pytest.mark.parametrize("asked", DELETIONS)
async def test_no_model_judges_a_deletion(tmp_path, asked):
    async with Desk(tmp_path).opened() as desk:
        desk.model.replies = [verdict()]
        decision = await (await desk.session(auto=True)).approve(asked)

    assert (decision.allows, desk.model.requests) == (False, [])


def test_endless_output_of_a_call_keeps_whole_lines_of_both_ends():
    call = ToolCallState("c", Backend(name="any", commands=()))
    for piece in ("first\n", *["a whole line\n" * 5000] * 40, "last\n"):
        call.merge({"_meta": {"terminal_output_delta": {"data": piece}}})
    call.merge({"status": "completed"})

    first, *middle, last = call.use.output.splitlines()
    (gap,) = set(middle) - {"a whole line"}
    assert (first, "left out" in gap, last) == ("first", True, "last")
    assert len(call.use.output) < STREAMED_LIMIT + 100


def test_only_claudes_own_fence_is_taken_off_a_result():
    fenced = "```console\n1 passed\n```"
    content = [{"type": "content", "content": {"type": "text", "text": fenced}}]
    claude, other = ToolCallState("c", CLAUDE), ToolCallState("c", Backend(name="any", commands=()))

    for call in (claude, other):
        call.merge({"status": "completed", "content": content})

    assert claude.use.output == "1 passed"
    assert other.use.output == fenced

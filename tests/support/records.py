"""One record of every kind, with every field filled."""

import json
from datetime import timedelta

from linx.domain import approval
from linx.domain.approval import Decider, Mode, Verdict
from linx.domain.delivery import evidence, issue
from linx.domain.providers import Provider
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.thread import (
    Attachment,
    Author,
    Message,
    MessageStatus,
    NativeReply,
    Part,
    PartKind,
    Role,
    ThreadRecord,
)
from linx.domain.tools import Diff, ToolKind, ToolUse
from linx.domain.usage import ContextUse, Usage
from linx.protocols.codec import to_json
from linx.testing.pod import AWKWARD, NOW

LATER = NOW + timedelta(days=1, milliseconds=1)


def as_stored(records):
    """Their JSON text. Unlike `==`, it tells 1 from 1.0 and sees the order of keys."""
    return [json.dumps(to_json(record)) for record in records]


def every_kind(text=AWKWARD):
    times, inside = {"created": NOW, "modified": LATER}, {"thread_id": "t1", "chat": "a chat"}
    diffs, workspace = (Diff(path=text, old=None, new=text),), f"/work space/{text}"
    check = evidence.CheckRun(command=text, outcome=evidence.CheckOutcome.PASSED, seconds=0.5)
    attempt = evidence.Attempt(number=1, started=NOW, finished=LATER, checks=(check,), detail=text)
    request = approval.Request(kind=ToolKind.EDIT, title=text, paths=(text,), diffs=diffs)
    decision = approval.Decision(
        verdict=Verdict.ACCEPT_ALWAYS, by=Decider.PERSON, at=LATER, reason=text, widened=("edit:*",)
    )
    answer = approval.Answer(content={text: [text, 1]}, by=Decider.SECRETARY, at=LATER)
    cached = {"cached_tokens": 2, "cache_write_tokens": 1, "reasoning_tokens": 3}
    usage = Usage(input_tokens=3, output_tokens=4, **cached, cost=1.234567e-05)
    opaque = {"signature": "Eq+/==", "z_first": [1.0, 1, True, None, 2**70], "a": {text: text}}
    parts = (
        Part(PartKind.THOUGHT, text, opaque=opaque),
        Part(PartKind.CALL, '{ "b":1,\r\n"a": "\\u00e9"}', call_id="c", name="edit"),
    )
    native = NativeReply(
        model="gw/a/b", api="messages", parts=parts, usage=usage, guide=text, reasoning_reset=True
    )
    return [
        ThreadRecord(id="t1", **times, chat="a chat", title=text, workspace=workspace),
        SessionRecord(
            id="t1",
            **times | inside,
            backend="codex",
            workspace=workspace,
            title=text,
            status=SessionStatus.PAUSED,
            system=text,
            usage=usage,
            options={"temperature": 1.0, "max_tokens": 1, "effort": None},
            context=ContextUse(5, 10),
            mode=Mode.PLAN,
            auto=True,
            notes={"summary": text},
        ),
        Message(
            id="t1-m1",
            **times | inside,
            parent_id="t1-m0",
            role=Role.USER,
            author=Author.SECRETARY,
            text=text,
            status=MessageStatus.ABANDONED,
            tools=(ToolUse(id="c", name="edit", arguments={text: text}, diffs=diffs),),
            attachments=(Attachment(name=text, media_type="text/plain", data=text),),
            native=native,
        ),
        issue.Issue(
            id="i1",
            **times | inside,
            title=text,
            description=text,
            workspace=workspace,
            labels=("z", text, "a"),
            scope="shop-",
            task_ids=("任务/1",),
            closed=LATER,
        ),
        issue.Task(
            id="shop-任务/1",
            **times | inside,
            title=text,
            criteria=(text,),
            status=issue.TaskStatus.DONE,
            priority="P0",
            issue_id="i1",
            backend="codex",
            workspace=workspace,
        ),
        issue.Delivery(
            id="d1",
            **times | inside,
            task_id="任务/1",
            scope="shop-",
            title=text,
            workspace=workspace,
            folder=workspace,
            backend="codex",
            state=issue.DeliveryState.ACCEPTED,
            criteria=(text,),
            attempts=(attempt,),
            finished=LATER,
        ),
        approval.Approval(id="a1", **times | inside, request=request, decision=decision),
        approval.Question(
            id="q1",
            **times | inside,
            message=text,
            fields=(approval.FormField(name=text, label=text),),
            answer=answer,
        ),
        approval.Grant(
            id="a1", **times | inside, rules=(f"edit:{text}",), workspace=workspace, revoked=LATER
        ),
        approval.Audit(
            id="u1",
            created=NOW,
            **inside,
            action="approval_approved",
            by=Decider.RULE,
            approval_id="a1",
            approval_created=NOW,
        ),
        Provider(
            id="gw",
            **times,
            base_url="http://localhost:1/v1",
            model="a/b",
            backends=("x",),
            api="responses",
        ),
    ]

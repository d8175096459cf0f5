"""Approvals and Questions as the LinX App shows them, and the outcomes that it writes back."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from linx._util.json_data import from_json_text, object_in
from linx._util.text import title_of
from linx.adapters.solid.rdf.fields import Data, as_json, time_in
from linx.adapters.solid.rdf.terms import Term
from linx.domain.approval import Answer, Approval, Decider, Decision, Question, Verdict
from linx.domain.tools import ToolKind
from linx.protocols.codec import from_json, to_json

CONTEXT_LIMIT = 1400
POLICY = "linx-auto-mode-remote-approval/v1"
# `handling` says only that some client has the request open.
_UNDECIDED = {"pending", "handling"}
_TOOLS = {
    ToolKind.COMMAND: ("commandExecution", "medium"),
    ToolKind.EDIT: ("fileChange", "high"),
    ToolKind.READ: ("permissionRequest", "high"),
    ToolKind.FETCH: ("permissionRequest", "high"),
    ToolKind.OTHER: ("runtimeApproval", "medium"),
}
_OPTIONS = {
    "allow_once": (Verdict.ACCEPT, "Allow once"),
    "allow_for_session": (Verdict.ACCEPT_FOR_SESSION, "Allow for this session"),
    "allow_always": (Verdict.ACCEPT_ALWAYS, "Always allow"),
    "reject_once": (Verdict.DECLINE, "Deny"),
}

# The values of one of the request's predicates.
Values = Callable[[str], Sequence[str]]


def tool_name(approval: Approval) -> str:
    return _TOOLS[approval.request.kind][0]


def risk(approval: Approval) -> str:
    return _TOOLS[approval.request.kind][1]


def role(by: Decider) -> str:
    return "human" if by is Decider.PERSON else "secretary"


def context(approval: Approval, cut: int | None = None) -> str:
    """Return the JSON that shows a request in the App.

    It is always whole JSON within the limit: what is cut is the text inside it.
    """
    whole = _context(approval, cut)
    return whole if len(whole) <= CONTEXT_LIMIT else context(approval, (cut or 1200) // 2)


def shown_whole(approval: Approval) -> bool:
    """Whether the App can show all of the request."""
    return len(_context(approval, None)) <= CONTEXT_LIMIT


def _context(approval: Approval, cut: int | None) -> str:
    request = approval.request
    # As with a diff, the Pod shows which files an edit changes, and not their text.
    arguments = None if request.kind is ToolKind.EDIT and request.paths else request.arguments
    lines = [
        title_of(request.title, 200) if request.command else request.subject,
        request.caption,
        json.dumps(arguments, ensure_ascii=False) if arguments else "",
    ]
    texts = {
        "message": "\n".join(filter(None, lines)),
        "command": request.command,
        "cwd": request.cwd,
    }
    shown = {
        key: text if cut is None or len(text) <= cut else text[:cut] + "… [cut]"
        for key, text in texts.items()
        if text is not None
    }
    tool = tool_name(approval)
    facts = {"kind": request.kind, "toolName": tool, "action": tool, "risk": risk(approval)}
    return json.dumps(facts | shown, ensure_ascii=False, separators=(",", ":"))


def request_in(terms: Sequence[Term]) -> Data:
    """Read a request back from its `context`."""
    said = {key: text for key, text in object_in(terms[0].value).items() if isinstance(text, str)}
    kinds = (kind for kind, (tool, _) in _TOOLS.items() if tool == said.get("toolName"))
    request = {"kind": next(kinds, ToolKind.OTHER), "title": said.get("message", terms[0].value)}
    return {"request": request | {key: said.get(key) for key in ("command", "cwd")}}


def options(approval: Approval) -> Term:
    """Return the choices that the App offers. One that is cut short can only be denied."""
    may_allow = shown_whole(approval)
    return as_json(
        [
            {"optionId": kind, "kind": kind, "label": label}
            for kind, (verdict, label) in _OPTIONS.items()
            if (may_allow or not verdict.allows) and (approval.rules or not verdict.lasts)
        ]
    )


def reason(approval: Approval) -> Term | None:
    if (decision := approval.decision) is None:
        return None
    said = {"decision": decision.verdict, "note": decision.reason, "source": "linx"}
    return as_json(said | {"linx": to_json(decision)})


def decision_in(values: Values, created: str) -> Data:
    """Read an Approval's decision.

    Whatever is doubtful is a refusal: two statuses, or a reason that contradicts the status.
    """
    statuses = set(values("status"))
    if statuses <= _UNDECIDED:
        return {"decision": None}
    text = next(iter(values("reason")), "")
    said, approved = object_in(text), statuses == {"approved"}
    ours = _ours(said, Decision)
    if ours and len(statuses) == 1 and ours.allows == approved:
        return _outcome("decision", to_json(ours))
    chosen = _chosen(said, values)
    if approved and (chosen is None or chosen.allows):
        verdict = chosen or Verdict.ACCEPT
    else:
        verdict = Verdict.CANCEL if chosen is Verdict.CANCEL else Verdict.DECLINE
    note = str(said.get("note") or "") if said else text
    decision = {
        "verdict": verdict,
        "by": Decider.SECRETARY if "secretary" in values("decisionRole") else Decider.PERSON,
        "at": _resolved(values, created),
        "reason": note if len(statuses) == 1 else "The Pod holds conflicting answers.",
        "remote": True,
    }
    return _outcome("decision", decision)


def _chosen(said: Data, values: Values) -> Verdict | None:
    offered = from_json_text(next(iter(values("approvalOptions")), ""))
    selected = said.get("selectedOptionId")
    kinds = (
        str(option.get("kind"))
        for option in (offered if isinstance(offered, list) else [])
        if isinstance(option, dict) and option.get("optionId") == selected
    )
    if (kind := next(kinds, str(selected))) in _OPTIONS:
        return _OPTIONS[kind][0]
    return next((verdict for verdict in Verdict if verdict == said.get("decision")), None)


def response(question: Question) -> Term | None:
    content = question.answer.content if question.answer else None
    return None if content is None else as_json(dict(content))


def answer_reason(question: Question) -> Term | None:
    return as_json({"linx": to_json(question.answer)}) if question.answer else None


def answer_in(values: Values, created: str) -> Data:
    """Read a Question's answer. Conflicting answers count as none given."""
    statuses = set(values("status"))
    if statuses <= _UNDECIDED:
        return {"answer": None}
    ours = _ours(object_in(next(iter(values("reason")), "")), Answer)
    if ours and len(statuses) == 1 and (ours.content is not None) == ("resolved" in statuses):
        return _outcome("answer", to_json(ours))
    answered = statuses == {"resolved"} and len(values("response")) == 1
    answer = {
        "content": _content(values) if answered else None,
        "by": Decider.NOBODY if statuses == {"expired"} else Decider.PERSON,
        "at": _resolved(values, created),
        "remote": True,
    }
    return _outcome("answer", answer)


def _content(values: Values) -> Data:
    """Read the content of an answer.

    A JSON object answers by name. Anything else answers the first field.
    """
    text = values("response")[0]
    if isinstance(parsed := from_json_text(text), dict):
        return parsed
    with contextlib.suppress(LookupError, TypeError):
        first = from_json_text(values("inputOptions")[0])[0]
        return {first["name"]: text if first["type"] == "string" or parsed is None else parsed}
    return {"answer": text}


def _ours(said: Data, cls: Any) -> Any:
    """Return the outcome exactly as linx noted it, or None if another program wrote it."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return from_json(said["linx"], cls)
    return None


def _resolved(values: Values, created: str) -> str:
    with contextlib.suppress(IndexError, ValueError):
        return time_in(values("resolvedAt")[0])
    return created


def _outcome(key: str, outcome: Data) -> Data:
    return {key: outcome, "modified": outcome["at"]}

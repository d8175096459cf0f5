"""Each kind of record as triples. What no field holds exactly goes into the record's child node."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from linx._util.timestamps import timestamp
from linx.adapters.solid.rdf import fields as f
from linx.adapters.solid.rdf import requests
from linx.adapters.solid.rdf.fields import CREATED, MODIFIED, Data, RdfField
from linx.adapters.solid.rdf.layout import PodLayout, last_name
from linx.adapters.solid.rdf.terms import Term, Triple, string
from linx.domain.approval import Approval, Audit, Decider, Grant, Question
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task
from linx.domain.providers import Credential, Provider
from linx.domain.record import Record
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.thread import SECRETARY_CHAT, Author, Message, Role, ThreadRecord
from linx.protocols.codec import to_json

GRANT_TEXT_LIMIT = 1200


@attrs.frozen
class Shape:
    """How one class of record is written as triples.

    `types` is the class that is written, then older ones. `defaults` fill what others omit.
    """

    cls: type[Record]
    types: str
    fields: Sequence[RdfField]
    defaults: Mapping[str, Any] = attrs.field(factory=dict)
    child: str = "metadata"
    outcome: Callable[[requests.Values, str], Data] | None = None


def secretary(record: object, layout: PodLayout) -> str:
    """Return the Secretary's IRI."""
    return layout.iri("agent", id=SECRETARY_CHAT)


def agent(record: Any, layout: PodLayout) -> str:
    """Return the IRI of the agent of a record's Chat."""
    own = record.chat == SECRETARY_CHAT
    return layout.iri("agent", id=SECRETARY_CHAT if own else f"{record.chat}-agent")


def _maker(message: Message, layout: PodLayout) -> str:
    if message.author is Author.USER:
        return layout.web_id
    return (secretary if message.author is Author.SECRETARY else agent)(message, layout)


def _role(terms: Sequence[Term]) -> Data:
    role = Role(terms[0].value)
    return {"role": role, "author": Author.USER if role is Role.USER else Author.AGENT}


def _control_plane(session: SessionRecord, layout: PodLayout) -> Term:
    state = {"autoEnabled": session.auto, "symphonyEnabled": session.symphony}
    state_now = state | {"updatedAt": timestamp(session.modified), "updatedBy": "cli"}
    return f.as_json({"linxSession": state_now}, "json")


def _worker(record: Any, layout: PodLayout) -> str | None:
    return layout.iri("agent", id=f"{record.backend}-worker") if record.backend else None


def _decided_by(name: str, outcome: str) -> RdfField:
    def who(record: Any, layout: PodLayout) -> str | None:
        by = getattr(getattr(record, outcome), "by", None)
        return by and (layout.web_id if by is Decider.PERSON else secretary(record, layout))

    return attrs.evolve(f.link(name, who), shared=False)


def _outcome(outcome: str) -> list[RdfField]:
    def of(record: Any) -> Any:
        return getattr(record, outcome)

    return [
        f.shown("status", lambda record: record.status),
        f.link("onBehalfOf", lambda record, layout: of(record) and layout.web_id),
        RdfField("resolvedAt", lambda record, layout: of(record) and f.moment(of(record).at)),
    ]


def _grant_text(grant: Grant) -> str:
    return (grant.advice or "\n".join(grant.rules))[:GRANT_TEXT_LIMIT]


def _grant_tool(grant: Grant) -> str:
    tools = {"command": "commandExecution", "edit": "fileChange"}
    return tools.get("".join(grant.rules[:1]).partition(":")[0], "permissionRequest")


def _audited(audit: Audit, layout: PodLayout) -> str | None:
    if audit.approval_id and audit.approval_created:
        return layout.iri("approval", audit.approval_created, id=audit.approval_id)
    return None


def _revocation(terms: Sequence[Term]) -> Data:
    return dict.fromkeys(("revoked", "modified"), f.time_in(terms[0].value))


_TITLE, _WORKSPACE = f.text("dct:title", "title"), f.folder("workspace", "workspace")
_REQUEST = [f.chat(), f.thread("session"), f.thread(), f.owner("assignedTo"), CREATED]
_REQUEST += [f.time("expiresAt", "expires")]
_MESSAGE_STATUS = {"completed": "completed", "incomplete": "incomplete", "abandoned": "abandoned"}
_MESSAGE_STATUS |= {"sent": "completed", "error": "incomplete", "in_progress": "incomplete"}
_TASK_STATUS = {"open": "pending", "ready": "pending", "active": "in_progress", "completed": "done"}
_TASK_STATUS |= {"blocked": "blocked", "failed": "failed", "cancelled": "failed"}

_THREAD = [
    *(f.chat("sioc:has_parent"), _TITLE, f.fixed("status", "active"), _WORKSPACE),
    *(CREATED, MODIFIED),
]
_MESSAGE = [
    f.chat("sioc:has_parent"),
    f.inverse(f.chat("wf:message")),
    f.inverse(f.thread("sioc:has_member")),
    f.link("foaf:maker", _maker),
    RdfField("messageType", lambda message, layout: string(message.role.value), _role),
    f.text("sioc:content", "text"),
    f.choice("messageStatus", "status", _MESSAGE_STATUS),
    CREATED,
]
_SESSION = [
    *(f.owner("actor"), f.chat(), f.thread(), CREATED, MODIFIED),
    f.choice("sessionStatus", "status", SessionStatus),
    f.fixed("conversationType", "direct"),
    RdfField(
        "sessionTool",
        lambda session, layout: string(("symphony:" if session.issue_id else "") + session.backend),
        lambda terms: {"backend": terms[0].value.removeprefix("symphony:")},
    ),
    RdfField("tokenUsage", lambda session, layout: f.integer(session.usage.total)),
    f.text("cwd", "workspace").of_child(),
    RdfField("controlPlane", _control_plane).of_child(),
]
_ISSUE = [
    *(_TITLE, f.text("dct:description", "description"), f.texts("tags", "labels")),
    f.choice("status", "status", {**{s.value: s for s in IssueStatus}, "triaging": "open"}),
    f.fixed("priority", "medium"),
    RdfField(
        "task", lambda i, layout: [f.iri(layout.iri("task", id=i.scope + t)) for t in i.task_ids]
    ),
    *(f.chat(), f.thread(), f.owner("dct:creator"), f.link("assignedTo", secretary)),
    *(f.time("closedAt", "closed"), CREATED, MODIFIED),
]
_TASK = [
    *(_TITLE, _WORKSPACE, f.thread(), f.link("assignedTo", _worker), CREATED, MODIFIED),
    RdfField(
        "instruction",
        lambda task, layout: string(task.goal or task.title),
        lambda terms: {"goal": terms[0].value},
    ),
    f.choice("status", "status", _TASK_STATUS),
    f.choice("priority", "priority", {"urgent": "P0", "high": "P1", "medium": "P2", "low": "P3"}),
    f.link(
        "issue", lambda t, layout: t.issue_id and layout.iri("issue", id=t.issue_id), "issue_id"
    ),
    RdfField(
        "acceptanceCriteria", lambda task, layout: f.as_json(task.criteria, "json")
    ).of_child(),
    f.text("backend", "backend").of_child(),
]
_DELIVERY = [
    f.fixed("deliveryKind", "task_dispatch"),
    # Never read: only the evidence in the payload makes a Delivery accepted.
    f.shown("status", lambda delivery: delivery.status),
    f.link("task", lambda d, layout: layout.iri("task", id=d.scope + d.task_id), "task_id"),
    *(f.link("source", secretary), f.link("as:actor", secretary), f.link("as:target", _worker)),
    f.chat(),
    RdfField(
        "inThread",
        lambda d, layout: f.iri(
            layout.iri("thread", chat=d.chat, id=d.thread_id or d.session_id or d.issue_id or d.id)
        ),
    ),
    *(f.text("objective", "title"), f.shown("error", lambda delivery: delivery.error)),
    RdfField("startedAt", lambda delivery, layout: f.moment(delivery.created)),
    *(f.time("completedAt", "finished"), CREATED, MODIFIED),
]
_APPROVAL = [
    *_REQUEST,
    *_outcome("decision"),
    f.shown("toolCallId", lambda approval: approval.request.tool_call_id or approval.id),
    *(f.shown("toolName", requests.tool_name), f.shown("risk", requests.risk)),
    attrs.evolve(f.thread("odrl:target"), read=None),
    f.link("odrl:action", lambda approval, layout: f.expand(requests.tool_name(approval))),
    f.fixed("policyVersion", requests.POLICY),
    RdfField("context", lambda a, layout: string(requests.context(a)), requests.request_in),
    RdfField("approvalOptions", lambda approval, layout: requests.options(approval)),
    _decided_by("decisionBy", "decision"),
    f.shown("decisionRole", lambda a: a.decision and requests.role(a.decision.by)),
    RdfField("reason", lambda approval, layout: requests.reason(approval)),
]
_QUESTION = [
    *_REQUEST,
    *_outcome("answer"),
    *(f.fixed("requestKind", "user-input"), f.text("prompt", "message")),
    f.link("requester", agent),
    RdfField("inputOptions", lambda question, layout: f.as_json([*map(to_json, question.fields)])),
    _decided_by("answeredBy", "answer"),
    RdfField("response", lambda question, layout: requests.response(question)),
    RdfField("reason", lambda question, layout: requests.answer_reason(question)),
]
_GRANT = [
    f.kind_of("odrl:Policy"),
    f.link(
        "odrl:target",
        lambda g, layout: layout.iri("thread", chat=g.chat, id=g.thread_id or g.id),
    ),
    f.link("odrl:action", lambda grant, layout: f.expand(_grant_tool(grant))),
    *(f.fixed("effect", "allow"), f.owner("decisionBy"), f.fixed("decisionRole", "human")),
    *(f.fixed("pageKind", "autonomy-grant"), f.fixed("sourceKind", "approval"), CREATED),
    f.shown("sourceHash", lambda grant: grant.approval_id and f"approval:{grant.approval_id}"),
    f.shown("dct:title", lambda grant: _grant_text(grant).partition("\n")[0]),
    RdfField(
        "dct:description policy body summary",
        lambda grant, layout: string(_grant_text(grant)),
        lambda terms: {"advice": terms[0].value},
    ),
    f.shown("policy", _grant_text),
    f.link(
        "dct:relation",
        lambda g, layout: g.session_id and layout.iri("thread", chat=g.chat, id=g.session_id),
    ),
    RdfField(
        "status",
        lambda grant, layout: Term("revoked" if grant.revoked else "active"),
        lambda terms: {} if list(terms) == [Term("active")] else {"revoked": f.EPOCH},
    ),
    RdfField(
        "revokedAt", lambda grant, layout: grant.revoked and f.moment(grant.revoked), _revocation
    ),
]
_AUDIT = [
    *(f.text("action", "action"), f.owner("onBehalfOf"), f.thread("session"), CREATED),
    f.link(
        "actor", lambda a, layout: layout.web_id if a.by is Decider.PERSON else secretary(a, layout)
    ),
    RdfField(
        "actorRole",
        lambda audit, layout: Term(requests.role(audit.by)),
        lambda terms: {"by": Decider.PERSON if terms[0].value == "human" else Decider.SECRETARY},
    ),
    f.link("approval", _audited, "approval_id"),
    *(f.text("toolCallId", "tool_call_id"), f.fixed("policyVersion", requests.POLICY)),
]
_PROVIDER = [
    f.text("baseUrl ai:baseUrl", "base_url"),
    RdfField(
        "hasModel ai:hasModel",
        lambda p, layout: p.model and f.iri(layout.iri("model", provider=p.id, id=p.model)),
        lambda terms: {"model": last_name(terms[0].value)},
        shared=True,
    ),
    RdfField(
        "supportsBackend ai:supportsBackend",
        lambda provider, layout: string(" ".join(provider.backends)) if provider.backends else None,
        lambda terms: {"backends": [b for t in terms for b in re.findall(r"[^\s,;|]+", t.value)]},
    ),
    f.choice(
        "rotationPolicy ai:rotationPolicy", "round_robin", {"default": False, "round_robin": True}
    ),
]
_CREDENTIAL = [
    f.link(
        "provider cred:provider",
        lambda c, layout: layout.iri("provider", id=c.provider),
        "provider",
    ),
    *(f.fixed("service cred:service", "ai"), f.fixed("authMode", "apiKey")),
    RdfField(
        "status cred:status",
        lambda credential, layout: Term("active" if credential.active else "inactive"),
        lambda terms: {"active": terms[0].value == "active"},
    ),
    *(f.text("apiKey cred:apiKey", "api_key"), f.text("baseUrl cred:baseUrl", "base_url")),
    f.flag("isDefault cred:isDefault", "is_default"),
    f.time("lastUsedAt cred:lastUsedAt", "last_used"),
    f.number("failCount cred:failCount", "fail_count"),
]

_BLANK_DELIVERY = dict.fromkeys(("taskId", "title", "workspace", "folder", "backend"), "")
_TABLE = (
    Shape(ThreadRecord, "sioc:Thread", _THREAD),
    Shape(Message, "mee:Message", _MESSAGE, {"role": "user", "author": "user"}),
    Shape(SessionRecord, "Session", _SESSION, {"workspace": ""}),
    Shape(Issue, "Issue", _ISSUE, {"workspace": ""}),
    Shape(Task, "Task", _TASK, {"title": ""}),
    Shape(
        Delivery,
        "Delivery",
        _DELIVERY,
        # Someone else's is no work of ours to take up.
        _BLANK_DELIVERY | {"criteria": [], "state": "cancelled"},
        child="payload",
    ),
    Shape(
        Approval,
        "ApprovalRequest",
        _APPROVAL,
        {"request": {"kind": "other", "title": ""}},
        outcome=requests.decision_in,
    ),
    Shape(Question, "InputRequest", _QUESTION, outcome=requests.answer_in),
    Shape(Grant, "AutonomyGrant", _GRANT),
    Shape(Audit, "AuditEntry", _AUDIT, {"by": "secretary"}),
    Shape(Provider, "Provider ai:Provider", _PROVIDER),
    Shape(
        Credential,
        "Credential cred:Credential",
        _CREDENTIAL,
        {"provider": "", "apiKey": "", "isDefault": False},
    ),
)
SHAPES = {shape.cls: shape for shape in _TABLE}

# These predicates of a companion move forward in time. Any other is written only if it is missing.
TIMESTAMP_PREDICATES = {f.expand("dct:modified"), f.expand("lastActiveAt")}


def companions(record: Record, layout: PodLayout) -> Iterator[Triple]:
    """Yield what other programs need beside a record: a Thread's Chat, a Provider's Model."""
    if isinstance(record, ThreadRecord):
        chat = {
            "rdf:type": [f.iri(f.expand("mee:LongChat"))],
            "dct:title": [string("Secretary" if record.chat == SECRETARY_CHAT else record.chat)],
            "status": [Term("active")],
            "wf:participant": [f.iri(layout.web_id), f.iri(agent(record, layout))],
            "dct:created": [f.moment(record.created)],
            "dct:modified": [f.moment(record.modified)],
            "lastActiveAt": [f.moment(record.modified)],
        }
        yield from _about(layout.iri("chat", chat=record.chat), chat)
    elif isinstance(record, Provider) and record.model:
        model = {
            "rdf:type": [f.iri(f.expand("Model"))],
            "displayName": [string(record.model)],
            "modelType": [Term("chat")],
            "isProvidedBy": [f.iri(layout.subject(record))],
            "status": [Term("active")],
            "createdAt": [f.moment(record.modified)],
            "updatedAt": [f.moment(record.modified)],
        }
        yield from _about(layout.iri("model", provider=record.id, id=record.model), model)


def notification(request: Record, layout: PodLayout) -> Iterator[Triple]:
    """Return the inbox entry for a request. It has its id, so sending it twice leaves one."""
    announcement = {
        "rdf:type": [f.iri(f.expand("as:Activity")), f.iri(f.expand("as:Announce"))],
        "as:object": [f.iri(layout.subject(request))],
        "as:actor": [f.iri(secretary(request, layout))],
        "dct:created": [f.moment(request.created)],
    }
    return _about(layout.iri("notification", id=request.id), announcement)


def _about(subject: str, facts: dict[str, Any]) -> Iterator[Triple]:
    return (
        Triple(subject, f.expand(name), term) for name, terms in facts.items() for term in terms
    )

"""What the sidecar reads and writes of the protocol of `codex app-server`."""

import re
import shlex
from collections.abc import Iterator, Mapping

from linx.domain.approval import Decision, Request, Verdict
from linx.domain.events import AssistantDelta, EndReason, Event, ThoughtDelta, ToolUpdate
from linx.domain.tools import ToolKind, ToolStatus
from linx.domain.usage import Usage
from linx.protocols.acp.tool_calls import any_deletion
from linx.protocols.jsonrpc import Json, as_count, as_list, as_object, as_text, at, objects

_COMMAND, _FILES = "item/commandExecution/requestApproval", "item/fileChange/requestApproval"
_PERMISSIONS = "item/permissions/requestApproval"
_OLDER_COMMAND, _OLDER_FILES = "execCommandApproval", "applyPatchApproval"
APPROVALS = (_COMMAND, _FILES, _PERMISSIONS, _OLDER_COMMAND, _OLDER_FILES)
ENDINGS = {"completed": EndReason.END_TURN, "interrupted": EndReason.CANCELLED}

# With one of these, a request asks for more than its command or files say.
_EXTRA_PERMISSION_KEYS = (
    "grantRoot",
    "networkApprovalContext",
    "additionalPermissions",
    "permissions",
)
_ALLOWING = ("accept", "acceptForSession", "acceptWithExecpolicyAmendment")
_STATUSES = {"inProgress": ToolStatus.IN_PROGRESS, "completed": ToolStatus.COMPLETED}
_TOOLS = {"commandExecution": ToolKind.COMMAND, "fileChange": ToolKind.EDIT}
_SECRET = re.compile(
    r'(?:api_?key|token|secret|password|authorization)"\s*:\s*"(?:bearer )?([^"\\]+)"', re.I
)


def secrets_in(line: str) -> list[str]:
    """Return the keys and tokens in a line.

    A login passes through as plain fields, and is known from nowhere else.
    """
    return _SECRET.findall(line)


def thread_of(params: Json) -> str:
    return as_text(params.get("threadId") or params.get("conversationId"))


def prompt_of(item: Json) -> str:
    parts = objects(item.get("content"))
    return "\n".join(as_text(part.get("text")) or f"[{part.get('type')}]" for part in parts)


def usage_of(params: Json) -> Usage:
    last = as_object(at(params, "tokenUsage", "last"))
    return Usage(
        input_tokens=as_count(last.get("inputTokens")),
        output_tokens=as_count(last.get("outputTokens")),
        cached_tokens=as_count(last.get("cachedInputTokens")),
        reasoning_tokens=as_count(last.get("reasoningOutputTokens")),
    )


def event_of(method: str, params: Json) -> Event | None:
    item = as_object(params.get("item"))
    if method == "item/agentMessage/delta":
        return AssistantDelta(as_text(params.get("delta")))
    if method == "item/reasoning/summaryTextDelta":
        return ThoughtDelta(as_text(params.get("delta")))
    if (name := as_text(item.get("type"))) not in _TOOLS:
        return None
    return ToolUpdate(
        id=as_text(item.get("id")),
        name=name,
        title=as_text(item.get("command")) or ", ".join(_paths(changes_of(item))),
        kind=_TOOLS[name],
        status=_STATUSES.get(as_text(item.get("status")), ToolStatus.FAILED),
        output=as_text(item.get("aggregatedOutput")),
    )


def changes_of(item: Json) -> Json:
    """Return a file change's paths, each with its kind and diff.

    The request for its approval names only the item, so these are kept for it.
    """
    changes = objects(item.get("changes"))
    return {
        as_text(c.get("path")): {**as_object(c.get("kind")), "diff": c.get("diff")} for c in changes
    }


def request_of(method: str, params: Json, changes: Mapping[str, Json], call_id: str) -> Request:
    """Return a request for approval as a Request. `changes` holds the file changes by item."""
    words = params.get("command")
    command = as_text(words) or shlex.join(map(as_text, as_list(words)))
    files = as_object(params.get("fileChanges")) or changes.get(as_text(params.get("itemId")), {})
    more = {key: params[key] for key in _EXTRA_PERMISSION_KEYS if params.get(key)}
    kind = ToolKind.OTHER
    if not more and params.get("kind", "command") == "command":
        runs = method in (_COMMAND, _OLDER_COMMAND)
        kind = ToolKind.COMMAND if runs and command else ToolKind.EDIT if files else kind
    return Request(
        kind=kind,
        title=as_text(params.get("reason")) or method,
        tool_call_id=call_id,
        command=command or None,
        cwd=as_text(params.get("cwd")) or None,
        paths=tuple(_paths(files)),
        deletes=any_deletion(files),
        arguments={**files, **more},
    )


def verdict_of(method: str, reply: Json) -> Verdict:
    """Return the verdict in the client's reply.

    A lasting choice is Codex's own to keep, so here it counts as one accept.
    """
    if method == _PERMISSIONS:
        return Verdict.of(any(as_object(at(reply, "result", "permissions")).values()))
    decision = at(reply, "result", "decision")
    name = as_text(decision) or next(iter(as_object(decision)), "")
    if name in ("cancel", "abort"):
        return Verdict.CANCEL
    network = at(decision, name, "network_policy_amendment", "action") == "allow"
    return Verdict.of(network or name in _ALLOWING or name.startswith("approved"))


def answer(method: str, params: Json, decision: Decision | None) -> Json:
    """Return the reply for a decision that the client did not make. None is a refusal."""
    verdict = decision.verdict if decision else Verdict.DECLINE
    if method == _PERMISSIONS:
        return {"permissions": params.get("permissions") if verdict.allows else {}, "scope": "turn"}
    if method in (_COMMAND, _FILES):
        return {"decision": "accept" if verdict.allows else verdict.value}
    if verdict is Verdict.DECLINE:
        return {"decision": {"denied": {"rejection": decision.reason if decision else ""}}}
    return {"decision": "approved" if verdict.allows else "abort"}


def _paths(changes: Json) -> Iterator[str]:
    for path, change in changes.items():
        yield from filter(None, (path, as_text(at(change, "move_path"))))

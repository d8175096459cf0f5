"""linx's values in ACP's shapes, and back, for the side on which linx is the agent."""

import posixpath
from collections.abc import Iterator, Sequence
from urllib.parse import unquote, urlsplit

from linx.domain import events
from linx.domain.approval import Approval, FormField, Verdict
from linx.domain.config import McpServer
from linx.domain.conversation import CommandOutput
from linx.domain.errors import BadInput
from linx.domain.events import Event, NoteLevel
from linx.domain.thread import Attachment, Author, Message, Role
from linx.domain.tools import Diff, ToolKind, ToolUse
from linx.protocols.acp.session import text_block
from linx.protocols.jsonrpc import Json, as_list, as_text, at, objects

_KINDS = {ToolKind.COMMAND: "execute"}
_OPTIONS = (
    (Verdict.ACCEPT, "Allow", "allow_once"),
    (Verdict.ACCEPT_FOR_SESSION, "Allow for this Session", "allow_always"),
    (Verdict.ACCEPT_ALWAYS, "Always allow in this folder", "allow_always"),
    (Verdict.DECLINE, "Refuse", "reject_once"),
)


def read_prompt(blocks: object) -> tuple[str, list[Attachment]]:
    texts, files = [], []
    for block in objects(blocks):
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
                files.append(Attachment(name="image", media_type=media_type, data=data))
            case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}}:
                files.append(Attachment(name=_path(uri), media_type="text/plain", data=text))
            case {"type": "resource_link", "uri": str(uri)}:
                texts.append(_path(uri))
            case _:
                raise BadInput("linx takes text, images, text resources and links. Send those.")
    return "\n".join(texts), files


def _path(uri: str) -> str:
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else uri


def read_mcp_servers(servers: object) -> dict[str, McpServer]:
    def pairs(items: object) -> dict[str, str]:
        return {as_text(item.get("name")): as_text(item.get("value")) for item in objects(items)}

    def server(entry: Json) -> McpServer:
        if url := as_text(entry.get("url")):
            transport = as_text(entry.get("type")) or "http"
            return McpServer(url=url, headers=pairs(entry.get("headers")), transport=transport)
        command = (entry.get("command"), *as_list(entry.get("args")))
        return McpServer(command=tuple(map(as_text, command)), env=pairs(entry.get("env")))

    return {as_text(entry.get("name")): server(entry) for entry in objects(servers)}


def update_of(event: Event, folder: str) -> Json | None:
    """Return the session update for an event, or None if the editor needs none.

    Notes go as thoughts: ACP has no other place for them, and the agent's text must stay its own.
    """
    match event:
        case events.AssistantDelta(text):
            return _chunk("agent_message_chunk", text)
        case events.AssistantRestarted():
            return _chunk("agent_message_chunk", "\n\n")
        case events.ThoughtDelta(text):
            return _chunk("agent_thought_chunk", text)
        case events.MessagePosted(text=text):
            return _chunk("agent_message_chunk", f"{text}\n")
        case CommandOutput(text):
            return _chunk("agent_message_chunk", f"````\n{text}\n````\n")
        case events.TurnStarted(author=Author.SECRETARY):
            return _chunk("user_message_chunk", f"(The Secretary) {event.text}")
        case events.SessionNote(message, level) if level is not NoteLevel.PROGRESS:
            return _chunk("agent_thought_chunk", f"{message}\n")
        case events.SecretaryProposed():
            plan = event.proposal or "ask you"
            return _chunk("agent_thought_chunk", f"The Secretary will {plan}: {event.reason}\n")
        case events.PlanUpdated(entries):
            plan_entries = [
                {"content": e.content, "status": e.status, "priority": "medium"} for e in entries
            ]
            return {"sessionUpdate": "plan", "entries": plan_entries}
        case ToolUse():
            is_new = isinstance(event, events.ToolCall)
            kind = "tool_call" if is_new else "tool_call_update"
            return {"sessionUpdate": kind, **_call(event, folder)}
    return None


def replay(messages: Sequence[Message], folder: str) -> Iterator[Json]:
    for message in messages:
        if message.thought:
            yield _chunk("agent_thought_chunk", message.thought)
        if message.text:
            speaker = "user" if message.role is Role.USER else "agent"
            yield _chunk(f"{speaker}_message_chunk", message.text)
        for tool in message.tools:
            yield {"sessionUpdate": "tool_call", **_call(tool, folder)}


def permission_request(approval: Approval, workspace: str) -> Json:
    request = approval.request
    folder = posixpath.join(workspace, request.cwd or "")
    facts = {"command": request.command, "cwd": request.cwd, "url": request.url}
    call = {
        "toolCallId": request.tool_call_id or approval.id,
        "title": request.command or request.title,
        "kind": "delete" if request.deletes else _KINDS.get(request.kind, request.kind),
        "rawInput": {**request.arguments, **{k: value for k, value in facts.items() if value}},
        "locations": [{"path": posixpath.join(folder, path)} for path in request.paths],
        "content": _diffs(request.diffs, folder),
    }
    offered = (option for option in _OPTIONS if approval.rules or not option[0].lasts)
    options = [{"optionId": id, "name": name, "kind": kind} for id, name, kind in offered]
    return {"toolCall": call, "options": options}


def read_verdict(reply: object) -> Verdict:
    """Return the verdict in the editor's reply. An option that linx did not offer refuses."""
    if at(reply, "outcome", "outcome") != "selected":
        return Verdict.CANCEL
    chosen = at(reply, "outcome", "optionId")
    return next((verdict for verdict, _, _ in _OPTIONS if verdict == chosen), Verdict.DECLINE)


def form_schema(fields: Sequence[FormField]) -> Json:
    def schema(field: FormField) -> Json:
        choices = [{"const": choice.value, "title": choice.label} for choice in field.choices]
        if field.type == "array":
            return {"type": "array", "title": field.label, "items": {"anyOf": choices}}
        return {"type": field.type, "title": field.label} | ({"oneOf": choices} if choices else {})

    return {
        "type": "object",
        "properties": {field.name: schema(field) for field in fields},
        "required": [field.name for field in fields if field.required],
    }


def _chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": kind, "content": text_block(text)}


def _call(tool: ToolUse, folder: str) -> Json:
    output = [{"type": "content", "content": text_block(tool.output)}] if tool.output else []
    return {
        "toolCallId": tool.id,
        "title": tool.title or tool.name,
        "kind": _KINDS.get(tool.kind, tool.kind),
        "status": tool.status,
        "rawInput": dict(tool.arguments),
        "content": [*_diffs(tool.diffs, folder), *output],
    }


def _diffs(diffs: Sequence[Diff], folder: str) -> list[Json]:
    return [
        {"type": "diff", "path": posixpath.join(folder, d.path), "oldText": d.old, "newText": d.new}
        for d in diffs
    ]

"""What linx tells an agent: prompts, the conversation so far, and MCP servers."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote

from linx.domain.config import McpServer
from linx.domain.errors import BadInput
from linx.domain.thread import Attachment, Message
from linx.protocols.jsonrpc import Json, at

# About 50,000 tokens, which leaves most of any current model's context free.
PRIMER_LIMIT = 200_000
_TOOL_OUTPUT_LIMIT = 1000
_PRIMER = (
    "This conversation began earlier. Here is its record, as context only: what it asks for "
    "was already dealt with, so do not do it again. The new message comes after it."
)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def attachment_block(attachment: Attachment, capabilities: Json, backend: str) -> Json:
    takes = at(capabilities, "promptCapabilities")
    if attachment.is_image:
        if not at(takes, "image"):
            raise BadInput(
                f"{backend} takes no images. Send the message without {attachment.name}."
            )
        return {"type": "image", "mimeType": attachment.media_type, "data": attachment.data}
    if not at(takes, "embeddedContext"):
        return text_block(_file(attachment))
    uri = f"attachment:///{quote(attachment.name.lstrip('/'))}"
    resource = {"uri": uri, "mimeType": attachment.media_type, "text": attachment.data}
    return {"type": "resource", "resource": resource}


def primer(system: str | None, history: Sequence[Message]) -> str:
    """Return what a fresh session has to be told: the system text and the conversation so far.

    Of a long history, only the newest part is kept.
    """
    kept: list[str] = []
    room = PRIMER_LIMIT
    for message in reversed(history):
        entry = _entry(message)
        kept.append(entry[-room:])
        room -= len(entry)
        if room <= 0:
            kept.append("[The earlier part is left out.]")
            break
    record = "\n".join([_PRIMER, "<conversation>", *reversed(kept), "</conversation>"])
    return "\n\n".join(filter(None, [system, record if kept else ""]))


def _entry(message: Message) -> str:
    files = (
        f"[image {each.name}]" if each.is_image else _file(each) for each in message.attachments
    )
    tools = (
        f"[tool, {tool.status}] {tool.title or tool.name}\n{tool.output[:_TOOL_OUTPUT_LIMIT]}"
        for tool in message.tools
    )
    body = "\n".join(filter(None, [*files, message.text, *tools]))
    return f"<{message.role}>\n{body}\n</{message.role}>"


def _file(attachment: Attachment) -> str:
    return f"<file name={attachment.name!r}>\n{attachment.data}\n</file>"


def mcp_server(name: str, server: McpServer, capabilities: Json) -> Json | None:
    """Return a server as ACP lists it, or None if the agent cannot reach that kind of server."""
    if bool(server.command) == bool(server.url) or server.transport not in ("http", "sse"):
        raise BadInput(
            f"The MCP server {name} needs either a command or a url, and its transport is "
            "http or sse. Correct it in config.toml."
        )
    if server.command:
        program, *args = server.command
        return {"name": name, "command": program, "args": args, "env": _pairs(server.env)}
    if not at(capabilities, "mcpCapabilities", server.transport):
        return None
    headers = _pairs(server.headers)
    return {"type": server.transport, "name": name, "url": server.url, "headers": headers}


def _pairs(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]

"""What an agent says about its session, and what linx tells it: prompts, history, MCP servers."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import attrs

from linx._util.text import truncate_middle
from linx.domain.approval import Choice, FormField
from linx.domain.config import McpServer
from linx.domain.errors import BadInput
from linx.domain.session import SessionRecord
from linx.domain.thread import Attachment, Message
from linx.domain.usage import ContextUse, Usage
from linx.protocols.backends.backend import Backend
from linx.protocols.jsonrpc import Json, as_count, as_list, as_object, as_text, at, objects

_OLDER_FORM = {"mode": ("availableModes", "id"), "model": ("availableModels", "modelId")}


@attrs.frozen(kw_only=True)
class Setting:
    """A session's mode, model or effort, with the values that the agent offers.

    `category` is mode, model or thought_level. `config_id` is set where it is a config option.
    """

    category: str
    current: str = ""
    choices: tuple[str, ...] = ()
    config_id: str | None = None

    @property
    def offered(self) -> bool:
        return bool(self.current or self.choices)

    def change(self, value: str) -> tuple[str, Json]:
        """Return the method and parameters that set it."""
        if self.config_id:
            return "session/set_config_option", {"configId": self.config_id, "value": value}
        return f"session/set_{self.category}", {f"{self.category}Id": value}


def read_mode(session: Json) -> Setting:
    older = _older_setting(session, "mode")
    return older if older.offered else config_setting(session, "mode") or older


def read_model(session: Json) -> Setting:
    return config_setting(session, "model") or _older_setting(session, "model")


def read_effort(message: Json) -> Setting:
    return config_setting(message, "thought_level") or Setting(category="thought_level")


def config_setting(message: Json, category: str) -> Setting | None:
    """Return a setting from a message's `configOptions`, if it is there."""
    for option in objects(message.get("configOptions")):
        if category in (option.get("category"), option.get("id")):
            groups = objects(option.get("options"))
            values = (each for group in groups for each in objects(group.get("options")) or [group])
            return Setting(
                category=category,
                current=as_text(option.get("currentValue")),
                choices=tuple(filter(None, (as_text(each.get("value")) for each in values))),
                config_id=as_text(option.get("id")),
            )
    return None


def _older_setting(session: Json, category: str) -> Setting:
    state, (listed, key) = as_object(session.get(f"{category}s")), _OLDER_FORM[category]
    return Setting(
        category=category,
        current=as_text(state.get(f"current{category.title()}Id")),
        choices=tuple(
            filter(None, (as_text(each.get(key)) for each in objects(state.get(listed))))
        ),
    )


def read_usage(result: Json, backend: Backend) -> Usage:
    """Read a prompt's result, counting cached tokens in the input and reasoning in the output.

    Some agents have counted them in already and some have not. Their total tells which.
    """
    counts = {name: as_count(value) for name, value in as_object(result.get("usage")).items()}
    given_input, output, cached, cache_write, reasoning, total = (
        counts.get(f"{name}Tokens", 0)
        for name in ("input", "output", "cachedRead", "cachedWrite", "thought", "total")
    )
    all_input = given_input + cached + cache_write
    if total > output:
        all_input = min(all_input, total - output)
    if backend.total_omits_reasoning or total >= all_input + output + reasoning:
        output += reasoning
    return Usage(
        input_tokens=all_input,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=cache_write,
        reasoning_tokens=reasoning,
    )


def read_context(update: Json) -> ContextUse | None:
    """Return how full a `usage_update` says that the context is."""
    used, size = (as_count(update.get(key)) for key in ("used", "size"))
    return ContextUse(used, size or None) if used else None


def read_total_cost(update: Json) -> float | None:
    """Return the US dollars that a `usage_update` gives for the agent's whole session so far."""
    amount = at(update, "cost", "amount")
    if at(update, "cost", "currency") == "USD" and type(amount) in (int, float):
        # An agent that knows no price for a model says 0.
        return float(amount) if 0 < amount < 2**53 else None
    return None


def form_fields(schema: Json) -> tuple[FormField, ...]:
    required = as_list(schema.get("required"))
    properties = as_object(schema.get("properties"))
    return tuple(
        _field(name, as_object(each), name in required) for name, each in properties.items()
    )


def _field(name: str, schema: Json, required: bool) -> FormField:
    return FormField(
        name=name,
        label=as_text(schema.get("title")) or as_text(schema.get("description")) or name,
        type=as_text(schema.get("type")) or "string",
        choices=_choices(as_object(schema.get("items")) or schema),
        required=required,
    )


def _choices(schema: Json) -> tuple[Choice, ...]:
    titled = objects(schema.get("oneOf") or schema.get("anyOf"))
    pairs = [(each["const"], each.get("title")) for each in titled if "const" in each]
    pairs += [(value, None) for value in as_list(schema.get("enum"))]
    return tuple(Choice(value=str(value), label=str(label or value)) for value, label in pairs)


def form_reply(fields: Sequence[FormField], answer: Mapping[str, Any] | None) -> Json:
    """Return the reply to an ACP or MCP form: only the fields asked for, as flat values."""
    if answer is None:
        return {"action": "decline"}
    given = (field for field in fields if answer.get(field.name) is not None)
    content = {field.name: _flat(field, answer[field.name]) for field in given}
    return {"action": "accept", "content": content}


def _flat(field: FormField, value: object) -> object:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    if field.type == "array":
        return [str(value)]
    return value if isinstance(value, int | float) and field.type != "string" else str(value)


# About 50,000 tokens, which leaves most of any current model's context free.
INITIAL_CONTEXT_LIMIT = 200_000
_OPENING_LIMIT = 8000
_SUMMARISE = (
    "Summarise this conversation so that it can go on from the summary alone. Keep the goals, "
    "decisions, names, numbers and file paths, what was done and what is left. Use no tools."
)
_INITIAL_CONTEXT_PREFACE = (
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


def initial_context(
    record: SessionRecord, history: Sequence[Message], preface: str = _INITIAL_CONTEXT_PREFACE
) -> str:
    """Return what a fresh session has to be told: the system text and the conversation so far.

    That begins at the last compaction. Of a long history the newest part is kept, after the
    built-in agent's summary if there is one, and else after the opening message.
    """
    ids = [message.id for message in history]
    if (start := record.notes.get("primerFrom")) in ids:
        history = history[ids.index(start) :]
    kept: list[str] = []
    room = INITIAL_CONTEXT_LIMIT - _OPENING_LIMIT
    for message in reversed(history):
        entry = _entry(message)
        kept.append(entry[-room:])
        room -= len(entry)
        if room <= 0:
            has_summary = record.notes.get("summaryThrough") in ids
            opening = record.notes["summary"] if has_summary else _entry(history[0])
            kept += ["[The earlier part is left out.]", truncate_middle(opening, _OPENING_LIMIT)]
            break
    told = "\n".join([preface, "<conversation>", *reversed(kept), "</conversation>"])
    return "\n\n".join(filter(None, [record.system, told if kept else ""]))


def summary_request(keep: str) -> str:
    """Return the prompt for a summary, for an agent that cannot compact its own context."""
    return f"{_SUMMARISE} {keep}".rstrip()


def _entry(message: Message) -> str:
    files = (
        f"[image {each.name}]" if each.is_image else _file(each) for each in message.attachments
    )
    body = "\n".join(filter(None, [*files, message.text, *(use.recap() for use in message.tools)]))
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

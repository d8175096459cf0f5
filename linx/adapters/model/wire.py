"""What an API's module provides, and the settings that it builds a request with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from linx.adapters.model.reader import ReplyReader
from linx.domain.dialects import Api, Dialect
from linx.ports.model import ModelMessage, ModelRequest

Json = dict[str, Any]


@attrs.frozen(kw_only=True)
class Settings:
    """How to ask one model: its provider's Dialect, and what its refusals have taught."""

    api: Api
    dialect: Dialect
    # Optional fields to leave out, by their names in `adaptation.OPTIONAL_FIELDS`.
    omitted: frozenset[str] = frozenset()
    # The longest reply to ask for, where the user set none.
    max_tokens: int | None = None
    # The hashes of images to replace by a note.
    refused_images: frozenset[int] = frozenset()

    def optional(self, name: str, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the fields, or none if the server has refused them."""
        return {} if name in self.omitted else fields


@attrs.frozen(kw_only=True)
class MessageGroup:
    """Neighbouring messages of one side: the model's replies, or all that answers them."""

    messages: Sequence[ModelMessage]
    settings: Settings
    with_tools: bool
    # Whether the provider should cache the request up to the end of this group.
    ends_cache: bool = False

    @property
    def is_reply(self) -> bool:
        return self.messages[0].role == "assistant"


@attrs.frozen(kw_only=True)
class Wire:
    """One API's request and events."""

    path: str
    # The body's key for the conversation, whose items `encode_group` makes.
    history_key: str
    encode_group: Callable[[MessageGroup], list[Json]]
    # The rest of the body, given the request and its system text.
    fields: Callable[[ModelRequest, str, Settings], Json]
    reader: type[ReplyReader]
    # The system text is the conversation's first item, and not one of `fields`.
    system_in_history: bool = False
    marks_cache: bool = False


def wire_of(api: Api) -> Wire:
    """Load the module of one API. A chat pays for importing only its own."""
    if api is Api.MESSAGES:
        from linx.adapters.model.messages import WIRE
    elif api is Api.RESPONSES:
        from linx.adapters.model.responses import WIRE
    else:
        from linx.adapters.model.chat import WIRE
    return WIRE


def present(**fields: Any) -> Json:
    """Return the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}

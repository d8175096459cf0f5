"""Reading what an agent says of its session: modes, models, usage and forms."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from linx.domain.approval import Choice, FormField
from linx.domain.usage import Usage
from linx.protocols.backends.backend import Backend
from linx.protocols.jsonrpc import Json, as_count, as_list, as_object, as_text, at, objects

_OLDER_FORM = {"mode": ("availableModes", "id"), "model": ("availableModels", "modelId")}


@attrs.frozen(kw_only=True)
class Setting:
    """A session's mode or model, with the values that the agent offers.

    `category` is mode or model. `config_id` is set where it is a config option.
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


def config_setting(message: Json, category: str) -> Setting | None:
    """Return the mode or the model from a message's `configOptions`, if it is there."""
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


def form_content(fields: Sequence[FormField], answer: Mapping[str, Any]) -> Json:
    """Return an answer as a form's content: only the fields asked for, as ACP's flat values."""
    given = (field for field in fields if answer.get(field.name) is not None)
    return {field.name: _flat(field, answer[field.name]) for field in given}


def _flat(field: FormField, value: object) -> object:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    if field.type == "array":
        return [str(value)]
    return value if isinstance(value, int | float) and field.type != "string" else str(value)

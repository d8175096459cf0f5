"""The modes and models that an agent's session offers, in either of ACP's two forms."""

import attrs

from linx.domain.acp.wire import Json, as_object, as_text, objects

_OLDER_FORM = {"mode": ("availableModes", "id"), "model": ("availableModels", "modelId")}


@attrs.frozen(kw_only=True)
class Setting:
    """`category` is mode or model. `config_id` is set where it is a config option."""

    category: str
    current: str = ""
    choices: tuple[str, ...] = ()
    config_id: str | None = None

    @property
    def offered(self) -> bool:
        return bool(self.current or self.choices)

    def change(self, value: str) -> tuple[str, Json]:
        """The method and parameters that set it."""
        if self.config_id:
            return "session/set_config_option", {"configId": self.config_id, "value": value}
        return f"session/set_{self.category}", {f"{self.category}Id": value}


def read_mode(session: Json) -> Setting:
    older = _older_setting(session, "mode")
    return older if older.offered else config_setting(session, "mode") or older


def read_model(session: Json) -> Setting:
    return config_setting(session, "model") or _older_setting(session, "model")


def config_setting(message: Json, category: str) -> Setting | None:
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

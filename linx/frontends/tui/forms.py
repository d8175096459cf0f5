"""A question's fields, answered one after another."""

from collections.abc import Sequence
from typing import Any

from linx.domain.approval import FormField
from linx.domain.errors import BadInput
from linx.frontends.tui.inputs import LineField, Menu
from linx.frontends.tui.rows import BLANK, Row, legend, wrap
from linx.presentation.commands import ACTIONS, LABELS
from linx.presentation.typed_input import typed_value
from linx.presentation.wording import Translator

# A question without fields asks only for a yes.
_CONFIRM = FormField(name="", label="", type="boolean")
_YES_OR_NO = {"allow": True, "refuse": False}


class Form:
    """Asks for one field at a time.

    Once `finished`, `content` is the answer, or None if declined.
    """

    def __init__(self, fields: Sequence[FormField]) -> None:
        self._fields = fields or [_CONFIRM]
        self._values: dict[str, Any] = {}
        self.finished = False
        self.content: dict[str, Any] | None = None
        self._open_field(0)

    def _open_field(self, number: int) -> None:
        self._number, self._field = number, self._fields[number]
        self._text, self._menu = LineField(), Menu()
        self._ticked: set[int] = set()
        self._problem = ""
        self._list_choices()

    def _list_choices(self) -> None:
        def box(number: int) -> str:
            return "" if self._field.type != "array" else "☑ " if number in self._ticked else "☐ "

        numbered = enumerate(self._field.choices)
        self._menu.lines = [(f"{n + 1}. {box(n)}{choice.label}", "") for n, choice in numbered]

    @property
    def _takes_text(self) -> bool:
        return not self._field.choices and self._field.type != "boolean"

    def key(self, key: str) -> bool:
        action = ACTIONS.get(key, "")
        if action == "stop" or (self._field is _CONFIRM and action == "refuse"):
            self.finished = True
        elif action == "complete" and not self._field.required:
            self._accept(None)
        elif self._field.choices:
            return self._choose(key, action)
        elif self._takes_text:
            return self._type(key, action)
        elif action in _YES_OR_NO:
            self._accept(None if self._field is _CONFIRM else _YES_OR_NO[action])
        else:
            return False
        return True

    def paste(self, text: str) -> bool:
        if self._takes_text:
            self._text.paste(text)
        return self._takes_text

    def _type(self, key: str, action: str) -> bool:
        if action != "send":
            return self._text.key(key)
        try:
            self._accept(typed_value(self._field, self._text.text))
        except BadInput as problem:
            self._problem = str(problem)
        return True

    def _choose(self, key: str, action: str) -> bool:
        choices, several = self._field.choices, self._field.type == "array"
        by_number = len(key) == 1 and key in "123456789"[: len(choices)]
        if by_number:
            self._menu.index = int(key) - 1
        if several and (by_number or key == " "):
            self._ticked ^= {self._menu.index}
            self._list_choices()
        elif several and action == "send":
            self._accept([choices[n].value for n in sorted(self._ticked or {self._menu.index})])
        elif by_number or action == "send":
            self._accept(choices[self._menu.index].value)
        else:
            return self._menu.key(key)
        return True

    def _accept(self, value: object) -> None:
        """Keep the field's value, unless it is None, and go on to the next field."""
        if value is not None:
            self._values[self._field.name] = value
        if self._number + 1 < len(self._fields):
            self._open_field(self._number + 1)
        else:
            self.finished, self.content = True, self._values

    def rows(self, width: int, height: int, words: Translator) -> list[Row]:
        field, total = self._field, len(self._fields)
        place = f"  {self._number + 1}/{total}" * (total > 1)
        rows = wrap([("strong", field.label), ("dim", place)], width) if field.label else []
        if field.choices:
            rows += [*self._menu.rows(width, height), BLANK]
        elif self._takes_text:
            rows += [*self._text.rows(width), *wrap([("bad", self._problem)], width)]
        return rows + legend([(key, words(f"form.{name}")) for key, name in self._keys()], width)

    def _keys(self) -> list[tuple[str, str]]:
        field = self._field
        if field.choices or self._takes_text:
            keys = [("Space", "tick")] * (field.type == "array") + [(LABELS["send"], "confirm")]
        else:
            keys = [(LABELS["allow"], "yes"), (LABELS["refuse"], "no")]
        if field is _CONFIRM:
            return keys
        skip = [(LABELS["complete"], "skip")] * (not field.required)
        return [*keys, *skip, (LABELS["stop"], "decline")]

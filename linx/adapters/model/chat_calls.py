"""Tool calls, put together from the fragments of a Chat Completions stream."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from linx.adapters.model.reader import joined
from linx.domain.thread import Part, PartKind

_STANDARD_FIELDS = ("index", "id", "type", "function")


@attrs.define
class _CallDraft:
    id: str = ""
    name: str = ""
    arguments: list[str] = attrs.field(factory=list)
    extra: dict[str, Any] = attrs.field(factory=dict)

    def is_complete(self) -> bool:
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.arguments))
        except ValueError:
            return False
        return True


class CallFragments:
    """Sorts fragments into calls.

    Gateways leave out the index or the id, repeat the name, or give every call index 0.
    """

    def __init__(self) -> None:
        self._drafts: list[_CallDraft] = []
        self._by_index: dict[object, _CallDraft] = {}

    def add(self, fragment: dict[str, Any]) -> int:
        """Take in a fragment, and return how many characters of arguments it held."""
        function = fragment.get("function") or {}
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        draft = self._draft_for(fragment.get("index"), call_id, name, text)
        draft.id = draft.id or call_id
        draft.name += "" if name == draft.name else name
        draft.arguments += [text] if text else []
        draft.extra |= {k: v for k, v in fragment.items() if v and k not in _STANDARD_FIELDS}
        return len(text)

    def finish(self) -> Iterator[Part]:
        for draft in self._drafts:
            if draft.name or draft.arguments:
                arguments = joined(draft.arguments)
                yield Part(PartKind.CALL, arguments, draft.id, draft.name, opaque=draft.extra)

    def _draft_for(self, index: object, call_id: str, name: str, text: str) -> _CallDraft:
        draft = self._by_index.get(index)
        if index is None and call_id:
            draft = next((each for each in reversed(self._drafts) if each.id == call_id), draft)
        if draft is not None and name and draft.name:
            another_id = call_id and draft.id and call_id != draft.id
            if another_id or ((text or name != draft.name) and draft.is_complete()):
                draft = None
        if draft is None:
            self._drafts.append(draft := _CallDraft())
        self._by_index[index] = draft
        return draft

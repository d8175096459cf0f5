"""The list of what needs attention as lines, the same wherever a person reads it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import attrs

from linx._util.text import shortened
from linx.domain.delivery.result import AttentionItem
from linx.presentation.wording import TABLES, Translator
from linx.presentation.wording.sentences import some

_LINES_PER_KIND = 8
_LONGEST_DETAIL = 500


@attrs.frozen
class AttentionLine:
    """One line of the list, and the Tasks that it is about."""

    text: str
    task_ids: tuple[str, ...] = ()


def attention_lines(items: Iterable[AttentionItem], words: Translator) -> list[AttentionLine]:
    """Return the list in few lines, however long it is.

    Tasks of which the same is said share a line, and each kind has a few lines at most.
    """
    kinds = groupby(items, key=lambda item: item.kind)
    return [line for kind, own in kinds for line in _of_one_kind(kind, list(own), words)]


def _of_one_kind(
    kind: str, items: Sequence[AttentionItem], words: Translator
) -> Iterator[AttentionLine]:
    keys = (f"attention.{kind}", f"notice.{kind}")
    # A later linx may have stored a kind that this one has no words for.
    key = next((key for key in keys if key in TABLES[words.language]), "attention.warning")
    said: dict[str, list[str]] = {}
    for item in items:
        text = words(key, detail=_one_line(item.detail)).rstrip(" :：")
        said.setdefault(text, []).extend([item.task_id] if item.task_id else [])
    lines = list(said.items())
    for text, ids in lines[:_LINES_PER_KIND]:
        yield AttentionLine(f"[{_names(ids, words)}] {text}" if ids else text, tuple(ids))
    if rest := lines[_LINES_PER_KIND:]:
        ids = list(dict.fromkeys(id for _, own in rest for id in own))
        text = words("attention.more_items", count=len(rest))
        yield AttentionLine(f"[{_names(ids, words)}] {text}" if ids else text, tuple(ids))


def _names(task_ids: Sequence[str], words: Translator) -> str:
    return _one_line(some(task_ids, words))


def _one_line(text: str) -> str:
    """Return someone else's text as part of one line, so that it cannot pass for another."""
    text = " ".join(text.split())
    if len(text) <= _LONGEST_DETAIL:
        return text
    # The end often has the remedy, or the cause of a failure.
    return shortened(text, _LONGEST_DETAIL // 2) + text[-_LONGEST_DETAIL // 2 :]

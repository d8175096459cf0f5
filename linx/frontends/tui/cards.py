"""Requests and questions that wait for a person, shown one at a time."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from linx.domain import events
from linx.domain.approval import FormField, Request, Verdict
from linx.domain.errors import BadInput
from linx.domain.events import ApprovalRequired, Event, InputRequired, SecretaryProposed
from linx.frontends.tui.code import DiffView, highlight
from linx.frontends.tui.inputs import LineField, Menu
from linx.frontends.tui.items import arguments_of, markdown_rows, relative_to
from linx.frontends.tui.rows import (
    BLANK,
    Row,
    boxed,
    bullet,
    format_clock,
    hanging_indent,
    legend,
    seconds_until,
    wrap,
)
from linx.presentation.commands import ACTIONS, LABELS, VERDICTS
from linx.presentation.typed_input import typed_value
from linx.presentation.wording import Translator

if TYPE_CHECKING:
    from linx.frontends.notifier import BellAndTitle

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

    def rows(self, width: int, height: int, translator: Translator) -> list[Row]:
        field, total = self._field, len(self._fields)
        place = f"  {self._number + 1}/{total}" * (total > 1)
        rows = wrap([("strong", field.label), ("dim", place)], width) if field.label else []
        if field.choices:
            rows += [*self._menu.rows(width, height), BLANK]
        elif self._takes_text:
            rows += [*self._text.rows(width), *wrap([("bad", self._problem)], width)]
        return rows + legend(
            [(key, translator(f"form.{name}")) for key, name in self._keys()], width
        )

    def _keys(self) -> list[tuple[str, str]]:
        field = self._field
        if field.choices or self._takes_text:
            tick = [("Space", "tick")] if field.type == "array" else []
            keys = [*tick, (LABELS["send"], "confirm")]
        else:
            keys = [(LABELS["allow"], "yes"), (LABELS["refuse"], "no")]
        if field is _CONFIRM:
            return keys
        skip = [(LABELS["complete"], "skip")] * (not field.required)
        return [*keys, *skip, (LABELS["stop"], "decline")]


# A card takes keys only once it has been in sight for the first time, and the person has not
# typed for the second. Until then they were meant for something else. Someone with a draft may
# only have paused, so for them the longer time counts from the card's appearance too.
_MIN_VISIBLE_SECONDS, _TYPING_PAUSE_SECONDS = 0.5, 1.5
# A refusal that is still being written is sent this long before the Secretary would decide.
_AHEAD_OF_SECRETARY = 0.5
_MAX_COUNTDOWN = 86_400


class Card:
    """One request or question. `source` names the Task that asks, where several may."""

    def __init__(self, event: ApprovalRequired | InputRequired, folder: str, source: str) -> None:
        self.event, self.folder, self.source = event, folder, source
        self.form = Form(event.fields) if isinstance(event, InputRequired) else None
        self.proposal: SecretaryProposed | None = None
        self.proposed_at = 0.0
        self.shown_at = math.inf
        self.first_row = 0
        self.widened: tuple[str, ...] = ()
        # Open while the person writes why they refuse.
        self.reason: LineField | None = None
        # Its rows at the present width: a large diff is too slow to make for each frame.
        self.described: dict[int, list[Row]] = {}


class CardHost(Protocol):
    """What cards and dialogs need of the terminal."""

    @property
    def notifier(self) -> "BellAndTitle": ...

    def redraw(self, after: float = ...) -> None: ...


class Cards:
    """The queue of cards. The first is drawn, and its keys call `decide` or `answer`.

    `decide` also gets the reason for a refusal, if `takes_reasons` offers to give one, and the
    wider rules that the person chose, if `widens` offers them.
    """

    def __init__(
        self,
        host: CardHost,
        translator: Translator,
        decide: Callable[[str, Verdict, str, tuple[str, ...]], object],
        answer: Callable[[str, Mapping[str, Any] | None], object],
        *,
        takes_reasons: bool = True,
        widens: bool = False,
    ) -> None:
        self._host, self._translator, self._decide, self._answer = host, translator, decide, answer
        self._takes_reasons, self._widens = takes_reasons, widens
        self._cards: dict[str, Card] = {}
        self._typed_at = -math.inf
        self._page = 1
        self.drafting = False

    def __bool__(self) -> bool:
        return bool(self._cards)

    def on_event(self, event: Event, folder: str, source: str = "") -> None:
        """Add, update or remove the card that the event is about."""
        match event:
            case ApprovalRequired(approval_id=request_id) | InputRequired(question_id=request_id):
                self._cards[request_id] = Card(event, folder, source)
                asyncio.get_running_loop().call_later(0.1, self._ring, request_id)
            case SecretaryProposed() if card := self._cards.get(event.request_id):
                card.proposal, card.proposed_at = event, time.monotonic()
                if event.seconds is not None:
                    before = event.seconds - _AHEAD_OF_SECRETARY
                    asyncio.get_running_loop().call_later(before, self._refuse, event.request_id)
            case events.ApprovalDecided(approval_id=gone) | events.InputAnswered(question_id=gone):
                if self._cards.pop(gone, None) and not self._cards:
                    self._host.notifier.restore_title()

    def _ring(self, request_id: str) -> None:
        """Call the person, unless the request was settled at once, as in the replay of a run."""
        if request_id in self._cards:
            self._host.notifier.waiting(self._translator("card.waiting"))

    @property
    def takes_keys(self) -> bool:
        """Whether the next key would go to a card."""
        return bool(self._cards) and self._ignores_keys_for(next(iter(self._cards.values()))) <= 0

    @property
    def takes_reason(self) -> bool:
        """Whether the person is writing why they refuse, so that a card takes every key."""
        return any(card.reason for card in self._cards.values())

    @property
    def has_form(self) -> bool:
        """Whether the first card takes text, so that Tab does not lead to the editor."""
        return bool(self._cards) and bool(
            next(iter(self._cards.values())).form or self.takes_reason
        )

    def typed(self, *, finished: bool = False) -> None:
        """Record a key press in the editor, so that cards ignore keys while the person types.

        After a key that `finished` a message, no more typing is expected.
        """
        self._typed_at = time.monotonic() - finished * (
            _TYPING_PAUSE_SECONDS - _MIN_VISIBLE_SECONDS
        )

    @property
    def typing_for(self) -> float:
        """For how many more seconds the person counts as typing."""
        return self._typed_at + _TYPING_PAUSE_SECONDS - time.monotonic()

    def mark_unseen(self) -> None:
        """Mark every card as not yet seen, because something else is drawn in their place."""
        for card in self._cards.values():
            card.shown_at = math.inf

    def _ignores_keys_for(self, card: Card) -> float:
        """Return for how many more seconds the card ignores keys."""
        if card.reason:
            return 0
        in_sight = _TYPING_PAUSE_SECONDS if self.drafting else _MIN_VISIBLE_SECONDS
        return max(card.shown_at + in_sight - time.monotonic(), self.typing_for)

    def key(self, key: str) -> bool:
        """Give a key to the first card, and return whether it was used."""
        if not self._cards:
            return False
        request_id, card = next(iter(self._cards.items()))
        action = ACTIONS.get(key, "")
        if action in ("page_up", "page_down"):
            return self.scroll(self._page if action == "page_down" else -self._page)
        if self._ignores_keys_for(card) > 0:
            return False
        if card.form:
            used = card.form.key(key)
            if card.form.finished:
                del self._cards[request_id]
                self._answer(request_id, card.form.content)
            return used
        if card.reason:
            return self._write_reason(request_id, card, card.reason, key)
        if action not in self._actions(card):
            return False
        if action == "widen":
            card.widened = () if card.widened else self._wider(card)
        elif action == "refuse_why":
            card.reason = LineField(self._translator("card.reason"))
        else:
            del self._cards[request_id]
            verdict = VERDICTS[action]
            self._decide(request_id, verdict, "", card.widened if verdict.lasts else ())
        return True

    def _write_reason(self, request_id: str, card: Card, field: LineField, key: str) -> bool:
        match ACTIONS.get(key):
            case "stop":
                card.reason = None
            case "send":
                self._refuse(request_id)
                self.typed(finished=True)
            case "interrupt":
                return False
            case _:
                field.key(key)
                # If the card closes meanwhile, the rest of the sentence must not answer the next.
                self.typed()
        return True

    def _refuse(self, request_id: str) -> None:
        """Refuse with the reason as far as it is written, if the person has begun to refuse."""
        if (card := self._cards.get(request_id)) and card.reason:
            del self._cards[request_id]
            self._decide(request_id, Verdict.DECLINE, card.reason.text.strip(), ())

    def paste(self, text: str) -> bool:
        card = next(iter(self._cards.values()), None)
        if card and card.reason:
            card.reason.paste(text)
            return True
        return bool(
            card and card.form and self._ignores_keys_for(card) <= 0 and card.form.paste(text)
        )

    def scroll(self, rows: int) -> bool:
        """Scroll the first card. Return False if all of it is in sight."""
        if not self._cards or not self._page:
            return False
        next(iter(self._cards.values())).first_row += rows
        return True

    def _actions(self, card: Card) -> list[str]:
        """Return the card's actions. Only a request that a rule describes can be granted."""
        grantable = isinstance(card.event, ApprovalRequired) and card.event.rules
        lasting = ["allow_session", "allow_always"] if grantable else []
        why = ["refuse_why"] if self._takes_reasons else []
        widen = ["widen"] if self._wider(card) else []
        return ["allow", "refuse", *why, *lasting, *widen]

    def _wider(self, card: Card) -> tuple[str, ...]:
        event = card.event
        if self._widens and isinstance(event, ApprovalRequired) and event.wider != event.rules:
            return event.wider
        return ()

    def rows(self, width: int, height: int) -> list[Row]:
        if not self._cards:
            return []
        card, translator, inner = next(iter(self._cards.values())), self._translator, width - 4
        if isinstance(card.event, ApprovalRequired):
            request = card.event.request
            title = translator("card.plan" if request.plan else f"card.{request.kind}")
            if inner not in card.described:
                card.described = {inner: describe(request, card.folder, inner)}
            body = card.described[inner]
        else:
            title, body = translator("card.question"), wrap([("plain", card.event.message)], inner)
        card.shown_at = min(card.shown_at, time.monotonic())
        foot = [*self._countdown_rows(card, inner), BLANK, *self._key_rows(card, inner, height)]
        waiting = (
            translator("card.more", count=len(self._cards) - 1) if len(self._cards) > 1 else ""
        )
        beside = "".join(f" · {part}" for part in (card.source, waiting) if part)
        body = self._window(card, body, max(height - 2 - len(foot), 2), inner)
        return boxed((("strong", title), ("dim", beside)), body + foot, width, "warn")

    def _window(self, card: Card, body: list[Row], room: int, width: int) -> list[Row]:
        """Return the part of the body that fits, with a line that says which part it is."""
        self._page = room - 1 if len(body) > room else 0
        if not self._page:
            return body
        first = card.first_row = min(max(card.first_row, 0), len(body) - self._page)
        place = self._translator(
            "card.rows", first=first + 1, last=first + self._page, total=len(body)
        )
        return [*body[first : first + self._page], wrap([("warn", place)], width)[0]]

    def _countdown_rows(self, card: Card, width: int) -> list[Row]:
        """Draw the Secretary's countdown and the time until the request expires."""
        rows: list[Row] = []
        if proposal := card.proposal:
            said = self._translator("card.left_to_you")
            if proposal.seconds is not None:
                left = format_clock(card.proposed_at + proposal.seconds - time.monotonic())
                will = "accept" if proposal.proposal == Verdict.ACCEPT else "refuse"
                will = "answer" if card.form else will
                said = self._translator(f"card.will.{will}", answer=proposal.proposal, left=left)
                self._host.redraw(0.25)
            rows += wrap([("accent", said), ("plain", f" {proposal.reason}")], width)
        if card.event.expires and seconds_until(card.event.expires) < _MAX_COUNTDOWN:
            left = format_clock(seconds_until(card.event.expires))
            rows += wrap([("dim", self._translator("card.expires", left=left))], width)
            self._host.redraw(0.25)
        return [BLANK, *rows] if rows else []

    def _key_rows(self, card: Card, width: int, height: int) -> list[Row]:
        if card.form:
            rows = card.form.rows(width, max(height // 2, 2), self._translator)
        elif card.reason:
            keys = [(LABELS["send"], "card.refuse"), (LABELS["stop"], "card.back")]
            rows = card.reason.rows(width)
            rows += legend([(key, self._translator(said)) for key, said in keys], width)
        else:
            names = {name: name for name in self._actions(card)}
            rows = []
            if card.widened:
                names["widen"] = "narrow"
                lasting = f"{LABELS['allow_session']}, {LABELS['allow_always']}"
                said = self._translator("card.widened", keys=lasting, rules=", ".join(card.widened))
                rows = wrap([("warn", said)], width)
            keys = [
                (LABELS[name], self._translator(f"card.{said}")) for name, said in names.items()
            ]
            rows += legend(keys, width)
        if (delay := self._ignores_keys_for(card)) <= 0:
            return rows
        self._host.redraw(delay)
        wait = wrap([("dim", self._translator("card.typing") if self.drafting else "…")], width)
        return [wait[0], *[BLANK] * (len(rows) - 1)]


def describe(request: Request, folder: str, width: int) -> list[Row]:
    """Draw the whole of a request. Nothing that it would do is ever cut."""
    rows: list[Row] = []
    if request.command:
        command = wrap(highlight(request.command, "bash"), width - 2, words=False)
        rows += hanging_indent(("dim", "$ "), command)
    elif request.subject == request.title:
        rows += wrap([("strong", request.title)], width)
    if request.caption:
        style = "warn" if request.deletes else "strong"
        rows += wrap([(style, relative_to(folder, request.caption))], width)
    if plan := request.plan:
        rows += [BLANK, *markdown_rows(plan, width)]
        if rest := [
            f"\n{key}: {value}" for key, value in request.arguments.items() if key != "plan"
        ]:
            rows += wrap([("dim", "".join(rest))], width)
    elif request.arguments:
        rows += wrap(highlight(arguments_of(request.arguments), "json"), width, words=False)
    if request.url:
        rows += wrap([("link", request.url)], width, words=False)
    changed = {relative_to(folder, diff.path) for diff in request.diffs}
    for path in (relative_to(folder, path) for path in request.paths):
        rows += [] if path in changed else wrap([("strong", path)], width, words=False)
    for change in map(DiffView.of, request.diffs):
        rows += wrap([("strong", relative_to(folder, change.path) + "  "), *change.counts], width)
        rows += change.rows(width)
    if request.cwd and request.cwd != folder:
        rows += bullet(("dim", "in "), [("plain", request.cwd)], width)
    return rows

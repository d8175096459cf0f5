"""The greeting, and the rows around the editor: activity, queues and the status line."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from linx import __version__
from linx._util.text import dollars, shortened
from linx.domain.conversation import Queues
from linx.domain.events import PlanEntry, SessionStarted
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Attachment
from linx.frontends.text import one_line
from linx.frontends.tui.items import NoteItem, checklist
from linx.frontends.tui.rows import (
    BLANK,
    Row,
    Span,
    cells,
    clip,
    flow,
    format_clock,
    format_count,
    hanging_indent,
    justify,
    pad,
    spinner,
    width_of,
)
from linx.presentation.commands import LABELS

if TYPE_CHECKING:
    from linx.app import Account, Session
    from linx.domain.usage import ContextUse

_MAX_QUEUED = 4
_LOGO: Span = ("accent", "◆ ")
_NAME: Row = (("heading", "linx"), ("dim", f" {__version__}\n"))
_DOT: Span = ("border", " · ")
_NARROW = 60
_MODE_STYLES = {"ask": "dim", "edits": "warn", "plan": "accent"}
# A part of the status line: its rank, style and text.
_Fact = tuple[int, str, str]


def agent_name(backend: str) -> str:
    return "Secretary" if backend == BUILT_IN else backend


def greeting(
    record: SessionRecord, home: str, resumed: bool, started: SessionStarted | None
) -> NoteItem:
    """Make a Session's opening lines. Who pays is known once the agent has `started`."""
    folder = record.workspace
    if folder == home or folder.startswith(f"{home}/"):
        folder = "~" + folder.removeprefix(home)
    verb = "Resumed with " if resumed else ""
    paying = f"Credential: {started.credential} · " if started and started.credential else ""
    spans = (
        *_NAME,
        *(("plain", verb), ("strong", agent_name(record.backend)), ("plain", f" in {folder}\n")),
        ("dim", f"{paying}/help lists the commands, /hotkeys the keys"),
    )
    return NoteItem(_LOGO, spans)


def welcome() -> NoteItem:
    """Make the lines that are shown before there is a Session."""
    about = "Chat with a model or steer a coding agent, with one approval path and your own record."
    return NoteItem(_LOGO, (*_NAME, ("plain", about)))


def activity(doing: str | None, seconds: float, width: int) -> list[Row]:
    """Draw the spinner and the time so far. With nothing `doing`, the turn waits for the person."""
    if doing is None:
        return [BLANK, clip([("warn", "? Waiting for you")], width)]
    beside = f"  {format_clock(seconds)} · {LABELS['stop']} stops"
    return [BLANK, clip([("accent", f"{spinner()} {doing}…"), ("dim", beside)], width)]


def plan(entries: Sequence[PlanEntry], width: int, height: int) -> list[Row]:
    """Draw as much of the plan as fits, from just before the first step that is not done."""
    ahead = next((n for n, entry in enumerate(entries) if entry.status != "completed"), 0)
    first = max(min(ahead - 1, len(entries) - height), 0)
    return checklist(entries[first : first + height], width)[:height]


def waiting(queues: Queues, mid_turn: bool, width: int) -> list[Row]:
    """Draw the queued steers and follow-ups. An agent takes steers `mid_turn`, or after it."""
    if not queues:
        return []
    after = "sent when this turn ends"
    when = {
        "steer": "arrives at the next step" if mid_turn else after,
        "follow-up": "sent after the steers" if queues.steers and not mid_turn else after,
    }
    queued = [("steer", text) for text in queues.steers]
    queued += [("follow-up", text) for text in queues.follow_ups]
    rows = []
    for kind, text in queued[:_MAX_QUEUED]:
        label, beside = kind, [("warn", "paused") if queues.paused else ("dim", when[kind])]
        if width < _NARROW and not queues.paused:
            label, beside = "next step" if mid_turn and kind == "steer" else "after the turn", []
        said = [("accent", f"  ↳ {label}: "), ("plain", " ".join(text[:400].split()))]
        rows.append(justify(said, beside, width - 1))
    hints = [f"{len(queued) - _MAX_QUEUED} more"] * (len(queued) > _MAX_QUEUED)
    hints += ["/queue resume sends them"] * queues.paused
    hints += [f"{LABELS['take_back']} takes one back"]
    return [*rows, clip([("dim", "    " + " · ".join(hints))], width)]


def chips(files: Sequence[Attachment | None], width: int) -> list[Row]:
    """Draw the files that will go with the next message. None is one that is still being read."""
    if not files:
        return []
    names = [shortened(one_line(file.name), 28) if file else "reading…" for file in files]
    hint = f"{LABELS['remove_image']} at the start removes"
    entries = [clip([("chosen", f" ▣ {name} ")], width - 2) for name in names]
    return hanging_indent(
        ("plain", "  "), flow([*entries, clip([("dim", hint)], width - 2)], width - 2, 1)
    )


def status_line(
    session: "Session", queues: Queues, workers: int, account: "Account", width: int
) -> Row:
    """Draw the bottom row: the agent and its modes on the left, what it has used on the right.

    In a narrow window the facts go by their rank, the highest first. Those that change what a
    message may do stay longest.
    """
    record, narrow = session.record, width < _NARROW
    mode = str(session.mode) if narrow else f"{session.mode} mode"
    symphony = f"Symphony: {workers} at work" if workers else "Symphony on"
    offline = "offline" in account.sync_state
    left: list[_Fact] = [
        (2, "strong", shortened(agent_name(record.backend), 16)),
        (6, "plain", shortened(record.model or "", max(width // 3, 12))),
        (8, "dim", f"{session.effort} effort" if session.effort else ""),
        (9 if session.mode == "ask" else 0, _MODE_STYLES[session.mode], mode),
        (1, "good", "sandbox" if session.sandboxed else ""),
        (0, "warn", "auto on") if record.auto else (12, "dim", "auto off"),
        (4, "accent", symphony if record.symphony or workers else ""),
        (5, "accent", f"{len(queues)} queued" if queues else ""),
    ]
    right: list[_Fact] = [
        (3, *_context_meter(session.context, narrow)),
        (10, "dim", f"{format_count(record.usage.total)} tokens" if record.usage.total else ""),
        (7, "dim", dollars(session.cost) if session.cost else ""),
        (5 if offline else 11, "warn" if offline else "dim", f"Pod: {account.sync_state}"),
    ]
    kept: list[_Fact] = []
    for fact in sorted((fact for fact in left + right if fact[2]), key=lambda fact: fact[0]):
        # Each fact takes a separator, which also pays for the margins.
        if sum(cells(text) + 3 for _, _, text in [*kept, fact]) <= width + 1:
            kept.append(fact)
    start, end = (_dotted([fact[1:] for fact in side if fact in kept]) for side in (left, right))
    return (*pad((("plain", " "), *start), width - 1 - width_of(end)), *end)


def _context_meter(context: "ContextUse | None", narrow: bool) -> tuple[str, str]:
    """Return the style and the text that say how full the model's context is."""
    if context is None:
        return "dim", ""
    label = "ctx" if narrow else "context"
    if context.fraction is None:
        return "dim", f"{label} {format_count(context.used)}"
    style = "bad" if context.fraction >= 0.9 else "warn" if context.fraction >= 0.7 else "dim"
    return style, f"{label} {context.fraction:.0%}"


def fitted(hints: str, width: int) -> str:
    """Leave out the last of some hints, which have " · " between them, until the rest fit."""
    while cells(hints) > width and " · " in hints:
        hints = hints.rpartition(" · ")[0]
    return hints


def _dotted(spans: Sequence[Span]) -> Row:
    return tuple(part for span in spans for part in (_DOT, span))[1:]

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
    amount,
    cells,
    clip,
    clock,
    flow,
    hang,
    spinner,
    spread,
    width_of,
)
from linx.presentation.commands import LABELS

if TYPE_CHECKING:
    from linx.app import Account

_MOST_QUEUED = 4
_LOGO: Span = ("accent", "◆ ")
_NAME: Row = (("heading", "linx"), ("dim", f" {__version__}\n"))
_DOT: Span = ("border", " · ")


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
    beside = f"  {clock(seconds)} · {LABELS['stop']} stops"
    return [BLANK, clip([("accent", f"{spinner()} {doing}…"), ("dim", beside)], width)]


def plan(entries: Sequence[PlanEntry], width: int, height: int) -> list[Row]:
    """Draw as much of the plan as fits, from just before the first step that is not done."""
    ahead = next((n for n, entry in enumerate(entries) if entry.status != "completed"), 0)
    first = max(min(ahead - 1, len(entries) - height), 0)
    return checklist(entries[first : first + height], width)[:height]


def waiting(queues: Queues, width: int) -> list[Row]:
    """Draw the queued steers and follow-ups."""
    if not queues:
        return []
    when = {"steer": "sent when this turn ends", "follow-up": "sent after the steers"}
    if not queues.steers:
        when["follow-up"] = when["steer"]
    queued = [("steer", text) for text in queues.steers]
    queued += [("follow-up", text) for text in queues.follow_ups]
    rows = [
        spread(
            [("accent", f"  ↳ {kind}: "), ("plain", " ".join(text[:400].split()))],
            [("warn", "paused") if queues.paused else ("dim", when[kind])],
            width - 1,
        )
        for kind, text in queued[:_MOST_QUEUED]
    ]
    hints = [f"{len(queued) - _MOST_QUEUED} more"] * (len(queued) > _MOST_QUEUED)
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
    return hang(("plain", "  "), flow([*entries, clip([("dim", hint)], width - 2)], width - 2, 1))


def status_line(
    record: SessionRecord, queues: Queues, workers: int, account: "Account", width: int
) -> Row:
    """Draw the bottom row: the agent, model, modes, usage and the Pod's state.

    In a narrow window the modes are the last to go, as they change what a message does.
    """
    modes: list[Span] = [("warn", "auto on") if record.auto else ("dim", "auto off")]
    if record.symphony or workers:
        modes.append(("accent", f"Symphony: {workers} at work" if workers else "Symphony on"))
    if queues:
        modes.append(("accent", f"{len(queues)} queued"))
    tokens: list[Span] = [("dim", f"{amount(record.usage.total)} tokens")]
    if record.usage.cost:
        tokens.append(("dim", dollars(record.usage.cost)))
    pod = ("warn" if "offline" in account.sync_state else "dim", f"Pod: {account.sync_state}")
    name: Span = ("strong", agent_name(record.backend))
    right = _dotted(tokens * bool(record.usage.total) + [pod])
    room = width - width_of(_dotted([name, *modes])) - width_of(right) - 7
    model = clip([("plain", record.model or "")], max(room, 12))
    left = (("plain", " "), name, *(_DOT, *model) * bool(record.model), _DOT, *_dotted(modes))
    return spread(left, right if width_of(left + right) + 2 <= width else (), width - 1)


def fitted(hints: str, width: int) -> str:
    """Leave out the last of some hints, which have " · " between them, until the rest fit."""
    while cells(hints) > width and " · " in hints:
        hints = hints.rpartition(" · ")[0]
    return hints


def _dotted(spans: Sequence[Span]) -> Row:
    return tuple(part for span in spans for part in (_DOT, span))[1:]

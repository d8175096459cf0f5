"""The items of a transcript. An item never changes, so its rows can be cached."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import attrs

from linx.domain.events import PlanEntry
from linx.domain.thread import Attachment, Author, Message, MessageStatus, Role
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.frontends.text import masked, uncoloured
from linx.frontends.tui.blocks import Block, split
from linx.frontends.tui.code import DiffView, highlight, read_patch
from linx.frontends.tui.rows import (
    BLANK,
    Row,
    Span,
    bullet,
    clip,
    fill_background,
    hanging_indent,
    hyperlink,
    text_of,
    wrap,
)
from linx.presentation.commands import LABELS
from linx.presentation.wording import Language, Translator

# The most that one unfolded item shows. The record keeps all of it.
MAX_ROWS = 2_000
_MAX_TEXT = 200_000
_COLUMNS = re.compile(r"[ -~]*  (?=\S)")
_IN_BACKGROUND = " (in the background)"
_INDENT: Span = ("plain", "  ")
# The name of the tool call that stands for a `!COMMAND`.
SHELL = "!"
ENGLISH = Translator(Language.EN)


class Item:
    """One entry of a transcript. The base class draws nothing, and so replaces an erased entry."""

    @property
    def text(self) -> str:
        """What a search looks through."""
        return ""

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        return []


def _first(rows: Iterable[Row], folded: int, unfolded: bool, translator: Translator) -> list[Row]:
    """Return the first `folded` rows, or far more if unfolded, and a line if any are left out."""
    most = MAX_ROWS if unfolded else folded
    shown = list(islice(rows, most + 2))
    if len(shown) <= most + 1:
        return shown
    more = translator("feed.archived" if unfolded else "feed.more", key=LABELS["unfold"])
    return [*shown[:most], (("dim", more),)]


def _wrapped(
    style: str, text: str, width: int, translator: Translator, *, by_words: bool = True
) -> Iterator[Row]:
    """Wrap text one line at a time, so that a folded item costs no more than what it shows."""
    for line in masked(text[:_MAX_TEXT]).replace("\r\n", "\n").split("\n"):
        yield from wrap([(style, line)], width, words=by_words)
    if len(text) > _MAX_TEXT:
        yield (("dim", translator("feed.archived")),)


@attrs.frozen(eq=False)
class PromptItem(Item):
    """A message to the agent."""

    message: str
    author: Author = Author.USER

    @property
    def text(self) -> str:
        return self.message

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        mark = "› " if self.author is Author.USER else "Secretary › "
        rows = _first(
            _wrapped("plain", self.message, width - len(mark), ENGLISH), 20, unfolded, ENGLISH
        )
        return [
            BLANK,
            *(
                fill_background(row, width, "said")
                for row in hanging_indent(("accent", mark), rows)
            ),
        ]


@attrs.frozen(eq=False)
class ReplyItem(Item):
    block: Block

    @property
    def text(self) -> str:
        return self.block.source

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        from linx.frontends.tui.markdown import render

        rows = hanging_indent(_INDENT, render(self.block.source, width - 3))
        return [BLANK, *rows] if rows and not self.block.continued else rows


@attrs.frozen(eq=False)
class ThoughtItem(Item):
    """A block of an agent's thought. Folded, only the start of the `first` block shows."""

    block: Block
    first: bool = True

    @property
    def text(self) -> str:
        return self.block.source

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        text = self.text.strip().replace("**", "")
        if unfolded:
            mark = ("dim", "▾ ") if self.first else _INDENT
            return [BLANK, *bullet(mark, [("thought", text)], width - 1)]
        if not self.first:
            return []
        return [BLANK, clip([("dim", "▸ "), ("thought", " ".join(text.split()))], width - 1)]


_MARKS = {
    ToolStatus.PENDING: ("dim", "○ "),
    ToolStatus.IN_PROGRESS: ("accent", "● "),
    ToolStatus.COMPLETED: ("good", "✓ "),
    ToolStatus.FAILED: ("bad", "✗ "),
}


@attrs.frozen(eq=False, slots=False)
class ToolItem(Item):
    """A tool call, with its status, its diffs and its output."""

    use: ToolUse
    folder: str = ""
    translator: Translator = ENGLISH

    @cached_property
    def _changes(self) -> list[DiffView]:
        return [DiffView.of(diff) for diff in self.use.diffs]

    @property
    def _plan(self) -> str:
        """The Markdown of a plan that the call puts forward, as Claude's does.

        A `plan` of a word or two is some other tool's, such as the name of a subscription.
        """
        plan = self.use.arguments.get("plan")
        return plan if isinstance(plan, str) and len(plan.split(maxsplit=3)) > 3 else ""

    @property
    def text(self) -> str:
        changed = (f"{diff.old or ''}\n{diff.new}" for diff in self.use.diffs)
        return "\n".join([self.use.title or self.use.name, self.use.output, self._plan, *changed])

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        title = self._title()
        head = wrap(title, width - 3) if unfolded else [clip(title, width - 3)]
        # A change that still waits is shown whole by its card.
        waits = self.use.status is ToolStatus.PENDING and not unfolded
        diffs = [] if waits else _first(self._diffs(width - 3), 14, unfolded, self.translator)
        if plan := self._plan:
            body = (
                []
                if waits
                else _first(markdown_rows(plan, width - 3), 40, unfolded, self.translator)
            )
        else:
            images = [clip([("dim", f"▣ {image.name}")], width - 3) for image in self.use.images]
            body = diffs + self._output(width - 5, unfolded) + images
        return [BLANK, *hanging_indent(_MARKS[self.use.status], head + body)]

    def _title(self) -> list[Span]:
        title = relative_to(self.folder, self.use.title or self.use.name)
        # The built-in agent's `process` follows or stops a command, and is none itself.
        if self.use.kind is ToolKind.COMMAND and self.use.name != "process":
            command = title.removesuffix(_IN_BACKGROUND)
            mark = ("accent", "! ") if self.use.name == SHELL else ("dim", "$ ")
            return [mark, *highlight(command.strip("`"), "bash"), ("dim", title[len(command) :])]
        verb, space, rest = title.partition(" ")
        counts = (("plain", "  "), *self._changes[0].counts) if len(self._changes) == 1 else ()
        return [("strong", verb), ("plain", space + rest), *counts]

    def _diffs(self, width: int) -> Iterator[Row]:
        for change in self._changes:
            path = relative_to(self.folder, change.path)
            if len(self._changes) > 1 or path not in self.use.title:
                yield clip([("dim", path)], width)
            yield from change.rows(width)

    def _output(self, width: int, unfolded: bool) -> list[Row]:
        use, translator, output = self.use, self.translator, uncoloured(self.use.output)
        for image in use.images:
            output = output.replace(f"[The image {image.name}]", "")
        output = output.strip("\r\n")
        if unfolded:
            described = use.kind is not ToolKind.OTHER or not use.arguments
            given = (
                () if described else _wrapped("dim", arguments_of(use.arguments), width, translator)
            )
            said = _wrapped("dim", output, width, translator, by_words=False) if output else ()
            rows = _first(chain(given, said), 0, unfolded, translator)
        elif use.status is ToolStatus.FAILED or use.kind in (ToolKind.COMMAND, ToolKind.OTHER):
            rows = self._last_lines(output, width) if output else []
        else:
            rows = []
        return hanging_indent(("border", "│ "), rows, ("border", "│ "))

    def _last_lines(self, output: str, width: int) -> list[Row]:
        """Draw the end of the output, where a command's outcome is. The person's own gets more."""
        own = self.use.name == SHELL
        most = 40 if own else 4
        lines = [line.rstrip().rpartition("\r")[2] for line in output.rsplit("\n", most)[-most:]]
        rows: list[Row] = []
        if (hidden := output.count("\n") + 1 - most) > 0:
            # Of a command that still runs, only the end may be known.
            more = "feed.more_lines" if self.use.finished else "feed.more"
            rows.append((("dim", self.translator(more, count=hidden + 1, key=LABELS["unfold"])),))
            del lines[0]
        for line in lines:
            rows += (
                wrap([("plain", line)], width, words=False)
                if own
                else [clip([("dim", line)], width)]
            )
        return rows


def markdown_rows(text: str, width: int) -> list[Row]:
    """Draw a complete text of Markdown."""
    from linx.frontends.tui.markdown import render

    rows: list[Row] = []
    for block in split(text):
        drawn = render(block.source, width)
        rows += [BLANK, *drawn] if rows and drawn and not block.continued else drawn
    return rows


def arguments_of(arguments: object) -> str:
    return json.dumps(arguments, indent=2, ensure_ascii=False, default=str)


def relative_to(folder: str, text: str) -> str:
    """Return the text with the paths in `folder` made relative to it."""
    if len(folder) < 2:
        return text
    return re.sub(f"(?<![^ `']){re.escape(folder)}/", "", text)


_STEPS = {"completed": ("good", "☑ ", "dim"), "in_progress": ("accent", "▶ ", "strong")}


def checklist(entries: Sequence[PlanEntry], width: int) -> list[Row]:
    rows = []
    for entry in entries:
        mark_style, mark, style = _STEPS.get(entry.status, ("dim", "☐ ", "plain"))
        rows += bullet((mark_style, f"  {mark}"), [(style, entry.content)], width)
    return rows


@attrs.frozen(eq=False)
class PlanItem(Item):
    entries: tuple[PlanEntry, ...]
    translator: Translator

    @property
    def text(self) -> str:
        return "\n".join(entry.content for entry in self.entries)

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        done = sum(entry.status == "completed" for entry in self.entries)
        head = (
            ("accent", "≡ "),
            ("strong", self.translator("feed.plan")),
            ("dim", f"  {done}/{len(self.entries)}"),
        )
        return [BLANK, head, *checklist(self.entries, width - 1)]


@attrs.frozen(eq=False)
class NoteItem(Item):
    """A note from linx itself. A `tight` one has no blank line above it."""

    mark: Span
    spans: Row
    tight: bool = False

    @property
    def text(self) -> str:
        return text_of(self.spans)

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        spans = ((style, text[:_MAX_TEXT]) for style, text in self.spans)
        return [BLANK] * (not self.tight) + bullet(self.mark, spans, width - 1)


@attrs.frozen(eq=False)
class ListingItem(Item):
    """A command's output. Where it has columns, the last one wraps within itself."""

    lines: str

    @property
    def text(self) -> str:
        return self.lines

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        rows: list[Row] = []
        for line in self.lines[:_MAX_TEXT].split("\n"):
            columns = _COLUMNS.match(line, 0, width // 2)
            start = columns[0] if columns else ""
            style = hyperlink(line) if is_address(line) else "plain"
            rows += bullet(("accent", start), [(style, line[len(start) :])], width - 3)
        return [BLANK, *hanging_indent(("accent", "· "), rows)]


@attrs.frozen(eq=False)
class PatchItem(Item):
    """A command's output that is a patch, drawn as the diffs of tool calls are."""

    patch: str

    @property
    def text(self) -> str:
        return self.patch

    def rows(self, width: int, unfolded: bool) -> list[Row]:
        rows = list(islice(self._rows(width - 3), MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            rows[-1:] = wrap([("warn", "The rest is not shown. `git diff` has it.")], width - 3)
        return [BLANK, *hanging_indent(("accent", "· "), rows)]

    def _rows(self, width: int) -> Iterator[Row]:
        for number, part in enumerate(read_patch(self.patch)):
            if isinstance(part, str):
                yield from _wrapped("dim", part, width, ENGLISH)
                continue
            if number:
                yield BLANK
            yield from wrap(
                [("strong", f"{part.path}  "), *(part.counts if part.lines else ())], width
            )
            yield from part.rows(width)


def is_address(line: str) -> bool:
    return re.fullmatch(r"https?://[!-~]{1,2000}", line) is not None


def info(text: str) -> NoteItem:
    return NoteItem(("accent", "· "), (("plain", text),))


def aside(text: str, *, tight: bool = False) -> NoteItem:
    """Make a dim note."""
    return NoteItem(_INDENT, (("dim", text),), tight)


def attached(file: Attachment) -> NoteItem:
    return aside(f"attached {file.name}", tight=True)


def warning(text: str) -> NoteItem:
    return NoteItem(("warn", "! "), (("warn", text),))


def error(text: str) -> NoteItem:
    return NoteItem(("bad", "✗ "), (("bad", text),))


def items_of(message: Message, folder: str) -> list[Item]:
    """Return the items that show a stored Message as it looked while it arrived."""
    if message.role is Role.USER:
        return [PromptItem(message.text, message.author), *map(attached, message.attachments)]
    thoughts = split(message.thought) if message.thought else []
    is_cut = message.status is MessageStatus.INCOMPLETE
    return [
        *(ThoughtItem(block, first=not number) for number, block in enumerate(thoughts)),
        *map(ReplyItem, split(message.text)),
        *(ToolItem(use, folder) for use in message.tools),
        *([aside("This reply was cut short.")] if is_cut else []),
    ]

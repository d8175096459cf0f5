"""Markdown as rows. This module is loaded when the first reply is drawn."""

import re
from collections.abc import Callable, Iterator, Sequence

import attrs
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from linx.frontends.tui.code import highlight
from linx.frontends.tui.rows import (
    BLANK,
    Row,
    Span,
    cells,
    hang,
    layered,
    pad,
    text_of,
    width_of,
    wrap,
)

# Cutting arriving Markdown into blocks that later text cannot change.
#
# Only the last block is drawn again as text arrives, so no block is allowed to grow large.


# Past the first size a block ends at the next good place, and past the second at any line.
_LONG, _TOO_LONG = 2_000, 6_000
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r" *\|?[ :]*-[-| :]*\|[-| :]*\s*")


@attrs.frozen
class Block:
    """A piece of Markdown. A `continued` one is more of the code, table or paragraph above it."""

    source: str
    continued: bool = False


class Splitter:
    """Cuts a stream of Markdown into Blocks."""

    def __init__(self) -> None:
        self._source = ""
        self._line = ""
        self._continued = False
        self._after_blank = False
        # The line that opened the code fence that we are in, and the mark that will close it.
        self._opening = self._fence = ""

    @property
    def tail(self) -> Block:
        """The block that is still growing."""
        return Block(self._source + self._line, self._continued)

    def feed(self, text: str) -> list[Block]:
        """Take more text, and return the blocks that it finished."""
        finished: list[Block] = []
        *lines, last = (self._line + text).split("\n")
        for line in lines:
            self._add_line(self._shortened(line, finished), finished)
        self._line = self._shortened(last, finished)
        return finished

    def _shortened(self, line: str, finished: list[Block]) -> str:
        """Add the start of an overlong line in pieces, and return the rest."""
        start = 0
        while len(line) - start > _TOO_LONG:
            end = line.rfind(" ", start + _LONG, start + _TOO_LONG) + 1 or start + _TOO_LONG
            self._add_line(line[start:end], finished)
            start = end
        return line[start:]

    def _add_line(self, line: str, finished: list[Block]) -> None:
        at_margin = bool(line[:1].strip())
        size = len(self._source)
        if self._fence:
            closes = line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0])
            good_place = size > _LONG and at_margin and self._after_blank
            if closes:
                self._fence = ""
            elif good_place or size > _TOO_LONG:
                self._finish(finished, self._opening, continued=True)
        else:
            self._end_prose(line, at_margin, finished)
            if opened := _FENCE.match(line):
                self._opening, self._fence = line[:80] + "\n", opened[2]
        self._source += line + "\n"
        self._after_blank = not line.strip()

    def _end_prose(self, line: str, at_margin: bool, finished: list[Block]) -> None:
        size = len(self._source)
        if at_margin and self._after_blank:
            self._finish(finished, "", continued=False)
        elif size > _LONG:
            head = self._source.split("\n", 2)[:2]
            in_table = bool(_TABLE_RULE.fullmatch(head[1])) and len(head[0] + head[1]) < _LONG
            if size > _TOO_LONG or (at_margin and not in_table and "|" not in line):
                self._finish(finished, "\n".join([*head, ""]) * in_table, continued=True)

    def _finish(self, finished: list[Block], carried: str, *, continued: bool) -> None:
        """End the current block, and start the next with `carried`: a fence or a table's head."""
        if self._source.strip():
            finished.append(Block(self._source, self._continued))
            self._continued = continued
        self._source = carried


def split(text: str) -> list[Block]:
    """Cut a complete text into Blocks."""
    splitter = Splitter()
    return [*splitter.feed(text + "\n"), splitter.tail]


# HTML and link definitions would vanish from the page, so they stay the text that they are.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable("reference")
_NARROWEST_COLUMN = 6


def render(source: str, width: int) -> list[Row]:
    return _stacked(Node(_PARSER.parse(source)).children, width)


def _stacked(nodes: Sequence[Node], width: int, *, tight: bool = False) -> list[Row]:
    """Draw blocks one under another, with a blank row between them unless `tight`."""
    rows: list[Row] = []
    for node in nodes:
        if rows and not tight:
            rows.append(BLANK)
        rows += _BLOCKS[node.type](node, width)
    return rows


def _spans(node: Node, styles: tuple[str, ...]) -> Iterator[Span]:
    for child in node.children:
        match child.type:
            case "text":
                yield layered(*styles), child.content
            case "code_inline":
                yield layered("code", *styles), child.content
            case "softbreak" | "hardbreak":
                yield "plain", "\n"
            case "strong" | "em" | "s":
                yield from _spans(child, (child.type, *styles))
            case "link" | "image":
                label = list(_spans(child, ("link", *styles)))
                target = str(child.attrs.get("href") or child.attrs.get("src") or "")
                yield from label
                if target.removeprefix("mailto:") != text_of(label):
                    yield "dim", f" ({target})"
            case _:
                yield from _spans(child, styles)


def _paragraph(node: Node, width: int) -> list[Row]:
    return wrap(_spans(node, ("plain",)), width)


def _heading(node: Node, width: int) -> list[Row]:
    return wrap(_spans(node, ("heading" if node.tag in ("h1", "h2") else "strong",)), width)


def _code(node: Node, width: int) -> list[Row]:
    language = re.split(r"[\s:{,]", node.info.strip())[0]
    spans = highlight(node.content.removesuffix("\n"), language)
    # Spaces and no bar, so that code selected with the mouse is still code.
    return hang(("plain", "  "), wrap(spans, width - 2, words=False))


def _quote(node: Node, width: int) -> list[Row]:
    bar = ("border", "│ ")
    return hang(bar, _stacked(node.children, width - 2), bar)


def _list(node: Node, width: int) -> list[Row]:
    rows: list[Row] = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        tight = all(child.hidden for child in item.children if child.type == "paragraph")
        if rows and not tight:
            rows.append(BLANK)
        inside = _stacked(item.children, width - cells(mark), tight=tight)
        rows += hang(("accent", mark), inside or [BLANK])
    return rows


def _table(node: Node, width: int) -> list[Row]:
    lines = [line.children for section in node.children for line in section.children]
    head, *body = [
        [tuple(_spans(cell, ("strong" if cell.type == "th" else "plain",))) for cell in line]
        for line in lines
    ]
    wanted = [max(2, *map(width_of, column)) for column in zip(head, *body, strict=True)]
    room = width - 3 * len(head) - 1
    if room < sum(min(size, _NARROWEST_COLUMN) for size in wanted):
        return _records(head, body, width)
    sizes = _column_widths(wanted, room)
    aligns = [str(cell.attrs.get("style", "")).removeprefix("text-align:") for cell in lines[0]]
    drawn = [_table_line(line, sizes, aligns) for line in (head, *body)]
    ruled = any(len(line) > 1 for line in drawn)
    rows = [_rule("╭┬╮", sizes)]
    for number, line in enumerate(drawn):
        if number == 1 or (number and ruled):
            rows.append(_rule("├┼┤", sizes))
        rows += line
    return [*rows, _rule("╰┴╯", sizes)]


def _column_widths(wanted: Sequence[int], room: int) -> list[int]:
    """Divide the room: narrow columns get what they want, and wide ones share the rest."""
    sizes = list(wanted)
    for placed, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        sizes[index] = min(wanted[index], room // (len(wanted) - placed))
        room -= sizes[index]
    return sizes


def _rule(corners: str, sizes: Sequence[int]) -> Row:
    middle = corners[1].join("─" * (size + 2) for size in sizes)
    return (("border", corners[0] + middle + corners[2]),)


def _table_line(line: Sequence[Row], sizes: Sequence[int], aligns: Sequence[str]) -> list[Row]:
    columns = [wrap(cell, size) for cell, size in zip(line, sizes, strict=True)]
    rows = []
    for number in range(max(map(len, columns))):
        row: Row = (("border", "│"),)
        for column, size, align in zip(columns, sizes, aligns, strict=True):
            cell = column[number] if number < len(column) else BLANK
            spare = size - width_of(cell)
            before = " " * (1 + {"right": spare, "center": spare // 2}.get(align, 0))
            row += (*pad((("plain", before), *cell), size + 2), ("border", "│"))
        rows.append(row)
    return rows


def _records(head: Sequence[Row], body: Sequence[Sequence[Row]], width: int) -> list[Row]:
    """Draw a table that is too wide for the window as one `name: value` line for each cell."""
    rows: list[Row] = []
    for line in body or [[BLANK] * len(head)]:
        for name, cell in zip(head, line, strict=True):
            rows += wrap((*name, ("dim", ": "), *cell), width)
        rows.append(BLANK)
    return rows[:-1]


_BLOCKS: dict[str, Callable[[Node, int], list[Row]]] = {
    "paragraph": _paragraph,
    "heading": _heading,
    "fence": _code,
    "code_block": _code,
    "blockquote": _quote,
    "bullet_list": _list,
    "ordered_list": _list,
    "table": _table,
    "hr": lambda _, width: [(("border", "─" * width),)],
}

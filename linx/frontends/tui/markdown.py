"""Markdown as rows. This module is loaded when the first reply is drawn."""

import re
from collections.abc import Callable, Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from linx.frontends.text import masked
from linx.frontends.tui.code import highlight
from linx.frontends.tui.rows import (
    BLANK,
    Row,
    Span,
    cells,
    hanging_indent,
    layered,
    pad,
    text_of,
    width_of,
    wrap,
)

# HTML and link definitions would vanish from the page, so they stay the text that they are.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable("reference")
_NARROWEST_COLUMN = 6


def render(source: str, width: int) -> list[Row]:
    return _stacked(Node(_PARSER.parse(masked(source))).children, width)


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
    return hanging_indent(("plain", "  "), wrap(spans, width - 2, words=False))


def _quote(node: Node, width: int) -> list[Row]:
    bar = ("border", "│ ")
    return hanging_indent(bar, _stacked(node.children, width - 2), bar)


def _list(node: Node, width: int) -> list[Row]:
    rows: list[Row] = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        tight = all(child.hidden for child in item.children if child.type == "paragraph")
        if rows and not tight:
            rows.append(BLANK)
        inside = _stacked(item.children, width - cells(mark), tight=tight)
        rows += hanging_indent(("accent", mark), inside or [BLANK])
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

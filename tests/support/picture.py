"""An emulated terminal's screen as SVG."""

from itertools import groupby
from xml.sax.saxutils import escape

_WIDTH, _HEIGHT, _MARGIN = 8.43, 17, 16
_FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"
_INK, _PAPER = "#d8dce3", "#16181d"
_NAMED = {
    "red": "#d9534f",
    "green": "#3fa34d",
    "brown": "#c08a00",
    "blue": "#3b78d8",
    "magenta": "#b45fc4",
    "cyan": "#1a9ba8",
}


def svg(screen):
    width, height = screen.columns * _WIDTH + 2 * _MARGIN, screen.lines * _HEIGHT + 2 * _MARGIN
    grounds, texts = [], []
    for y in range(screen.lines):
        cells = [(x, screen.buffer[y][x]) for x in range(screen.columns)]
        top = _MARGIN + y * _HEIGHT
        for ground, run in groupby(cells, lambda cell: _colours(cell[1])[1]):
            if ground != _PAPER:
                places = [x for x, _ in run]
                size = f'width="{len(places) * _WIDTH:.1f}" height="{_HEIGHT}"'
                grounds.append(f'<rect x="{_left(places[0])}" y="{top}" {size} fill="{ground}"/>')
        inked = [(x, char) for x, char in cells if char.data.strip()]
        for style, run in groupby(inked, lambda cell: _style(cell[1])):
            places, chars = zip(*run, strict=True)
            words = escape("".join(char.data for char in chars))
            lefts = " ".join(map(_left, places))
            texts.append(f'<text x="{lefts}" y="{top + 13}"{style}>{words}</text>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
            f'font-family="{_FONTS}" font-size="14">',
            f'<rect width="100%" height="100%" rx="8" fill="{_PAPER}"/>',
            *grounds,
            *texts,
            "</svg>\n",
        ]
    )


def _left(x):
    return f"{_MARGIN + x * _WIDTH:.1f}"


def _colours(char):
    def colour(name, default):
        return default if name == "default" else _NAMED.get(name, f"#{name}")

    colours = colour(char.fg, _INK), colour(char.bg, _PAPER)
    return colours[::-1] if char.reverse else colours


def _style(char):
    return (
        f' fill="{_colours(char)[0]}"'
        + ' font-weight="bold"' * char.bold
        + ' font-style="italic"' * char.italics
        + ' text-decoration="underline"' * char.underscore
    )

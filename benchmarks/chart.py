"""linx beside its peers, as bars in an SVG picture."""

import itertools
from html import escape

WIDTH, LABELS, ROW = 720, 110, 22
OURS, THEIRS, INK = "#2f7de1", "#9aa4b1", "#768390"


def chart(figures):
    """Of the ratios named `work: tool`, each work that has linx and a peer."""
    ratios = [(*f.work.rpartition(": ")[::2], f.value) for f in figures if f.unit == "×"]
    groups = [list(bars) for _, bars in itertools.groupby(ratios, key=lambda bar: bar[0])]
    groups = [bars for bars in groups if bars[0][1] == "linx" and len(bars) > 1]
    scale = (WIDTH - LABELS - 60) / max(value for bars in groups for _, _, value in bars)
    shapes, y = (
        [_text(0, 16, "CPU time, as a multiple of a bare script (dashed). Less is better.")],
        28,
    )
    for bars in groups:
        shapes.append(_text(0, (y := y + ROW), bars[0][0], 'font-weight="bold"'))
        top = y + 6
        for _, tool, value in bars:
            y, colour = y + ROW, OURS if tool == "linx" else THEIRS
            size = f'width="{value * scale:.1f}" height="16"'
            shapes.append(f'<rect x="{LABELS}" y="{y - 13}" {size} rx="2" fill="{colour}"/>')
            shapes += [
                _text(16, y, tool),
                _text(LABELS + max(value, 1) * scale + 6, y, f"{value:.2f}×"),
            ]
        line = f'd="M{LABELS + scale:.1f} {top}V{y + 6}" stroke-dasharray="3 3"'
        shapes.append(f'<path {line} stroke="{INK}"/>')
        y += 8
    style = f'font-family="sans-serif" font-size="14" fill="{INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 8}" {style}>'
    return "\n".join([head, *shapes, "</svg>", ""])


def _text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'

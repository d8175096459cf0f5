"""Draws the Delivery's transition table as the Mermaid diagram in docs/loop.md."""

import re

from linx.domain.delivery.issue import DeliveryState
from linx.domain.delivery.states import TRANSITIONS
from tests.support.cli import ROOT

LOOP_PAGE = ROOT / "docs/loop.md"


def diagram():
    arrows = (
        f"    {state} --> {after}: {trigger}\n"
        for state, row in TRANSITIONS.items()
        for trigger, after in row.items()
    )
    start = f"    [*] --> {DeliveryState.WORKING}\n"
    return f"```mermaid\nstateDiagram-v2\n{start}{''.join(arrows)}```"


def loop_page():
    """Return the page with its diagram drawn again."""
    text = LOOP_PAGE.read_text(encoding="utf-8")
    return re.sub(r"```mermaid\n.*?```", diagram(), text, count=1, flags=re.S)

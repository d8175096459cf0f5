"""Make docs/screen.svg again: `.venv/bin/python -m scripts.capture_screen`.

The installed command runs in a pseudo-terminal, with its real tools. Only the model is scripted.
"""

import contextlib
import tempfile
import threading
from pathlib import Path

from tests.support.cli import ROOT, Linx
from tests.support.picture import svg
from tests.support.scripted_model import ScriptedModel
from tests.support.terminal import Window

CART = """\
def total(lines, tax):
    prices = [round(line.price * (1 + tax), 2) for line in lines]
    return sum(prices)
"""
CAUSE = """\
`total()` rounds **each line** before it adds them up, so the error grows with the cart:

| Cart | Expected | Charged |
|---|--:|--:|
| 1 × 9.99 | 10.71 | 10.71 |
| 30 × 9.99 | 321.43 | 321.30 |
"""
EDIT = {
    "path": "cart.py",
    "old": CART.partition("\n")[2],
    "new": "    return round(sum(line.price for line in lines) * (1 + tax), 2)\n",
}
RULES = [
    {"match": "Why", "steps": [{"tool": "read", "args": {"path": "cart.py"}}, {"text": CAUSE}]},
    {"match": "Fix", "steps": [{"tool": "edit", "args": EDIT}, {"shell": "pytest -q tests/"}]},
]
EVERY_COLOUR = {"FORCE_COLOR": "3"}
ASKS = "y allow   n refuse"


def capture(cli):
    model = ScriptedModel({"rules": RULES, "fallback": {"text": "ok"}})
    threading.Thread(target=model.serve_forever, daemon=True).start()
    cli("ai", "connect", "demo", "--base-url", f"{model.url}/v1", "--model", "scripted")
    cli.cwd = cli.user_home / "shop"
    cli.cwd.mkdir()
    (cli.cwd / "cart.py").write_text(CART)
    with contextlib.closing(
        Window.of(cli, size=(96, 42), background="dark", env=EVERY_COLOUR)
    ) as window:
        window.see("Credential:")
        window.say("Why are large carts charged too little?")
        window.see("321.30", "Type a message")
        window.say("Fix it, and run the tests")
        window.see("Make this change?", ASKS)
        window.send("y")
        window.see("Run this command?", ASKS)
        window.say("Then add a test for 30 items")
        window.see("steer: Then add", "Answer above", ASKS)
        return svg(window.screen)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        picture = capture(Linx(Path(folder).resolve()))
    (ROOT / "docs" / "screen.svg").write_text(picture, encoding="utf-8")

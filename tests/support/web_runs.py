"""A small shop and a night's run in it, to look at in `linx web`.

    night = ShopNight(cli)
    night.detach()          # `total` is accepted, and the worker of `coupon` asks to run ASKED
    night.go.touch()        # after an answer, that worker waits for this; then the run ends

`receipt` depends on `coupon` and has a long diff. `tax` fails.
"""

import contextlib
import os
import signal

from tests.support.loop import LoopProject, answers, task, verdict, work

ASKED = "touch ../coupons.db"
_SAID = "The cart has no discounts yet, so I am adding a table of coupons."
_TOTAL = "def total(items):\n    return sum(item.price for item in items)\n"
_FIXED = "def total(items):\n    return sum(item.price * item.count for item in items)\n"
_COUPON = "def apply(total, percent):\n    return round(total * (100 - percent) / 100, 2)\n"


def _task(id, title, criterion, check, **keys):
    return task(id, title=title, goal=f"{title}.", acceptance=[criterion], verify=[check], **keys)


TASKS = (
    _task(
        "total",
        "Count quantities in the total",
        "Two of an item cost twice as much",
        "grep -q item.count cart.py",
    ),
    _task(
        "coupon",
        "Apply coupon codes",
        "A coupon takes its percentage off",
        "test -f coupon.py",
        dependsOn=["total"],
    ),
    _task(
        "receipt",
        "Print a receipt",
        "Each item has a line",
        "test -f receipt.txt",
        dependsOn=["coupon"],
    ),
    _task("tax", "Add sales tax", "Tax follows the region", "test -f tax.py", dependsOn=["coupon"]),
)


class ShopNight(LoopProject):
    def __init__(self, cli, *, said=_SAID, engine="fake"):
        cli.cwd = cli.cwd.with_name("shop")
        cli.cwd.mkdir()
        super().__init__(cli, {"cart.py": _TOTAL})
        self.go, self.pid, self._engine = cli.cwd.parent / "go", None, engine
        if engine != "fake":
            cli.configure(self.agent.toml(engine))
        self.policy(maxTaskAttempts=1, maxTaskStrategies=1)
        used = {"usage": [18_400, 950]}
        coupon = [{"text": said}, {"run": ASKED}, {"text": "The table is there."}]
        coupon += [{"wait_for": str(self.go)}, {"write": "coupon.py", "content": _COUPON}, used]
        lines = "".join(f"line {number}\n" for number in range(300))
        rules = [
            work("total", [{"write": "cart.py", "content": _FIXED}, {"text": "Fixed."}, used]),
            work("coupon", coupon, [{"text": "Rounded down, as you said."}]),
            work("receipt", [{"write": "receipt.txt", "content": lines}, used]),
            work("tax", [{"text": "I found no table of tax rates."}, used]),
        ]
        for each in TASKS:
            review = verdict(each, summary="The change does what the Task asks.")
            review["acceptanceChecks"][0]["evidence"] = "The check fails before and passes after."
            rules.append(answers("review", review, task=each["id"]))
        self.script(*TASKS, rules=rules)

    def detach(self):
        self.pid = self.cli.events("loop", self._engine, "-y", "--detach", "--json")[-1]["pid"]

    def close(self):
        if self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

"""How often linx refuses honest work, or calls bad work proven. See docs/replay.md.

The difference between two consecutive releases of a real project is a Task. A scripted worker
delivers it honestly, in part, or with a trick, and a reviewer approves everything. So the
verdicts are linx's own, and the release's untouched tests say whether they are right.

- `releases.py` downloads the projects that `releases.txt` pins, and the runners of their tests.
- `runners.py` knows each test runner: its commands, its output and how its tests are written.
- `changes.py` runs the tests, without linx, to learn the truth about one release's change.
- `cases.py` makes a repo and a Task of a change, and `work.py` has each way to deliver it.
- `corpus.py` picks the cases, by a rule that never looks at linx.
- `play.py` takes one case through the real loop, and `report.py` adds up the outcomes.
"""

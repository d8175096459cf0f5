"""The values and rules of getting a Task proven. Nothing here does I/O.

- `issue.py`: the three stored records. An Issue is an objective, a Task is a piece of it, and a
  Delivery is one handing-over of a Task. `states.py` is the table of a Delivery's states.
- `backlog.py`: which Tasks are ready, and why the others are not.
  `claims.py` holds a written backlog to what was confirmed and proven. `scopes.py` keeps one
  night's Tasks apart from another's.
- `steering.py`: what a steer, a retry, a skip or an undo does to a Task.
- `work.py`: the terms of a run, and the WorkOrder and WorkResult of one attempt. `policy.py` has
  the limits and options in those terms.
- `briefs.py`: what agents are told. `answers.py` reads what a review answers.
- `evidence.py`: checks, reviews and attempts. `test_results.py` compares a command's single tests
  before and after a change. `weakening.py` finds the changes to tests that a review must judge,
  among the file changes of `tree.py`, and `reach.py` the scripts that a check runs.
  `manifests.py` knows the files that list a project's dependencies.
- `events.py`, `result.py` and `alerts.py`: what a run reports while it goes, at its end, and by
  mail. `run_view.py` folds the events into how the run stands.
- `attention.py`: the one list of what needs attention. `presence.py` tells an edit that takes
  work away from one that builds on it.

`linx.services.delivery` acts on these.
"""

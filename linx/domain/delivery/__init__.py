"""The values and rules of getting a Task proven. Nothing here does I/O.

- `issue.py`: the three stored records. An Issue is an objective, a Task is a piece of it, and a
  Delivery is the record of one go at a Task. A scope keeps one night's apart from another's.
  `states.py` is the table of a Delivery's states.
- `backlog.py`: which Tasks are ready, and why the others are not.
  `claims.py` holds a written backlog to what was confirmed and proven.
- `steering.py`: what a steer, a retry, a skip or an undo does to a Task.
- `work.py`: the terms of a run, and the WorkOrder and WorkResult of one attempt. `policy.py` has
  the limits and options in those terms. `work.py` also says which engine does a step.
- `spending.py`: the record of each call to an agent, and whether a budget is spent.
- `briefs.py`: what agents are told, and how a review's answer is read.
- `evidence.py`: checks, reviews and attempts. `test_results.py` compares a command's single tests
  before and after a change. `weakening.py` finds the changes to tests that a review must judge,
  among the file changes of `tree.py`, and `check_inputs.py` the scripts that a check runs.
- `events.py` and `result.py`: what a run reports while it goes, and at its end or by mail.
  `run_view.py` folds the events into how the run stands, and `activity.py` into one Task's steps.
- `commit_style.py`: a commit's subject, in the style of the repo's log.
- `attention.py`: the one list of what needs attention, such as work that an edit took away.

`linx.services.delivery` acts on these.
"""

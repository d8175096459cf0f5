"""The one way from a Task to proven work, shared by the loop and Symphony.

Read `path.py` first: it follows one Task from its start until it is done, failed or blocked.
From the outside in:

- `run.py`: the `Run` that a caller holds, and the `RunContext` through which the work reports.
- `driver.py`: `drive_run`, where every run of Tasks starts. It builds the parts below from
  `RunServices` and a plain `RunSpec`, gives each its collaborators by name, and makes the result.
- `scheduler.py`: starts ready Tasks, side by side where it can.
- `path.py`: `DeliveryPath` keeps a Task's Delivery and decides what comes next.
- `executor.py`: the `Executor` takes its `WorkOrder`, works, checks and reviews, and gives a
  `WorkResult` back. On a cluster a `RemoteExecutor` stands in for it: see `services/cluster`.
- `proof.py`: the `Prover`, with which the Executor runs the checks, the gate and the two
  counter-checks of one attempt, and says how strong the evidence is.
- `gate.py`: the gate before the first Task, and every check on the final files. It bisects the
  checkpoints for the Task that broke one.
- `landing.py`: the separate step that brings proven work into the user's folder, or onto the
  run's own branch. `hooks.py` runs the repo's commit hooks on the way there.

These serve them:

- `task_store.py`: `TaskStore` reads and writes Issues, Tasks, Deliveries and the user's notes.
- `run_backlog.py`: one run's working copy of them. Its `conclude` makes a Task done.
- `workspace.py`: the user's folder and its checkpoints. A Task is worked on there (`folders.py`) or
  in a git worktree (`worktrees.py`). `volatile.py` learns which files change by themselves.
- `branch.py`: ends a run whose branch is left, and tells the user's commits from a Task's work.
- `steering.py`: carries out a steer, retry, skip or undo during a run.
- `undo.py`: takes an accepted Task back, or brings it back.
- `dependencies.py`: sets up each worktree, and keeps the user's own environment intact. In the
  sandbox every Task has a worktree, and so have the gate and the final checks.
- `agent_runner.py`: each call to an agent, in a fresh Session (`worker_session.py`).
  `recovery.py` waits out outages,
  `fallback.py` gets round a usage limit, and `metering.py` records what each call costs.
- `checks.py`: runs a command, remembers its result and tells a flake from a fault.
- `attention.py`: stores what a run sees for the list of what needs attention, and reads that list.
  For that it compares accepted work with the present files and the last commit.
- `alerts.py`: mail and notifications about a run, and about a Session's waiting request.

A Delivery's state changes only through the table in `linx.domain.delivery.states`.
"""

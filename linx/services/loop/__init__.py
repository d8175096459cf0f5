"""The backlog loop: from docs to a plan, and from a confirmed plan to proven work.

`loop.Loop` is the entry. `Loop.plan` calls `planning`, which has an agent analyse the docs and the
code, or resumes an unfinished run. `Loop.run` calls `runner`, which confirms the plan as an Issue,
hands its Tasks to `services/delivery`, and has the docs analysed again when they are done.

Each night's Tasks have a scope of their own. `scopes` finds the run that a plan belongs to,
turns `backlog.json` from one scope to another, and holds a run to the gate and settings that were
confirmed. `set_aside` shelves the half-done work of a run that another passes over.

`views` keeps `backlog.json` and `status.json` in step with a run. `results` offers the report and
`undo`, and `detached` a run in another process. `steering` passes a steer, a retry, a skip or an
undo to the run, or keeps it for the next one. Every command opens its repo through `repos`, which
first ends a swap or an undo that a kill cut short.

`branches` gives a run with `--branch` a folder of linx's own, which all of the above take for the
repo. For `--pr`, `pull_request_setup` prepares the plan, and `pull_request` wraps the run to push,
open and follow. `issue_docs` takes a forge's issue as the docs.

`history` finds the runs of all repos by their id, and follows a live one for the web page.
"""

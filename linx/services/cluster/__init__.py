"""Runs on other machines. A server hands out jobs, and git carries everything else.

A run on a cluster is the ordinary run of `services/delivery`, driven by one worker, its lead. The
lead gives each attempt at a Task out as a job, and lands what comes back. It appends all that
happens to a chain of commits on the cluster's remote, from which another worker can go on.

- `link.py`: one cluster by its name. It hands a run over, and reads a run's chain.
- `handover.py`: what leaves the user's machine with a run. `pull.py`: what comes back to it.
  `recheck.py` runs the checks on that, once it is merged with the user's own changes.
- `worker.py`: `linx worker`. It takes jobs, and gives each to one of the next two.
- `lead.py`: leads a run. `dispatch.py` gives out its attempts, and takes in their reports.
- `attempt.py`: makes one attempt, with the Executor of `services/delivery/executor.py`.
- `checkout.py`: a worker's copy of a run's repo. `chain.py`: appending to a chain.
- `mirror.py`: one run as another machine follows it, in the places where a local run would be.
  `follow.py` has all such runs, for `status`, `watch`, `stop`, `steer` and the web page.
- `session.py`: a Session that goes on there as a run of one Task.
- `doctor.py`: the checks of `linx doctor`.
"""

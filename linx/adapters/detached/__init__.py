"""What makes a run reachable from other processes. These implement `ports/detached.py`.

- `run_store` keeps what is on disk: a workspace's lock, and each run's numbered event log under
  `$LINX_HOME/runs/`. The log outlives the run, and `linx loop log` and `status` read it.
- `run_log` keeps an index beside each log, so that a long run opens as fast as a short one.
- `worker_output` reads what a worker has printed from its Session's journal, as that grows.
- `mirrors` writes the log and the workers' output of a run on a cluster, for `ports/mirror.py`.
- `sockets` serves a live run on a Unix socket, and connects to one. `linx loop watch` gets every
  event through it, also the workers' output, and sends back answers and stops.
- `background` starts `linx` with no terminal for `--detach`, and holds off idle sleep.

`Runs.register`, in `services/delivery/run.py`, takes the lock, opens the log and serves the socket
for every run of Tasks. A watcher finds the socket by the pid of the lock's holder. There is no
daemon: the socket is served by the process that does the work, and ends with the run.
"""

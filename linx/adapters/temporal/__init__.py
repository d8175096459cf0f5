"""The `JobServer` port on Temporal, which supplies the queue, the lease and the failover.

- `workflow` is the only workflow: it runs one activity, again whenever its worker is lost.
- `connection` reaches the server, with TLS and an API key if the settings name them.
- `jobs` starts, watches and signals those workflows.
- `serving` is a worker's side: it polls, sends heartbeats, and reads a job's commands.

A job's progress is its activity's heartbeat, and its commands are signals that the activity reads
from the history. So neither needs workflow code or a worker, and no history grows with the work.
"""

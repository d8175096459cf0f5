"""The only code that chooses adapters and hands them to the services.

Three classes build the parts, and each draws only on those before it:

- `core.CoreWiring`: the machine, the config, the store, the login, models and backends.
- `sessions.SessionWiring`: approvals, Sessions, and what an interactive front-end adds to them.
- `loop.LoopWiring`: the backlog loop and Symphony.

`web` adds the few parts that only `linx web` needs, `cluster` the links to clusters, and `worker`
a cluster's worker. `preload` names the slow imports that the full screen makes in a thread.

Every part is a cached property that imports its modules when it is first used. That keeps a short
chat from loading git, the loop or an RDF parser. Where a service gets a lambda in place of a part,
it is for the same reason: most runs of that service never need the part.
"""

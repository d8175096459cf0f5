"""Decides whether an agent, or a check of the loop, may do what it asks.

`path.py` is the file to read. `ApprovalPath.approve` takes one request through every step, and the
first step that decides ends it:

    deny rules, plan mode -> plain reads -> allow rules, edits mode -> grants
        -> the Secretary (with auto on) -> a person

The path needs a `Requester`, not a Session. A Session makes one for its agent, and a run makes one
for a check. An agent's structured question takes the last two steps only.

`judge.py` is the Secretary's step: it asks a model, and leaves whatever is risky or unclear to a
person. It also writes the next input when auto is on.

`approvals.py` keeps the records: Approvals, Questions, Grants and the audit trail. It is also
`client.approvals`, through which any process that shares the Pod can answer a waiting request.
Such an answer races the path's own, and the arbiter (`ports/pod.py`) lets the first one stand.

`inbox.py` lists what waits for the web page, without the requests of processes that have died.

Matching a rule is pure, and is in `domain/rules/`. Parsing a command is the `Inspector` port's job.
"""

"""The values between a repo's docs and a confirmed plan.

`discovery` says which repo and docs were found and why, and holds the docs as the analysis gets
them. `plan` is what the analysis found and the user confirms, with the gate that an earlier
confirmation holds it to. `events` is what `--json` prints before a run, and `settings` is the
user's own choice of engine and mail. `issue_doc` makes a doc of a forge's issue, `pull_request` has
the decisions of `--pr`, and `handover` says what goes to a cluster.

Tasks and their proof are in `domain/delivery`.
"""

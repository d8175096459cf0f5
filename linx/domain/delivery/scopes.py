"""Scopes, which keep the Tasks of one night's run apart from those of every other night.

A scope goes before the ids of Tasks in the store, so two nights can both have a `task-1`. A repo's
first scope is the repo's id, and each later one begins with that. `backlog.json` shows one scope
at a time, the current one, and the manual commands work in it.
"""

from typing import ClassVar

import attrs

from linx.domain.record import Record

# The label of an unfinished Issue that a run in another scope has passed over.
SET_ASIDE = "set-aside"


@attrs.frozen(kw_only=True)
class CurrentScope(Record):
    """The scope that `backlog.json` shows. `id` is the repo's id. It is never synced."""

    kind: ClassVar[str] = "current_scope"

    scope: str


def new_scope(repo_id: str, unique: str) -> str:
    """Return a scope for the repo's loop, named after a new id."""
    return f"{repo_id}{unique[:8]}-"


def is_loop_scope(scope: str, repo_id: str) -> bool:
    """Return whether a scope is of this repo's loop, and not of a Symphony Issue."""
    return scope.startswith(repo_id)

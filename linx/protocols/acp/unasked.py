"""Noticing an edit or a command that an agent completed without linx's permission."""

from collections.abc import Callable

from linx._util.text import shortened
from linx.domain.approval import Request
from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import Backend

_VERBS = {ToolKind.COMMAND: "ran", ToolKind.EDIT: "edited"}
_LONGEST_SUBJECT = 200


class UnaskedWatch:
    """Of one turn. `forbids` says whether a deny rule covers a request."""

    def __init__(self, backend: Backend, forbids: Callable[[Request], bool], asks: bool) -> None:
        self._backend, self._forbids, self._asks = backend, forbids, asks
        self._allowed: list[Request] = []

    def allowed(self, request: Request) -> None:
        self._allowed.append(request)

    def warning(self, done: Request) -> str | None:
        """Return what to tell the user about a completed call, or None if all is well.

        What the user knows the agent to do unasked always gets the same words, which are shown
        once in a Session.
        """
        if done.kind not in _VERBS or any(_covers(each, done) for each in self._allowed):
            return None
        name, subject = self._backend.name, shortened(done.subject, _LONGEST_SUBJECT)
        what = f"{name} {_VERBS[done.kind]} `{subject}` without approval"
        if self._forbids(done):
            return f"{what}, against a deny rule. Check what it changed."
        if not self._asks:
            return f"{name} acts without approval, in the mode that your arguments chose."
        for habit in self._backend.unasked:
            if habit.escapes(f"{done.kind}:{done.subject}"):
                return f"{name} {habit.words} without approval."
        return f"{what}. Rules see only what it asks about, so check what it changed."


def _covers(allowed: Request, done: Request) -> bool:
    # Some agents ask under another id than that of the call.
    same_act = (allowed.kind, allowed.subject) == (done.kind, done.subject)
    return same_act or allowed.tool_call_id == done.tool_call_id

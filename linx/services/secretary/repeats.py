"""Noticing a model that goes round in circles."""

from linx.domain.tools import ToolUse

# Steps in a row that bring nothing new, after which the turn ends.
REPEAT_LIMIT = 4
_WARNING = (
    "[From linx] You made this call before, with the same result. Do something else, or say "
    "what blocks you. The turn ends if you go on repeating."
)


class Repeats:
    """Counts the steps in a row in which every call and its result were seen before in the turn.

    A new call or a new result starts the count again, so running a test after each edit is fine.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._stale_steps = 0
        self._step_is_stale = True

    def checked_output(self, use: ToolUse) -> str:
        """Note a finished call, and return its output, with a warning if the model is stuck."""
        key = hash((use.name, repr(sorted(use.arguments.items())), use.output))
        self._step_is_stale &= key in self._seen
        self._seen.add(key)
        is_stuck = self._step_is_stale and self._stale_steps
        return f"{use.output}\n\n{_WARNING}".lstrip() if is_stuck else use.output

    def end_step(self) -> bool:
        """Close a step, and return whether the turn should end."""
        self._stale_steps = self._stale_steps + 1 if self._step_is_stale else 0
        self._step_is_stale = True
        return self._stale_steps >= REPEAT_LIMIT

"""Noticing a model that goes round in circles."""

from linx.domain.tools import ToolUse

# Steps in a row that bring nothing new, after which the turn ends.
REPEAT_LIMIT = 4
_WARNING = (
    "[From linx] You made this call before, with the same result. Do something else, or say "
    "what blocks you. The turn ends if you go on repeating."
)


class Repeats:
    """Counts the steps in a row that only repeat what was done since the turn last saw news.

    News is a call or a result that the turn has not had before. So the same checks may follow
    each edit.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._since_news: set[int] = set()
        self._stale_steps = 0
        self._step_is_stale = True

    def checked_output(self, use: ToolUse) -> str:
        """Note a finished call, and return its output, with a warning if the model is stuck."""
        key = hash((use.name, repr(sorted(use.arguments.items())), use.output))
        if key not in self._seen:
            self._seen.add(key)
            self._since_news.clear()
        self._step_is_stale &= key in self._since_news
        self._since_news.add(key)
        is_stuck = self._step_is_stale and self._stale_steps
        return f"{use.output}\n\n{_WARNING}".lstrip() if is_stuck else use.output

    def end_step(self) -> bool:
        """Close a step, and return whether the turn should end."""
        self._stale_steps = self._stale_steps + 1 if self._step_is_stale else 0
        self._step_is_stale = True
        return self._stale_steps >= REPEAT_LIMIT

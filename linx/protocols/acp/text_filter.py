"""What an agent says in a turn, without the notices, errors and repeats that come as its text."""

import re
from collections.abc import Callable

from linx.domain.events import AssistantDelta, AssistantRestarted, Event, NoteLevel, SessionNote
from linx.protocols.backends import BUILT_IN_BACKENDS

# Those of all backends, as an agent that linx does not know often has one of them inside.
_NOTICES = "|".join(text for each in BUILT_IN_BACKENDS.values() for text in each.notices)
_ERRORS = "|".join(text for each in BUILT_IN_BACKENDS.values() for text in each.errors)
_NOTICE_OR_ERROR = re.compile(rf"\s*(?:(?P<notice>{_NOTICES})|{_ERRORS})")
_LONGEST_ERROR = 4000


class AgentTextFilter:
    """Emits an agent's text as deltas, and holds back a chunk that reads like an error.

    An error comes as one last chunk, whereas a model that only talks about one goes on.
    """

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._message_id: object = None
        self._chunks: list[str] = []
        self._is_first_message = True
        self._retried = False
        # The message before this one, and how much of it this one has repeated so far.
        self._earlier, self._repeated = "", 0
        self._possible_error: tuple[str, object] | None = None

    @property
    def error(self) -> str:
        """The last thing said, if it reads like a failure."""
        return self._possible_error[0].strip() if self._possible_error else ""

    @property
    def is_silent(self) -> bool:
        """Whether nothing was said since the last tool call."""
        return not (self._chunks or self._earlier)

    def add(self, text: str, message_id: object) -> None:
        if self._possible_error:
            self._release_possible_error()
        opens_line = (
            message_id != self._message_id or not self._chunks or self._chunks[-1][-1] == "\n"
        )
        found = opens_line and len(text) < _LONGEST_ERROR and _NOTICE_OR_ERROR.match(text)
        if not found:
            self._forward(text, message_id)
        elif found["notice"]:
            self._emit(SessionNote(text.strip().removeprefix("Warning: "), NoteLevel.WARNING))
        else:
            self._possible_error = text, message_id

    def retried(self) -> None:
        """Note that the agent is trying its model again, and so may start its message over."""
        self._retried = bool(self._chunks or self._earlier)

    def finish(self) -> None:
        """Let out what was held back. What follows is a new Message."""
        if self._possible_error:
            self._release_possible_error()
        self._chunks, self._earlier, self._retried, self._is_first_message = [], "", False, True

    def _release_possible_error(self) -> None:
        assert self._possible_error is not None
        held, self._possible_error = self._possible_error, None
        self._forward(*held)

    def _forward(self, text: str, message_id: object) -> None:
        if message_id != self._message_id:
            self._message_id = message_id
            self._earlier, self._repeated = self._earlier or "".join(self._chunks), 0
        if self._earlier and not (text := self._without_repeat(text)):
            return
        self._chunks.append(text)
        self._emit(AssistantDelta(text))

    def _without_repeat(self, text: str) -> str:
        """Return the part of a chunk that does not repeat the message before.

        After a broken stream an agent starts its message again, under a new id.
        """
        start, earlier = self._repeated, self._earlier
        overlap = min(len(text), len(earlier) - start)
        if earlier.startswith(text[:overlap], start):
            self._repeated += overlap
            if self._repeated == len(earlier):
                self._earlier, self._retried = "", False
            return text[overlap:]
        if self._retried and self._is_first_message:
            self._emit(AssistantRestarted())
        else:
            self._is_first_message = False
            self._emit(AssistantDelta("\n\n"[len(earlier) - len(earlier.rstrip("\n")) :]))
        self._chunks, self._earlier, self._retried = [], "", False
        return earlier[:start] + text

"""What an agent says in a turn, without the notices, errors and repeats that come as its text."""

import re
from collections.abc import Callable

from linx.domain.events import AssistantDelta, AssistantRestarted, Event, NoteLevel, SessionNote
from linx.protocols.backends import BUILT_IN_BACKENDS

# Those of all backends, as an agent that linx does not know often has one of them inside.
_NOTICES = "|".join(text for each in BUILT_IN_BACKENDS.values() for text in each.notices)
_ERRORS = "|".join(text for each in BUILT_IN_BACKENDS.values() for text in each.errors)
_NOT_SPEECH = re.compile(rf"\s*(?:(?P<notice>{_NOTICES})|{_ERRORS})")
_LONGEST_ERROR = 4000


class AgentTextFilter:
    """An error comes as one last chunk, where a model that only talks about one goes on."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._message_id: object = None
        self._said: list[str] = []
        self._is_first_message = True
        self._retried = False
        # The message before this one, and how much of it this one has repeated so far.
        self._earlier, self._repeated = "", 0
        self._suspect: tuple[str, object] | None = None

    @property
    def error(self) -> str:
        """The last thing said, if it reads like a failure."""
        return self._suspect[0].strip() if self._suspect else ""

    @property
    def is_silent(self) -> bool:
        """Whether nothing was said since the last tool call."""
        return not (self._said or self._earlier)

    def add(self, text: str, message_id: object) -> None:
        if self._suspect:
            self._release_suspect()
        opens_line = message_id != self._message_id or not self._said or self._said[-1][-1] == "\n"
        found = opens_line and len(text) < _LONGEST_ERROR and _NOT_SPEECH.match(text)
        if not found:
            self._say(text, message_id)
        elif found["notice"]:
            self._emit(SessionNote(text.strip().removeprefix("Warning: "), NoteLevel.WARNING))
        else:
            self._suspect = text, message_id

    def retried(self) -> None:
        self._retried = bool(self._said or self._earlier)

    def finish(self) -> None:
        """Let out what was held back. What follows is a new Message."""
        if self._suspect:
            self._release_suspect()
        self._said, self._earlier, self._retried, self._is_first_message = [], "", False, True

    def _release_suspect(self) -> None:
        assert self._suspect is not None
        suspect, self._suspect = self._suspect, None
        self._say(*suspect)

    def _say(self, text: str, message_id: object) -> None:
        if message_id != self._message_id:
            self._message_id = message_id
            self._earlier, self._repeated = self._earlier or "".join(self._said), 0
        if self._earlier and not (text := self._without_repeat(text)):
            return
        self._said.append(text)
        self._emit(AssistantDelta(text))

    def _without_repeat(self, text: str) -> str:
        """After a broken stream an agent starts its message again, under a new id."""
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
        self._said, self._earlier, self._retried = [], "", False
        return earlier[:start] + text

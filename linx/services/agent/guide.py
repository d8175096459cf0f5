"""What the model is told of its surroundings, and how it is told of a change.

A Thread's first Guide is in the system text, and stays there so that the provider's cache holds.
A section that changes later is told in a message, and the others are not repeated.
"""

from typing import Self

import attrs

# Between the sections of a stored Guide. A file's own is taken out.
_SEPARATOR = "\x1e"


@attrs.frozen
class Guide:
    """The sections, in their stored order. A Guide of 0.1.0 has only the first."""

    # The text of AGENTS.md.
    instructions: str = ""
    skills: str = ""
    date: str = ""
    # The system and the git state, as they were when the Thread began.
    setting: str = ""

    @classmethod
    def from_stored(cls, text: str) -> Self:
        return cls(*text.split(_SEPARATOR, len(attrs.fields(cls)) - 1))

    def stored(self) -> str:
        """Return the text that `NativeReply.guide` keeps."""
        return _SEPARATOR.join(part.replace(_SEPARATOR, " ") for part in attrs.astuple(self))

    def system_text(self) -> str:
        follow = self.instructions and f"Follow the workspace's AGENTS.md:\n{self.instructions}"
        return "\n\n".join(filter(None, [self.date, self.setting, self.skills, follow]))

    def changes_since(self, before: Self) -> str:
        """Return the message that tells a model who knows `before` of this Guide."""
        changes = []
        if self.date != before.date:
            changes.append(self.date)
        if self.setting != before.setting:
            changes.append(self.setting)
        if self.skills != before.skills:
            changes.append(f"The skills have changed. {self.skills or 'There are none now.'}")
        if self.instructions != before.instructions:
            follow = self.instructions and f"From now on, follow this version:\n{self.instructions}"
            changes.append(
                f"The workspace's AGENTS.md has changed. {follow or 'It no longer applies.'}"
            )
        return "[From linx] " + "\n\n".join(filter(None, changes))

"""What the model is told of its surroundings, and how it is told of a change.

A Thread's first sections are in the system text, and stay so that the provider's cache holds.
A section that changes later is told in a message, and the others are not repeated.
"""

from typing import Self

import attrs

# Between stored sections. A file's own is taken out.
_SEPARATOR = "\x1e"


@attrs.frozen
class PromptSections:
    """The sections, in their stored order. Version 0.1.0 stored only the first."""

    # The text of AGENTS.md.
    instructions: str = ""
    skills: str = ""
    date: str = ""
    # The system and the git state, as they were when the Thread began.
    system_info: str = ""

    @classmethod
    def from_stored(cls, text: str) -> Self:
        return cls(*text.split(_SEPARATOR, len(attrs.fields(cls)) - 1))

    def stored(self) -> str:
        """Return the text that `NativeReply.guide` keeps."""
        return _SEPARATOR.join(part.replace(_SEPARATOR, " ") for part in attrs.astuple(self))

    def system_text(self) -> str:
        follow = self.instructions and f"Follow the workspace's AGENTS.md:\n{self.instructions}"
        return "\n\n".join(filter(None, [self.date, self.system_info, self.skills, follow]))

    def changes_since(self, before: Self) -> str:
        """Return the message that tells a model who knows `before` of these sections."""
        changes = []
        if self.date != before.date:
            changes.append(self.date)
        if self.system_info != before.system_info:
            changes.append(self.system_info)
        if self.skills != before.skills:
            changes.append(f"The skills have changed. {self.skills or 'There are none now.'}")
        if self.instructions != before.instructions:
            follow = self.instructions and f"From now on, follow this version:\n{self.instructions}"
            changes.append(
                f"The workspace's AGENTS.md has changed. {follow or 'It no longer applies.'}"
            )
        return "[From linx] " + "\n\n".join(filter(None, changes))

"""The messages that wait while a turn runs. Steers go before follow-ups."""

from typing import Self

import attrs


@attrs.frozen(kw_only=True)
class Queues:
    """A failed turn pauses them, so that nothing is sent on top of a failure unseen."""

    steers: tuple[str, ...] = ()
    follow_ups: tuple[str, ...] = ()
    paused: bool = False

    def __len__(self) -> int:
        return len(self.steers) + len(self.follow_ups)

    def adding(self, text: str, *, follow_up: bool) -> Self:
        if follow_up:
            return attrs.evolve(self, follow_ups=(*self.follow_ups, text))
        return attrs.evolve(self, steers=(*self.steers, text))

    def pausing(self, paused: bool) -> Self:
        return attrs.evolve(self, paused=paused and len(self) > 0)

    def without_next(self) -> tuple[Self, str | None]:
        """The oldest steer, else the oldest follow-up."""
        if self.paused or not self:
            return self, None
        if self.steers:
            return attrs.evolve(self, steers=self.steers[1:]), self.steers[0]
        return attrs.evolve(self, follow_ups=self.follow_ups[1:]), self.follow_ups[0]

    def without_newest(self) -> tuple[Self, str | None]:
        """The newest steer, else the newest follow-up."""
        if not self:
            return self, None
        if self.steers:
            rest, text = attrs.evolve(self, steers=self.steers[:-1]), self.steers[-1]
        else:
            rest, text = attrs.evolve(self, follow_ups=self.follow_ups[:-1]), self.follow_ups[-1]
        return rest.pausing(self.paused), text

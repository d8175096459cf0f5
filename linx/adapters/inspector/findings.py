"""What has been learnt about one Request so far."""

import attrs

from linx.adapters.inspector.paths import PathResolver
from linx.domain.rules.acts import Act, Acts


@attrs.define
class Findings:
    """Acts in the making."""

    places: PathResolver
    parts: list[Act] = attrs.field(factory=list)
    implied: list[Act] = attrs.field(factory=list)
    named: list[Act] = attrs.field(factory=list)
    understood: bool = True

    def acts(self) -> Acts:
        parts = dict.fromkeys(self.parts)
        return Acts(
            parts=tuple(parts),
            understood=self.understood and bool(parts),
            implied=tuple(act for act in dict.fromkeys(self.implied) if act not in parts),
            named=tuple(dict.fromkeys(self.named)),
            in_home=self.places.reached_home,
        )

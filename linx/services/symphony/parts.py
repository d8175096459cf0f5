"""What Symphony works with."""

from collections.abc import Callable

import attrs

from linx.domain.config import SymphonyConfig
from linx.domain.record import Record
from linx.ports.loop_files import LoopFolders
from linx.services.delivery.spec import RunServices
from linx.services.setup.engines import Engines


@attrs.frozen(kw_only=True)
class SymphonyParts:
    delivery: RunServices
    engines: Engines
    # A repo's policy for the loop, and its default checks, hold for Symphony too.
    folders: LoopFolders
    config: SymphonyConfig
    keep_copy: Callable[[Record], None]

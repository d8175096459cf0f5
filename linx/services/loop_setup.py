"""What surrounds a run, as `client.loop.setup` offers it."""

import attrs

from linx.services.alerts import Alerts
from linx.services.discovery import Discovery


@attrs.frozen(kw_only=True)
class LoopSetup:
    discovery: Discovery
    alerts: Alerts

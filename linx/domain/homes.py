"""Where linx keeps things."""

from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class Homes:
    """`solid` holds only the login, in `auth/`. All else goes under `linx`."""

    user: Path
    solid: Path
    linx: Path

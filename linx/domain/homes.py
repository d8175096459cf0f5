"""Where linx keeps things."""

from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class Homes:
    """The user's home and linx's two. `solid` holds only the login, in `auth/`."""

    user: Path
    solid: Path
    linx: Path

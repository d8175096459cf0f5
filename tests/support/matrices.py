"""Cases of a costly test that differ only in the program, the protocol or the platform."""

import os


def first_or_all(cases):
    """Return only the first case, and under `scripts/test --long` all."""
    return list(cases) if os.environ.get("LINX_LONG") else list(cases)[:1]

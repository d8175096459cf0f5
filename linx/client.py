"""TRANSITION."""

from linx.app import App as Client
from linx.app import open_app as open

__all__ = ["Client", "open"]

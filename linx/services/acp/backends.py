"""The old import path of `linx.services.backends`."""

from linx.services.backends import BackendInfo, Backends

__all__ = ["BackendInfo", "Backends"]

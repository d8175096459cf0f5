"""The ports that `linx.open()` takes an adapter of your own for, and what they speak in.

Each port is a Protocol whose docstrings state its promises. `PodContract` is the test suite that
holds a Pod to them. It needs pytest, so it is loaded only when it is named.
"""

from typing import TYPE_CHECKING

from linx._util.lazy import lazy_names
from linx.ports.clock import Clock
from linx.ports.identity import Dialogue, Identity, Refused
from linx.ports.model import (
    ContextOverflow,
    Finished,
    ModelCall,
    ModelInfo,
    ModelMessage,
    ModelRequest,
    ModelRuntime,
    Piece,
    ToolSpec,
)
from linx.ports.pod import Arbiter, LocalStore, Outbox, Pod, Settleable

__all__ = [
    "Arbiter",
    "Clock",
    "ContextOverflow",
    "Dialogue",
    "Finished",
    "Identity",
    "LocalStore",
    "ModelCall",
    "ModelInfo",
    "ModelMessage",
    "ModelRequest",
    "ModelRuntime",
    "Outbox",
    "Piece",
    "Pod",
    "Refused",
    "Settleable",
    "ToolSpec",
]

if TYPE_CHECKING:
    from linx.testing.pod import PodContract as PodContract
else:
    __getattr__ = lazy_names(__name__, {"testing.pod": "PodContract"})

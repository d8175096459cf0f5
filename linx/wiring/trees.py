"""A workspace's files, and what is done with a run's results."""

from typing import TYPE_CHECKING

from linx.adapters.tree.trees import LocalTrees
from linx.ports.tree import Trees

if TYPE_CHECKING:
    from linx.wiring import Wiring


def trees(w: "Wiring") -> Trees:
    return LocalTrees(w.homes, w.secrets.without_secrets(w.env))

"""A list of callbacks that are each sent every value."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Subscribers(Generic[T]):
    def __init__(self) -> None:
        self._callbacks: dict[object, Callable[[T], None]] = {}

    def __len__(self) -> int:
        return len(self._callbacks)

    def add(self, callback: Callable[[T], None]) -> Callable[[], None]:
        """Subscribe a callback, and return the function that unsubscribes it."""
        token = object()
        self._callbacks[token] = callback

        def remove() -> None:
            self._callbacks.pop(token, None)

        return remove

    def take_over(self, callback: Callable[[T], None]) -> Callable[[], None]:
        """Make this the only subscriber. Return the function that brings the others back."""
        others, self._callbacks = self._callbacks, {object(): callback}

        def hand_back() -> None:
            self._callbacks = others

        return hand_back

    def send(self, value: T) -> None:
        for callback in list(self._callbacks.values()):
            callback(value)

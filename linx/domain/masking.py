"""Replacing known secrets in text. `adapters/masked.py` applies it to what is stored."""

import re
from collections.abc import Collection, Mapping
from enum import Enum
from typing import Any, TypeVar, cast

import attrs

T = TypeVar("T")

MASK = "[secret]"
# A shorter "key" is a placeholder such as `ollama`, and masking it would damage ordinary text.
SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|TOKEN|SECRET|SECRET_ACCESS_KEY|PASSWORD)$", re.I)
_SECRET_HEADER = re.compile(r"authorization|cookie|key|token|secret", re.I)


class Secrets:
    """Every key, token and password that this process has seen."""

    def __init__(self) -> None:
        self._known: list[str] = []

    def add(self, secret: str | None) -> None:
        if secret and len(secret) >= SHORTEST_SECRET and secret not in self._known:
            # Longest first, so that a secret that contains another is masked whole.
            self._known = sorted([*self._known, secret], key=len, reverse=True)

    def add_from(self, environment: Mapping[str, str]) -> None:
        """Learn the values of the variables whose names suggest a secret."""
        for name, value in environment.items():
            if _SECRET_NAME.search(name) and not value.isalpha():
                self.add(value)

    def add_from_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if _SECRET_HEADER.search(name):
                self.add(value.rpartition(" ")[2])

    def mask(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, MASK)
        return text

    def mask_all(self, value: T, *, except_fields: Collection[str] = ()) -> T:
        """Mask every string inside a value, however deep, but for attrs fields of these names."""
        return cast(T, self._walk(value, except_fields)) if self._known else value

    def without_secrets(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the environment without the variables that hold a known secret."""
        return {name: value for name, value in environment.items() if self.mask(value) == value}

    def partial_secret_length(self, text: str) -> int:
        """Return the length of the longest end of `text` that could be the start of a secret."""
        longest = 0
        for secret in self._known:
            start = text.find(secret[0], max(len(text) - len(secret) + 1, 0))
            while start >= 0 and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                longest = max(longest, len(text) - start)
        return longest

    def _walk(self, value: Any, skipped: Collection[str]) -> Any:
        if isinstance(value, Enum):
            return value
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, list | tuple):
            return type(value)(self._walk(item, skipped) for item in value)
        if isinstance(value, Mapping):
            return {self._walk(k, skipped): self._walk(v, skipped) for k, v in value.items()}
        if not attrs.has(type(value)):
            return value
        # Few values hold a secret, so one is copied only if it does.
        changes = {}
        for field in attrs.fields(type(value)):
            plain = getattr(value, field.name)
            if plain is not None and field.name not in skipped:
                masked = self._walk(plain, skipped)
                if masked is not plain and masked != plain:
                    changes[field.alias] = masked
        return attrs.evolve(value, **changes) if changes else value


class StreamMask:
    """Masks text that arrives in pieces, by holding back what may be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, piece: str) -> str:
        """Take the next piece, and return the masked text that is now safe to show."""
        text = self._secrets.mask(self._held + piece)
        cut = len(text) - self._secrets.partial_secret_length(text)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        """Return what was held back, at the end of the text."""
        held, self._held = self._held, ""
        return held

"""The one error family. A message names the cause and the next step."""

from datetime import datetime
from enum import StrEnum


class LinxError(Exception):
    """Anything that linx could not do. The message is fit to show to a person."""

    def __reduce__(self) -> tuple[object, ...]:
        """Let `pickle` and `copy` rebuild the error, with its fields, without calling `__init__`.

        By default they pass it the message, which most subclasses do not take.
        """
        return _rebuild, (type(self), self.args), vars(self)


def _rebuild(cls: type[LinxError], args: tuple[object, ...]) -> LinxError:
    return cls.__new__(cls, *args)


class BadInput(LinxError):
    """An argument or a file is wrong, and the caller can correct it."""


class NotFound(BadInput):
    """No record has the id that was asked for."""


class NobodyToAsk(LinxError):
    """A question needed an answer, and nobody was there."""


class NotSignedIn(LinxError):
    """A login or key is missing or was refused."""


class StorageError(LinxError):
    """A record or a file could not be read or kept."""


class PodUnreachable(StorageError):
    """The Solid Pod did not answer. Trying again later may work."""


class FailureClass(StrEnum):
    AUTH = "auth"
    BILLING = "billing"
    RATE_LIMIT = "rate_limit"
    SERVER = "server"
    NETWORK = "network"
    INVALID_REQUEST = "invalid_request"
    ENVIRONMENT = "environment"
    STALL = "stall"
    UNKNOWN = "unknown"


class AgentFailure(LinxError):
    """A model or an agent failed, however it reported that."""

    def __init__(
        self, message: str, failure_class: FailureClass, *, resets_at: datetime | None = None
    ) -> None:
        super().__init__(message)
        self.failure_class = failure_class
        self.resets_at = resets_at


def is_usage_limit(error: BaseException) -> bool:
    """Return whether the error is a rate limit or a lack of credit."""
    limits = (FailureClass.RATE_LIMIT, FailureClass.BILLING)
    return isinstance(error, AgentFailure) and error.failure_class in limits

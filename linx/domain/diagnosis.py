"""One line of a doctor's findings."""

import inspect
from collections.abc import Awaitable, Callable

import attrs

from linx.domain.errors import LinxError


@attrs.frozen(kw_only=True)
class Diagnosis:
    """The result of one check. `detail` is what was found, or the cause and the next step."""

    name: str
    ok: bool
    detail: str


async def diagnose(name: str, check: Callable[[], str | Awaitable[str]]) -> Diagnosis:
    """Run a check, which returns what it found or raises LinxError."""
    try:
        found = check()
        detail = await found if inspect.isawaitable(found) else found
    except LinxError as error:
        return Diagnosis(name=name, ok=False, detail=str(error))
    return Diagnosis(name=name, ok=True, detail=detail)

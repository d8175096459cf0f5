"""One line of a doctor's findings."""

import inspect
from collections.abc import Awaitable, Callable

import attrs

from linx.domain.errors import LinxError


@attrs.frozen(kw_only=True)
class Diagnosis:
    """`detail` is what was found, or the cause and the next step."""

    name: str
    ok: bool
    detail: str


async def diagnose(name: str, look: Callable[[], str | Awaitable[str]]) -> Diagnosis:
    try:
        found = look()
        detail = await found if inspect.isawaitable(found) else found
    except LinxError as error:
        return Diagnosis(name=name, ok=False, detail=str(error))
    return Diagnosis(name=name, ok=True, detail=detail)

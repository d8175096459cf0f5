"""What every record in a Pod has."""

from datetime import datetime
from typing import ClassVar

import attrs


@attrs.frozen(kw_only=True)
class Record:
    """The base of all that is stored. Times are UTC, to the millisecond.

    A subclass with a field or property `thread_id`, `workspace` or `status` can be listed by it.
    """

    kind: ClassVar[str]

    id: str
    created: datetime
    modified: datetime = attrs.field(
        default=attrs.Factory(lambda self: self.created, takes_self=True)
    )

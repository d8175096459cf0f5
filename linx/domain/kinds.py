"""The records that are synced and exported.

This is apart from `sync`, which every command loads, because the records of Tasks are slow to load.
"""

from linx.domain.approval import Approval, Audit, Grant, Question
from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.domain.thread import Message, ThreadRecord

# Each comes after what it belongs to.
SYNCED: tuple[type[Record], ...] = (
    ThreadRecord,
    Issue,
    Task,
    SessionRecord,
    Message,
    Delivery,
    Approval,
    Question,
    Grant,
    Audit,
)

"""One agent at work on a Thread, in a folder."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, ClassVar, Self

import attrs

from linx.domain.approval import Mode
from linx.domain.record import Record
from linx.domain.thread import SECRETARY_CHAT, Attachment
from linx.domain.usage import ContextUse
from linx.domain.usage import Usage as Usage

BUILT_IN = "linx"
# Keys of a Session's `notes`: the model that its agent says has answered, and whether the tokens
# that it gives for a turn are only a part.
ANSWERING_MODEL, PARTIAL_TOKENS = "answeringModel", "partialTokens"


class SessionStatus(StrEnum):
    """A Session's stored status. `paused` means that its process died. Any can be resumed."""

    ACTIVE = "active"
    PAUSED = "paused"
    COMPLETED = "completed"
    ERROR = "error"
    ARCHIVED = "archived"


@attrs.frozen(kw_only=True)
class SessionRecord(Record):
    """What is stored about a Session.

    Its id and Thread never change. Its agent, its workspace and the agent's own id for it may.
    """

    kind: ClassVar[str] = "session"

    thread_id: str
    chat: str = SECRETARY_CHAT
    backend: str = BUILT_IN
    workspace: str
    title: str = ""
    status: SessionStatus = SessionStatus.ACTIVE
    model: str | None = None
    system: str | None = None
    # The model options that were given for it. None switches off one that config.toml sets.
    options: Mapping[str, Any] = attrs.field(factory=dict)
    agent_session_id: str | None = None
    command: tuple[str, ...] = ()
    agent_args: tuple[str, ...] = ()
    usage: Usage = Usage()
    # As the agent last reported it.
    context: ContextUse | None = None
    mode: Mode = Mode.ASK
    auto: bool = False
    symphony: bool = False
    # Set on a worker: the Issue that it works for. Workers stay out of the resume list.
    issue_id: str | None = None
    error: str | None = None
    # What the agent keeps between processes, such as a summary of the early turns.
    notes: Mapping[str, Any] = attrs.field(factory=dict)

    @property
    def short_id(self) -> str:
        """The random part of the id, which is enough to resume by."""
        return self.id.rpartition("_")[2][:8]

    @property
    def has_changed_agent(self) -> bool:
        """Whether another agent had the Thread at some time."""
        return "agents" in self.notes

    @property
    def was_confined(self) -> bool:
        """Whether its agent last worked in the sandbox."""
        return bool(self.notes.get("sandbox"))

    def confined(self, sandbox: bool) -> Self:
        """Return the record with a note of whether its agent now works in the sandbox."""
        notes = {name: value for name, value in self.notes.items() if name != "sandbox"}
        return attrs.evolve(self, notes=notes | ({"sandbox": True} if sandbox else {}))

    def with_backend(self, backend: str) -> Self:
        """Return the record handed to another agent, with the settings that it had here before.

        The agent begins a new session of its own, as any earlier one lacks what came since.
        """
        own = {"model": self.model, "options": dict(self.options), "args": list(self.agent_args)}
        agents = {**self.notes.get("agents", {}), self.backend: own}
        before = agents.pop(backend, {})
        return attrs.evolve(
            self,
            backend=backend,
            model=before.get("model"),
            options=before.get("options", {}),
            agent_args=tuple(before.get("args", ())),
            agent_session_id=None,
            command=(),
            context=None,
            symphony=False,
            notes={**self.notes, "agents": agents},
        )


@attrs.frozen(kw_only=True)
class Handoff(Record):
    """Marks a Session whose work has gone to a cluster. It has its id, and is never synced."""

    kind: ClassVar[str] = "handoff"

    cluster: str
    # The scope of its run's records, which is also that run's repo id.
    scope: str
    # What the person said last, which is not in the Thread yet.
    text: str
    attachments: tuple[Attachment, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    # The runs that the Session went on in before. Any other of its runs is this Handoff's.
    earlier_runs: tuple[str, ...] = ()


def chat_of(backend: str) -> str:
    """Return the Chat that holds a backend's Threads in a Solid Pod."""
    return SECRETARY_CHAT if backend == BUILT_IN else f"linx-auto-mode-{backend}"

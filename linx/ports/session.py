"""How to open a Session, and how a Conversation puts a question of its own to the person."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from os import PathLike
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import attrs

from linx.domain.approval import Approval, Decline, Mode, Question, RequestOrigin, Verdict
from linx.domain.config import Config
from linx.domain.model_options import clean_options
from linx.ports.agent import AgentOptions

if TYPE_CHECKING:
    from linx.domain.conversation import QueuedMessage
    from linx.domain.rules.boundary import Boundary
    from linx.domain.sandbox import EnvironmentPolicy


class Option(NamedTuple):
    value: str
    label: str
    detail: str = ""


class Prompter(Protocol):
    """Asks the person. None means that they gave no answer. Either call may be cancelled."""

    async def choose(self, title: str, options: Sequence[Option]) -> str | None:
        """Show a list, and return the `value` of the option that was picked."""

    async def ask(self, prompt: str, *, hidden: bool = False) -> str | None:
        """Ask for one line of text, and return it."""


class QueueStore(Protocol):
    """Keeps a Session's queued messages past the death of the process. Both raise StorageError."""

    def save(self, session_id: str, messages: Sequence["QueuedMessage"]) -> None:
        """Replace what is kept, with known secrets masked."""

    def load(self, session_id: str) -> Sequence["QueuedMessage"]:
        """Return what was last saved."""


# A string is a Verdict's value, such as "accept".
ApprovalReply = Verdict | Decline | str | bool
ApprovalCallback = Callable[[Approval], ApprovalReply | Awaitable[ApprovalReply]]
Content = Mapping[str, Any] | None
QuestionCallback = Callable[[Question], Content | Awaitable[Content]]


def _texts(value: str | Sequence[str]) -> tuple[str, ...]:
    # A lone string would otherwise be taken for a list of one-letter rules.
    return (value,) if isinstance(value, str) else tuple(value)


@attrs.frozen(kw_only=True)
class SessionOptions:
    """The settings of one Session. None means the resumed Session's own, else the default."""

    backend: str | None = None
    cwd: str | PathLike[str] | None = None
    model: str | None = None
    system: str | None = None
    # Such as {"effort": "high"}, of which a backend takes only the effort.
    model_options: Mapping[str, Any] = attrs.field(factory=dict, converter=clean_options)
    # A Session's id, the start of it, or the agent's own id for it.
    resume: str | None = None
    # With `resume`, a `backend` that is not the Thread's takes it over, and is not refused.
    may_change_agent: bool = False
    mode: Mode | None = None
    agent_args: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    agent: AgentOptions = attrs.field(factory=AgentOptions)
    allow: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    deny: tuple[str, ...] = attrs.field(default=(), converter=_texts)
    auto: bool = False
    on_approval: ApprovalCallback | None = None
    on_question: QuestionCallback | None = None
    # Someone watches the events, and answers with `Session.decide` and `Session.answer`.
    interactive: bool = False
    # In a Conversation, `/threads`, `/model` and `/rewind` let the person pick from their lists.
    pickers: bool = False
    # By default no limit if there is someone to ask, and otherwise 0.
    approval_timeout: float | None = None
    stall_timeout: float | None = None
    # Whether the agent and all that it runs are confined. By default a resumed Session that was
    # confined stays so, and any other is as config.toml says.
    sandbox: bool | None = None
    # Whether each turn's file changes are kept for `undo`. A chat's and a worker's never are.
    checkpoints: bool = True
    # The rest is for a worker: what it may do unasked, the Issue that it serves, the Chat that
    # holds it, and the project whose grants hold when it works in a copy.
    boundary: "Boundary | None" = None
    # Stands in for `approval_timeout`. It is asked at each request, as who can answer may change.
    current_timeout: Callable[[], float] | None = None
    issue_id: str | None = None
    chat: str | None = None
    project: str | None = None
    # The run and the Task that a worker's requests name.
    origin: RequestOrigin | None = None
    # The run's docs outside the project, which a sandbox shows.
    outside_docs: tuple[str, ...] = ()

    def with_config(self, config: Config) -> Self:
        """Return these options with the rules of config.toml added, and its defaults."""
        stall = config.stall_timeout if self.stall_timeout is None else self.stall_timeout
        return attrs.evolve(
            self,
            allow=(*config.approvals.allow, *self.allow),
            deny=(*config.approvals.deny, *self.deny),
            stall_timeout=stall,
            sandbox=bool(config.sandbox.enabled) if self.sandbox is None else self.sandbox,
        )

    def environment_policy(self, folder: str) -> "EnvironmentPolicy":
        """Return the policy for an agent or a check that works in `folder` with these options."""
        from linx.domain.sandbox import EnvironmentPolicy

        project = self.project if self.project != folder else None
        boundary, own = self.boundary, self.boundary and self.boundary.loop_folder
        return EnvironmentPolicy(
            folder=folder,
            sandbox=bool(self.sandbox),
            project=project,
            # In a copy a reviewer may run what it likes, as the user's files are out of reach.
            read_only=boundary is not None and not (boundary.may_change_files or project),
            protected=(str(PurePath(project or folder, own)),) if own else (),
            read=self.outside_docs,
        )

"""The Client's parts. Each forwards its public methods to one service, and has no others."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linx.domain.approval import Approval, Grant, Question, Verdict
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import Preview, RunResult, Status
from linx.domain.delivery.run_view import LoggedEvent, RunOverview, RunRecord
from linx.domain.delivery.steering import Instruction, Receipt, TaskAction
from linx.domain.forge import ForgeLogin
from linx.domain.login import Login
from linx.domain.loop.handover import Destination, Parcel, Pulled
from linx.domain.loop.issue_doc import IssueDoc
from linx.domain.loop.plan import Plan
from linx.domain.providers import Connection
from linx.domain.session import SessionRecord
from linx.domain.sync import PodStatus, Synced
from linx.domain.thread import Message
from linx.ports.identity import Dialogue
from linx.services.account import NOBODY

if TYPE_CHECKING:
    from linx.domain.delivery.events import RunEvent
    from linx.services.account import Account
    from linx.services.approval.approvals import Approvals
    from linx.services.backends import BackendInfo, Backends
    from linx.services.cluster.handover import RunHandoffs
    from linx.services.cluster.pull import RunPuller
    from linx.services.delivery.run import Run
    from linx.services.forges import Forges
    from linx.services.loop.detached import Detached
    from linx.services.loop.history import RunHistory
    from linx.services.loop.loop import Loop
    from linx.services.loop.results import Results
    from linx.services.models import ModelList, Models
    from linx.services.providers import Providers
    from linx.services.session.sessions import Match, Sessions

Folder = str | PathLike[str]
_USUAL = RunOptions()


class SessionsApi:
    """Finds and searches earlier Sessions. A worker's is found only by its id."""

    def __init__(self, service: "Sessions") -> None:
        self._service = service

    async def get(self, id: str) -> SessionRecord:
        """Return the Session with this id, this start of an id, or this agent's own id."""
        return await self._service.get(id)

    async def messages(self, id: str) -> list[Message]:
        """Return the active branch of a Thread, by its whole id."""
        return await self._service.messages(id)

    async def recent(
        self, *, backend: str | None = None, cwd: Folder | None = None, limit: int = 20
    ) -> Sequence[SessionRecord]:
        """Return the latest Sessions first, of one backend or folder if given."""
        return await self._service.recent(backend=backend, cwd=cwd, limit=limit)

    async def latest(
        self, *, backend: str | None = None, cwd: Folder | None = None
    ) -> SessionRecord:
        """Return the Session that `--continue` takes, or raise NotFound."""
        return await self._service.latest(backend=backend, cwd=cwd)

    async def search(self, text: str, *, limit: int = 20) -> "Sequence[Match]":
        """Return the latest Sessions with a Message that holds every word, in any script."""
        return await self._service.search(text, limit=limit)


class ApprovalsApi:
    """Lists and decides the requests of any Session in this Pod, and revokes grants."""

    def __init__(self, service: "Approvals") -> None:
        self._service = service

    async def pending(self) -> list[Approval]:
        """Return the requests that wait for a decision, oldest first."""
        return await self._service.pending()

    async def questions(self) -> list[Question]:
        """Return the questions that wait for an answer, oldest first."""
        return await self._service.questions()

    async def history(self, thread_id: str) -> Sequence[Approval]:
        """Return every request of one Thread with its decision, oldest first."""
        return await self._service.history(thread_id)

    async def decide(
        self,
        approval_id: str,
        verdict: Verdict | bool,
        *,
        reason: str = "",
        widened: Sequence[str] = (),
    ) -> Approval:
        """Decide as the person, and return what stands: an earlier decision, if there was one.

        With a verdict that lasts, `widened` rules are granted in place of the exact ones.
        """
        return await self._service.decide(approval_id, verdict, reason=reason, widened=widened)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> Question:
        """Answer as the person, or decline with None, and return what stands."""
        return await self._service.answer(question_id, content)

    async def grants(self, workspace: str, session_id: str = "") -> list[Grant]:
        """Return the grants that hold in a workspace, and in one of its Sessions."""
        return await self._service.grants(workspace, session_id)

    async def revoke(self, grant_id: str) -> Grant:
        """Take a grant back. The start of its id is enough."""
        return await self._service.revoke(grant_id)


class ProvidersApi:
    """Connects model providers."""

    def __init__(self, service: "Providers") -> None:
        self._service = service

    async def connect(
        self,
        provider: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        model: str | None = None,
        backends: Sequence[str] = (),
        round_robin: bool = False,
        api: str | None = None,
    ) -> Connection:
        """Store a provider, or change what is given of a stored one. It is sent no request.

        `backends` may use it as their gateway. `round_robin` makes all its keys take turns, not
        only the default ones. `api` is `chat`, `responses` or `messages`.
        Raise KeyNeeded if it needs a key and has none.
        """
        return await self._service.connect(
            provider,
            api_key=api_key,
            base_url=base_url,
            model=model,
            backends=backends,
            round_robin=round_robin,
            api=api,
        )

    async def status(self, provider: str | None = None) -> Sequence[Connection]:
        """Return every connected provider, the latest first, or the named one alone.

        Raise NotSignedIn if the named one is not connected.
        """
        return await self._service.status(provider)

    async def disconnect(self, provider: str) -> int:
        """Remove a provider's keys from every Pod, and return how many there were."""
        return await self._service.disconnect(provider)


class ForgesApi:
    """Connects forges: GitHub, Gitea and Forgejo."""

    def __init__(self, service: "Forges") -> None:
        self._service = service

    async def connect(self, url: str, *, token: str, kind: str | None = None) -> ForgeLogin:
        """Store a token once the forge has accepted it. `kind` is `github` or `gitea`.

        Without it, linx finds out which. Raise NotSignedIn if the token is refused.
        """
        return await self._service.connect(url, token=token, kind=kind)

    async def list(self) -> Sequence[ForgeLogin]:
        """Return every forge that linx has a token for, stored or from a variable or `gh`."""
        return await self._service.list()

    async def disconnect(self, url: str) -> bool:
        """Remove a forge's token from every Pod, and return whether there was one."""
        return await self._service.disconnect(url)


class ModelsApi:
    """Lists the models that can be used."""

    def __init__(self, service: "Models") -> None:
        self._service = service

    async def list(self, provider: str | None = None) -> "ModelList":
        """Return what a provider offers now, by default the one that a bare id goes to."""
        return await self._service.list(provider)


class BackendsApi:
    """Lists the coding agents."""

    def __init__(self, service: "Backends") -> None:
        self._service = service

    def list(self) -> "Sequence[BackendInfo]":
        """Return every backend, the built-in ones first."""
        return self._service.list()

    def get(self, name: str) -> "BackendInfo":
        """Return the backend with this name, or raise BadInput."""
        return self._service.get(name)


class AccountApi:
    """Logs in, and syncs with a Solid Pod."""

    def __init__(self, service: "Account") -> None:
        self._service = service

    def whoami(self) -> Login:
        """Return the login, or raise NotSignedIn."""
        return self._service.whoami()

    async def login(
        self,
        url: str | None = None,
        *,
        client_id: str | None = None,
        client_secret: str | None = None,
        upload: bool | None = None,
        dialogue: Dialogue = NOBODY,
    ) -> Login:
        """Log in, with a browser unless client credentials are given.

        `upload` says whether local history and keys move to the Pod; None asks.
        """
        return await self._service.login(
            url, client_id=client_id, client_secret=client_secret, upload=upload, dialogue=dialogue
        )

    async def logout(self, *, keep_keys: bool | None = None, dialogue: Dialogue = NOBODY) -> int:
        """Revoke and remove the login. Returns how many records are kept here, still unsent.

        `keep_keys` says whether the Pod's provider keys are copied to this machine; None asks.
        """
        return await self._service.logout(keep_keys=keep_keys, dialogue=dialogue)

    async def status(self) -> PodStatus:
        """Return which Pod is in use and what waits for it, without a request."""
        return await self._service.status()

    async def sync(self) -> Synced:
        """Send all that waits or that the Pod has lost, and fetch all that is new.

        What the Pod refuses holds up nothing else, and is raised at the end.
        """
        return await self._service.sync()

    async def export(self, folder: str | Path) -> int:
        """Write every record but the keys as Turtle, in a Pod's layout. Returns how many."""
        return await self._service.export(folder)

    async def import_(self, folder: str | Path) -> int:
        """Take in those records of an export that are new or newer. Returns how many."""
        return await self._service.import_(folder)


class LoopApi:
    """Plans and runs a backlog."""

    def __init__(
        self,
        service: "Loop",
        history: "Callable[[], RunHistory]",
        run_handoffs: "Callable[[], RunHandoffs]",
        puller: "Callable[[], RunPuller]",
    ) -> None:
        self._service, self._history = service, history
        self._run_handoffs, self._puller = run_handoffs, puller

    @property
    def results(self) -> "Results":
        """Undo, redo and the report."""
        return self._service.results

    @property
    def detached(self) -> "Detached":
        """Runs that outlive their terminal, and following a run from another process."""
        return self._service.detached

    async def fetch_issue(
        self, repo: Folder, issue: int | str, *, unread: bool = False
    ) -> IssueDoc:
        """Write an issue to a doc, whose `path` is for `plan`. `issue` is a number or a URL.

        If nobody will read the plan, `unread` takes no change from an author without write access.
        """
        root = self._service.repos.resolve(repo)
        return await self._service.setup.issue_docs.fetch(root, str(issue), unread=unread)

    def plan(
        self,
        repo: Folder,
        docs: Folder | Sequence[Folder],
        *,
        engine: str,
        request: str = "",
        options: RunOptions = _USUAL,
        fresh: bool = False,
        shown: str | None = None,
    ) -> "Run[Plan]":
        """Work out what is left. This writes only `.helloloop/`, and never creates the repo.

        An unfinished run is resumed, and a saved plan is reused while the docs, the request and
        the files are unchanged. `fresh` analyses in any case. Docs may be relative to the repo.
        With `shown`, the digest of an earlier Plan, it gives that plan again or raises BadInput.
        """
        return self._service.plan(
            repo, docs, engine=engine, request=request, options=options, fresh=fresh, shown=shown
        )

    def run(self, plan: Plan) -> "Run[RunResult]":
        """Confirm a plan and run it. The result is `ok` only if every Task is accepted."""
        return self._service.run(plan)

    def run_tasks(
        self,
        repo: Folder,
        *,
        engine: str,
        options: RunOptions = _USUAL,
        max_tasks: int | None = None,
        task_id: str | None = None,
        allow_high_risk: bool = False,
    ) -> "Run[RunResult]":
        """Run ready Tasks of the backlog as it is written, with no analysis before or after.

        The result is `ok` if every Task that was taken was accepted.
        """
        return self._service.run_tasks(
            repo,
            engine=engine,
            options=options,
            max_tasks=max_tasks,
            task_id=task_id,
            allow_high_risk=allow_high_risk,
        )

    async def pack(self, plan: Plan, to: str | Destination) -> Parcel:
        """Return what `run_on` would send to a cluster and what would stay. Nothing is sent."""
        return await self._run_handoffs().pack(plan, Destination.of(to))

    async def run_on(self, plan: Plan, to: str | Destination) -> str:
        """Confirm a plan, and hand it to a cluster of config.toml. Return the run's id.

        The run then needs this process no more. `detached.watch` follows it, and `pull` gets it.
        """
        return (await self._run_handoffs().hand_over(plan, Destination.of(to))).id

    async def handoff(self, repo: Folder, to: str | Destination) -> str:
        """Stop the repo's run here, and have a cluster go on with it. Return the new run's id."""
        return (await self._run_handoffs().hand_over_running(repo, Destination.of(to))).id

    async def pull(
        self,
        repo: Folder,
        *,
        take: bool = False,
        merge: bool = False,
        abandon: bool = False,
        on_event: "Callable[[RunEvent], None]" = lambda event: None,
    ) -> Pulled:
        """Merge what a run on a cluster has accepted so far into the repo, and get its evidence.

        A conflict, or a check that fails on the merged files, raises TreeError with nothing
        written, unless `merge` asks for the work all the same. `take` first ends the run.
        `abandon` gives it up without reaching the cluster. `on_event` is told of those checks.
        """
        handed = await self._puller().find(repo)
        return await self._puller().pull(
            handed, take=take, merge=merge, abandon=abandon, on_event=on_event
        )

    def branch_folder(self, repo: Folder, name: str) -> str:
        """Return what to give the other methods as `repo` for the runs on a branch.

        It is linx's own folder for that branch, and the `repo` of a plan with `options.branch`.
        """
        return self._service.branches.folder(repo, name)

    async def steer(self, repo: Folder, task_id: str, text: str) -> Receipt:
        """Send text to a Task's worker, for when its turn ends or else for its brief.

        Like `retry`, `skip` and `undo`, it works during a run, in any process, and between runs.
        """
        instruction = Instruction(action=TaskAction.STEER, task_id=task_id, text=text)
        return await self._service.steering.instruct(repo, instruction)

    async def retry(self, repo: Folder, task_id: str, text: str = "") -> Receipt:
        """Give a failed, blocked, skipped or accepted Task fresh attempts, and its worker text."""
        instruction = Instruction(action=TaskAction.RETRY, task_id=task_id, text=text)
        return await self._service.steering.instruct(repo, instruction)

    async def skip(self, repo: Folder, task_id: str) -> Receipt:
        """Stop a Task's worker, shelve its work, and set the Task aside until a `retry`."""
        instruction = Instruction(action=TaskAction.SKIP, task_id=task_id)
        return await self._service.steering.instruct(repo, instruction)

    async def undo(self, repo: Folder, task_id: str | None = None, *, reason: str = "") -> Receipt:
        """Take back an accepted Task, by default the latest. Its next worker is told the reason."""
        instruction = Instruction(action=TaskAction.UNDO, task_id=task_id, text=reason)
        return await self._service.steering.instruct(repo, instruction)

    async def status(self, repo: Folder) -> Status:
        """Return how the repo's loop stands. It works during a run, from any process."""
        return await self._service.status(repo)

    async def runs(self, repo: Folder) -> list[RunRecord]:
        """Return the repo's runs of Tasks, the loop's and Symphony's, oldest first."""
        return await self._service.runs(repo)

    async def all_runs(self, *, limit: int = 20, skip: int = 0) -> list[RunOverview]:
        """Return how the runs of every repo on this machine stand, the latest first."""
        return await self._history().recent(limit=limit, skip=skip)

    async def events(
        self, repo: Folder, run_id: str | None = None, *, after: int = 0
    ) -> list[LoggedEvent]:
        """Return the stored events of a run, by default the latest, or raise NotFound.

        The run may be under way, in any process. `after` is the number of the last event to skip.
        """
        return await self._service.events(repo, run_id, after=after)

    async def next(
        self,
        repo: Folder,
        *,
        task_id: str | None = None,
        allow_high_risk: bool = False,
        options: RunOptions = _USUAL,
    ) -> Preview:
        """Return the Task that `run_tasks` would take first, and its brief."""
        return await self._service.next(
            repo, task_id=task_id, allow_high_risk=allow_high_risk, options=options
        )

    def init(self, repo: Folder) -> list[str]:
        """Add the files that `.helloloop/` lacks, and return their names."""
        return self._service.init(repo)

    def keep_files_in(self, folder: Folder, repo: Folder | None = None) -> None:
        """Use another folder than `.helloloop/` for one repo, by default the next that is named."""
        self._service.keep_files_in(folder, repo)

    async def backlog(self, repo: Folder) -> Backlog:
        """Return the written Tasks, held to what was confirmed. Unproven ones are `claimed`."""
        return await self._service.backlog(repo)

    async def issues(self, repo: Folder) -> list[Issue]:
        """Return the repo's confirmed runs, oldest first."""
        return await self._service.issues(repo)

    async def deliveries(self, repo: Folder) -> list[Delivery]:
        """Return the Deliveries of the repo's Tasks, with their evidence, oldest first."""
        return await self._service.deliveries(repo)

"""What GitHub's and Gitea's APIs do alike. `ports.forge.Forge` has the promises."""

import abc
import functools
import re
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import attrs

from linx._util.text import shortened, title_of, whole_characters
from linx.adapters.forge.api import ForgeApi
from linx.domain.forge import (
    MAX_FORGE_TITLE,
    CiCheck,
    CiState,
    CommentKind,
    ForgeAccess,
    ForgeComment,
    ForgeError,
    ForgeIssue,
    GitCredentials,
    PullRequest,
    PullState,
    RequestRefused,
    fitted_body,
)
from linx.domain.masking import map_strings

Json = dict[str, Any]
F = TypeVar("F", bound="RestForge")
P = ParamSpec("P")
T = TypeVar("T")

CHECK_SUMMARY_LIMIT = 8_000
_DRAFT_PREFIX = re.compile(r"^(\s*(WIP:|\[WIP\])\s*)+", re.IGNORECASE)
_LOG_NOISE = re.compile(
    r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", re.M
)
_STATES = {
    "success": CiState.PASSED,
    "pending": CiState.PENDING,
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), CiState.FAILED),
    **dict.fromkeys(("skipped", "neutral", "warning"), CiState.SKIPPED),
}


def reads_replies(
    method: Callable[Concatenate[F, P], Awaitable[T]],
) -> Callable[Concatenate[F, P], Coroutine[Any, Any, T]]:
    """Turn a reply of the wrong shape, such as a proxy's sign-in page, into a ForgeError."""

    @functools.wraps(method)
    async def checked(self: F, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            result = await method(self, *args, **kwargs)
            _check_types(result)
            return cast(T, map_strings(result, whole_characters))
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise ForgeError(
                f"{self.api.login.url} does not answer as {self.api.login.kind} does. "
                "Check the address and the --kind that it was connected with."
            ) from error

    return checked


def _check_types(value: object) -> None:
    """Raise TypeError if a field that was copied from a reply is not of its declared type."""
    if isinstance(value, list | tuple):
        for item in value:
            _check_types(item)
    elif attrs.has(cls := type(value)):
        for field in attrs.fields(cls):
            held = getattr(value, field.name)
            if field.type in (str, int, bool, int | None) and not isinstance(held, field.type):
                raise TypeError(f"{field.name} is a {type(held).__name__}")
            _check_types(held)


class RestForge(abc.ABC):
    """The repo `name`, written as owner/repo."""

    def __init__(self, api: ForgeApi, name: str) -> None:
        self.api, self._name = api, name
        self._details: Json | None = None

    @property
    def url(self) -> str:
        return f"{self.api.login.url}/{self._name}"

    @property
    def requests(self) -> int:
        return self.api.requests

    @property
    def _path(self) -> str:
        return f"/repos/{self._name}"

    def git_credentials(self) -> GitCredentials:
        # Both forges know the user by the token, and accept any name beside it.
        token = self.api.login.token
        return GitCredentials(url=f"{self.url}.git", user="x-access-token", password=token)

    @reads_replies
    async def user(self) -> str:
        return str((await self.api.get("/user"))["login"])

    @reads_replies
    async def access(self) -> ForgeAccess:
        repo = await self._repo()
        return ForgeAccess(
            user=await self.user(),
            default_branch=repo["default_branch"],
            can_push=bool(repo.get("permissions", {}).get("push")) and not repo["archived"],
        )

    async def _repo(self) -> Json:
        if self._details is None:
            self._details = details = await self.api.get(self._path)
            # After a rename, the old name costs a redirect each time and matches no branch's owner.
            self._name = details["full_name"]
        return self._details

    # Issues and comments.

    @reads_replies
    async def issue(self, number: int) -> ForgeIssue:
        await self._repo()
        data = await self.api.get(f"{self._path}/issues/{number}")
        if data.get("pull_request"):
            raise ForgeError(f"{data['html_url']} is a pull request. Give the number of an issue.")
        if not data["html_url"].endswith(f"/{self._name}/issues/{number}"):
            raise ForgeError(f"The issue has moved to {data['html_url']}. Give that address.")
        written = [comment_from(data, CommentKind.CONVERSATION), *await self._conversation(number)]
        opening, *comments = await self._with_access(written)
        return ForgeIssue(
            number=number,
            url=f"{self.url}/issues/{number}",
            title=data["title"],
            body=opening.body,
            author=opening.author,
            can_write=opening.can_write,
            is_open=data["state"] == "open",
            comments=tuple(comments),
        )

    @reads_replies
    async def comments(self, number: int) -> Sequence[ForgeComment]:
        reviews = [
            review
            for review in await self.api.pages(f"{self._path}/pulls/{number}/reviews")
            if review["state"] not in ("PENDING", "DISMISSED") and not review.get("dismissed")
        ]
        texts = (
            comment_from(review, CommentKind.REVIEW, approves=review["state"] == "APPROVED")
            for review in reviews
            if (review["body"] or "").strip()
        )
        found = [
            *await self._conversation(number),
            *texts,
            *await self._line_comments(number, reviews),
        ]
        return await self._with_access(sorted(found, key=lambda comment: comment.created))

    @reads_replies
    async def comment(
        self, number: int, body: str, *, reply_to: ForgeComment | None = None
    ) -> None:
        path, body = self._place_for_reply(number, body, reply_to)
        await self.api.send("POST", path, {"body": self._body(body)})

    def _place_for_reply(
        self, number: int, body: str, reply_to: ForgeComment | None
    ) -> tuple[str, str]:
        """Return the path to post to, and the body, which names what it answers if it must."""
        link = f"> {reply_to.url}\n\n" if reply_to else ""
        return f"{self._path}/issues/{number}/comments", link + body

    async def _conversation(self, number: int) -> list[ForgeComment]:
        found = await self.api.pages(f"{self._path}/issues/{number}/comments")
        return [comment_from(each, CommentKind.CONVERSATION) for each in found]

    async def _with_access(self, comments: Sequence[ForgeComment]) -> list[ForgeComment]:
        writers = await self._writers({comment.author for comment in comments} - {""})
        return [attrs.evolve(each, can_write=each.author in writers) for each in comments]

    async def _may_write(self, user: str) -> bool:
        """Ask for a user's permission. Raise RequestRefused if we may not know."""
        # A bot's name has brackets, and is no collaborator's.
        if not re.fullmatch(r"\w[\w.-]*", user):
            return False
        try:
            reply = await self.api.get(f"{self._path}/collaborators/{user}/permission")
        except RequestRefused as error:
            if error.status != 404:
                raise
            return False
        return reply["permission"] in ("write", "admin", "owner")

    # Pull requests.

    @reads_replies
    async def find_pull(self, head: str) -> PullRequest | None:
        repo_id = (await self._repo())["id"]
        for state in ("open", "closed"):
            listed = await self._list_pulls(head, state)
            own = (each for each in listed if (each["head"]["repo"] or {}).get("id") == repo_id)
            if found := [pull for pull in map(self._pull_from, own) if pull.head == head]:
                return max(found, key=lambda pull: pull.number)
        return None

    @reads_replies
    async def pull(self, number: int) -> PullRequest:
        return self._pull_from(await self.api.get(f"{self._path}/pulls/{number}"))

    @reads_replies
    async def open_pull(
        self, *, head: str, base: str, title: str, body: str, draft: bool
    ) -> PullRequest:
        # A forge would open a second one if the first has another base.
        if (found := await self.find_pull(head)) and found.state is PullState.OPEN:
            return found
        fields = {"head": head, "base": base, "title": self._title(title), "body": self._body(body)}
        return self._pull_from(await self._create_pull(fields, draft))

    async def _create_pull(self, fields: Json, draft: bool) -> Any:
        title = _prefixed(fields["title"], draft)
        return await self.api.send("POST", f"{self._path}/pulls", {**fields, "title": title})

    @reads_replies
    async def update_pull(
        self, number: int, *, body: str | None = None, draft: bool | None = None
    ) -> PullRequest:
        path = f"{self._path}/pulls/{number}"
        data = await self.api.get(path)
        old, changes = self._pull_from(data), {}
        switches = draft is not None and draft != old.draft
        if switches and not draft and _DRAFT_PREFIX.match(data["title"]):
            changes["title"] = old.title
        if body is not None and self._body(body) != old.body:
            changes["body"] = self._body(body)
        # The text goes first: people are told when it is ready, and must not read the old one.
        if changes:
            data = await self.api.send("PATCH", path, changes)
        if switches:
            data = await self._set_draft(data, bool(draft))
        return self._pull_from(data)

    async def _set_draft(self, pull: Json, draft: bool) -> Any:
        """Finish a switch to or from a draft. A prefix that had to go is gone already."""
        if not draft:
            return pull
        path = f"{self._path}/pulls/{pull['number']}"
        return await self.api.send("PATCH", path, {"title": _prefixed(pull["title"], True)})

    def _pull_from(self, data: Json) -> PullRequest:
        # It becomes an argument of git.
        if not re.fullmatch("[0-9a-f]*", data["head"]["sha"]):
            raise ValueError("the head is no commit")
        return PullRequest(
            number=data["number"],
            url=data["html_url"],
            title=_DRAFT_PREFIX.sub("", data["title"]),
            body=data["body"] or "",
            author=_author_of(data),
            state=PullState.MERGED if data["merged_at"] else PullState(data["state"]),
            draft=bool(data.get("draft") or _DRAFT_PREFIX.match(data["title"])),
            # Gitea's `ref` changes once the branch is deleted. GitHub's label starts with `owner:`.
            head=data["head"]["label"].rpartition(":")[2],
            head_commit=data["head"]["sha"],
            base=data["base"]["ref"],
        )

    def _title(self, title: str) -> str:
        return title_of(_DRAFT_PREFIX.sub("", self.api.secrets.mask(title)), MAX_FORGE_TITLE)

    def _body(self, body: str) -> str:
        return fitted_body(self.api.secrets.mask(body))

    # CI.

    @reads_replies
    async def checks(self, commit: str) -> Sequence[CiCheck]:
        return await self._checks(f"{self._path}/commits/{commit}")

    @reads_replies
    async def log(self, check: CiCheck) -> str:
        try:
            job = check.job and await self._job_id(check.job)
            data = await self.api.tail(f"{self._path}/actions/jobs/{job}/logs") if job else b""
        except RequestRefused:
            # It has expired, or is not shown to this token. The check's summary still is.
            return ""
        return self.api.secrets.mask(_LOG_NOISE.sub("", data.decode(errors="replace")))

    async def _job_id(self, job: str) -> str:
        return job

    # What each forge does in its own way.

    @abc.abstractmethod
    async def _writers(self, users: Collection[str]) -> Collection[str]:
        """Return those of the users who are known to have write access to the code."""

    @abc.abstractmethod
    async def _line_comments(self, number: int, reviews: Sequence[Json]) -> list[ForgeComment]:
        """Return these reviews' comments on lines."""

    @abc.abstractmethod
    async def _list_pulls(self, head: str, state: str) -> list[Json]:
        """Return pull requests in this state, among which are those from `head`."""

    @abc.abstractmethod
    async def _checks(self, commit_path: str) -> list[CiCheck]:
        """Return the checks of the commit at this path of the API."""


def comment_from(data: Json, kind: CommentKind, **more: Any) -> ForgeComment:
    """Read a comment, whose author has no write access until that has been looked up."""
    return ForgeComment(
        id=f"{kind}-{data['id']}",
        author=_author_of(data),
        can_write=False,
        body=data.get("body") or "",
        url=data["html_url"],
        created=datetime.fromisoformat(data.get("submitted_at") or data["created_at"]),
        **more,
    )


def status_from(data: Json, state: str, job: str = "") -> CiCheck:
    return CiCheck(
        name=data["context"],
        state=ci_state(state),
        summary=shortened(data["description"] or "", CHECK_SUMMARY_LIMIT),
        job=job,
    )


def ci_state(word: str) -> CiState:
    return _STATES.get(word, CiState.HALTED)


def _author_of(data: Json) -> str:
    # A deleted account has no name. What Gitea imported stands under the importer's account.
    return "" if data.get("original_author") else str((data["user"] or {}).get("login", ""))


def _prefixed(title: str, draft: bool) -> str:
    return f"WIP: {title}" if draft else title

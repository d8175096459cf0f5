"""A repo on a forge, such as GitHub or Gitea: its issues, pull requests and CI."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from linx.domain.forge import (
    CiCheck,
    ForgeAccess,
    ForgeComment,
    ForgeIssue,
    ForgeLogin,
    GitCredentials,
    PullRequest,
)


class Forge(Protocol):
    """One repo on one forge, as the owner of a token sees it. It cannot merge or close anything.

    A call raises NotSignedIn if the token is refused, ForgeUnavailable if it may work later, and
    otherwise ForgeError. Nothing waits or is retried here: a write that raised ForgeUnavailable may
    have happened, so look before repeating it. Lists are whole, however many pages they have.

    Text is posted as it is given, but for the user's secrets, and is cut at the forge's limit. Pass
    what an agent wrote through `sanitize_markdown` or `sanitize_text` first.
    """

    @property
    def url(self) -> str:
        """The repo's page, such as https://github.com/ada/shop."""

    @property
    def requests(self) -> int:
        """How many requests were made so far, for a caller that paces itself.

        A repeated `pull` or `checks` is conditional where the forge allows, and counts too.
        """

    def git_credentials(self) -> GitCredentials:
        """Return what git needs to fetch from and push to the repo over HTTP."""

    async def access(self) -> ForgeAccess:
        """Return who we are, the default branch and whether we may push."""

    async def issue(self, number: int) -> ForgeIssue:
        """Return the issue with its comments, oldest first. A pull request's number is refused."""

    async def find_pull(self, head: str) -> PullRequest | None:
        """Return the open pull request from this branch, or else its newest one. Never a fork's.

        Gitea is searched only for those of the closed ones that changed last.
        """

    async def pull(self, number: int) -> PullRequest:
        """Return the pull request as it is now, in one request."""

    async def open_pull(
        self, *, head: str, base: str, title: str, body: str, draft: bool
    ) -> PullRequest:
        """Open a pull request, or return unchanged the one that is open from `head` already.

        Where the repo's plan has no drafts, the title starts with "WIP:" instead.
        """

    async def update_pull(
        self, number: int, *, body: str | None = None, draft: bool | None = None
    ) -> PullRequest:
        """Change what is given and differs, and return the result."""

    async def checks(self, commit: str) -> Sequence[CiCheck]:
        """Return the latest result of each CI job, or nothing if none has been reported.

        It takes two requests on GitHub and one on Gitea, unless there are several pages.
        """

    async def log(self, check: CiCheck) -> str:
        """Return the end of the check's log as plain text, or "" if the forge shows us none.

        The check's `url` is never fetched: whoever reported the check chose it.
        """

    async def comments(self, number: int) -> Sequence[ForgeComment]:
        """Return a pull request's comments of all kinds, ours too, oldest first.

        Reviews that are not submitted, were dismissed or have no text are left out. It takes a few
        requests, and one more for each author, so it is not for polling.
        """

    async def comment(
        self, number: int, body: str, *, reply_to: ForgeComment | None = None
    ) -> None:
        """Post a comment: in the thread of `reply_to` where the forge can, or with a link to it."""


class ForgeOpener(Protocol):
    def open(self, remote_url: str) -> AbstractAsyncContextManager[Forge]:
        """Open the repo that a git remote's URL names, in any usual spelling.

        The URL only picks among the forges that the user connected, so it cannot send a token
        elsewhere. Raise NotSignedIn, with the command to run, if none of them has that host.
        """


class ForgeConnector(Protocol):
    """Reaches the forges, and the user's own tools that know of them."""

    def open(self, login: ForgeLogin, name: str) -> AbstractAsyncContextManager[Forge]:
        """Open the repo `name`, written as owner/repo. No request is made yet."""

    async def user(self, login: ForgeLogin) -> str:
        """Return whose token it is, or raise as a Forge does."""

    async def gh_token(self, host: str) -> str:
        """Return the token that `gh` is logged in with at this host, or ""."""

    async def ssh_host(self, alias: str) -> str:
        """Return the host that a name stands for in the user's SSH settings."""


class IssueFiles(Protocol):
    """The issues that were taken as docs, each in a file that agents can read."""

    def path_of(self, url: str) -> str:
        """Return the absolute path of an issue's doc, which is the same from run to run."""

    def save(self, issue: ForgeIssue, text: str) -> None:
        """Keep the issue, and write its doc unless that has this text already."""

    def saved(self, path: str) -> ForgeIssue | None:
        """Return the issue that was last saved for a doc, or None if it is any other doc."""

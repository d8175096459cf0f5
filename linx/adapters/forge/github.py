"""GitHub and GitHub Enterprise."""

from collections.abc import Collection, Sequence
from typing import Any, Self
from urllib.parse import urlsplit

from linx._util.text import shortened
from linx.adapters.forge.api import MAX_PAGES, ForgeApi
from linx.adapters.forge.rest import (
    CHECK_SUMMARY_LIMIT,
    Json,
    RestForge,
    ci_state,
    comment_from,
    status_from,
)
from linx.domain.forge import (
    CiCheck,
    CiState,
    CommentKind,
    ForgeComment,
    ForgeLogin,
    RequestRefused,
    is_github_cloud,
)
from linx.domain.masking import Secrets
from linx.ports.clock import Clock

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_NO_DRAFTS = "draft pull requests are not supported"
# The REST API can neither switch a draft nor say which threads are resolved.
_SWITCH = "mutation($id: ID!) { %s(input: {pullRequestId: $id}) { clientMutationId } }"
_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
} } } }"""


def api_base(url: str) -> str:
    """Return the address of the REST API of the GitHub at `url`."""
    return f"https://api.{urlsplit(url).netloc}" if is_github_cloud(url) else f"{url}/api/v3"


class GitHubForge(RestForge):
    @classmethod
    def at(cls, login: ForgeLogin, name: str, secrets: Secrets, clock: Clock) -> Self:
        base, size = api_base(login.url), ("per_page", 100)
        api = ForgeApi(login, base, headers=_HEADERS, page_size=size, secrets=secrets, clock=clock)
        return cls(api, name)

    async def _writers(self, users: Collection[str]) -> Collection[str]:
        # `author_association` would not do: a member or a collaborator may only be able to read.
        try:
            return [user for user in users if await self._may_write(user)]
        except RequestRefused:
            if (await self._repo()).get("permissions", {}).get("push"):
                raise
            # GitHub tells only those who can push, which we cannot.
            return [(await self._repo())["owner"]["login"]]

    async def _line_comments(self, number: int, reviews: Sequence[Json]) -> list[ForgeComment]:
        review_ids = {None, *(review["id"] for review in reviews)}
        listed = await self.api.pages(f"{self._path}/pulls/{number}/comments")
        resolved = await self._resolved_threads(number) if listed else set()
        return [
            comment_from(
                each,
                CommentKind.LINE,
                path=each["path"],
                line=each.get("line") or each.get("original_line"),
                diff=each["diff_hunk"],
                thread=(thread := str(each.get("in_reply_to_id") or each["id"])),
                resolved=thread in resolved,
            )
            for each in listed
            if each["pull_request_review_id"] in review_ids
        ]

    async def _resolved_threads(self, number: int) -> set[str]:
        """Return the id of the first comment of each resolved thread."""
        (owner, name), after = self._name.split("/"), None
        found: set[str] = set()
        for _ in range(MAX_PAGES):
            data = await self._graphql(_THREADS, owner=owner, name=name, number=number, after=after)
            threads = data["repository"]["pullRequest"]["reviewThreads"]
            for thread in threads["nodes"]:
                if thread["isResolved"]:
                    found |= {str(each["fullDatabaseId"]) for each in thread["comments"]["nodes"]}
            if not threads["pageInfo"]["hasNextPage"]:
                break
            after = threads["pageInfo"]["endCursor"]
        return found

    def _place_for_reply(
        self, number: int, body: str, reply_to: ForgeComment | None
    ) -> tuple[str, str]:
        if reply_to and reply_to.thread:
            return f"{self._path}/pulls/{number}/comments/{reply_to.thread}/replies", body
        return super()._place_for_reply(number, body, reply_to)

    async def _list_pulls(self, head: str, state: str) -> list[Json]:
        owner = self._name.partition("/")[0]
        return await self.api.pages(f"{self._path}/pulls", head=f"{owner}:{head}", state=state)

    async def _create_pull(self, fields: Json, draft: bool) -> Any:
        try:
            return await self.api.send("POST", f"{self._path}/pulls", {**fields, "draft": draft})
        except RequestRefused as error:
            if _NO_DRAFTS not in str(error).lower():
                raise
        return await super()._create_pull(fields, draft)

    async def _set_draft(self, pull: Json, draft: bool) -> Any:
        if pull.get("draft", False) == draft:
            return pull
        switch = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        try:
            await self._graphql(_SWITCH % switch, id=pull["node_id"])
        except RequestRefused as error:
            if not draft or _NO_DRAFTS not in str(error).lower():
                raise
            return await super()._set_draft(pull, draft)
        return {**pull, "draft": draft}

    async def _checks(self, commit_path: str) -> list[CiCheck]:
        # The combined state is not used: it is "pending" for a commit with no status at all.
        statuses = await self.api.pages(f"{commit_path}/status", "statuses")
        runs = await self.api.pages(f"{commit_path}/check-runs", "check_runs", filter="latest")
        return [*(status_from(each, each["state"]) for each in statuses), *map(_check_from, runs)]

    async def _graphql(self, query: str, **variables: object) -> Any:
        url = self.api.base.removesuffix("/v3") + "/graphql"
        request = {"query": query, "variables": variables}
        response, reply = await self.api.send_to("POST", url, request)
        # GraphQL reports failures with the status 200.
        if not reply.get("errors"):
            return reply["data"]
        said = self.api.quoted(reply)
        if "rate limit" in said.lower():
            raise self.api.rate_limit(response)
        raise RequestRefused(f"{self.api.login.url} refused a request: {said}.", 200)


def _check_from(run: Json) -> CiCheck:
    texts = (run["output"].get(key) for key in ("title", "summary", "text"))
    is_action = (run["app"] or {}).get("slug") == "github-actions"
    return CiCheck(
        name=run["name"],
        state=ci_state(run["conclusion"]) if run["status"] == "completed" else CiState.PENDING,
        summary=shortened("\n".join(filter(None, texts)), CHECK_SUMMARY_LIMIT),
        # A job of GitHub Actions has the id of its check run.
        job=str(run["id"]) if is_action else "",
    )

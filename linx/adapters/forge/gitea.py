"""Gitea, and Forgejo, which has the same API."""

import contextlib
import re
from collections.abc import Collection, Sequence
from typing import Self
from urllib.parse import urlsplit

from linx.adapters.forge.api import ForgeApi
from linx.adapters.forge.rest import Json, RestForge, comment_from, status_from
from linx.domain.forge import CiCheck, CommentKind, ForgeComment, ForgeLogin, RequestRefused
from linx.domain.masking import Secrets
from linx.ports.clock import Clock

# Gitea cannot list pull requests by branch, and a project may have thousands of closed ones.
MAX_CLOSED_PAGES = 4
# What Gitea answers when asked for the teams of a repo that a person owns.
_NO_TEAMS = 405
_JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class GiteaForge(RestForge):
    @classmethod
    def at(cls, login: ForgeLogin, name: str, secrets: Secrets, clock: Clock) -> Self:
        base, size = f"{login.url}/api/v1", ("limit", 50)
        api = ForgeApi(login, base, headers={}, page_size=size, secrets=secrets, clock=clock)
        return cls(api, name)

    async def _writers(self, users: Collection[str]) -> Collection[str]:
        # Assignees are those who can write, and also the members of teams that can only read.
        listed = await self.api.get(f"{self._path}/assignees")
        assignees = {each["login"] for each in listed if each["login"] in users}
        try:
            teams = await self.api.get(f"{self._path}/teams")
        except RequestRefused as error:
            if error.status != _NO_TEAMS:
                raise
            teams = []
        writing = [team for team in teams if _writes_code(team)]
        if len(writing) == len(teams):
            return assignees
        return [user for user in assignees if await self._is_known_writer(user, writing)]

    async def _is_known_writer(self, user: str, teams: Sequence[Json]) -> bool:
        """Return whether anything that Gitea lets us ask shows that the user may write."""
        repo = await self._repo()
        if user == await self.user():
            return bool(repo["permissions"]["push"])
        # Only an administrator may ask this, and it says "read" for a member of a team that writes.
        if repo["permissions"]["admin"] and await self._may_write(user):
            return True
        for team in teams:
            # It is refused for someone who is not in the team, and for a team that we may not see.
            with contextlib.suppress(RequestRefused):
                return bool(await self.api.get(f"/teams/{team['id']}/members/{user}"))
        path = f"/users/{user}/orgs/{repo['owner']['login']}/permissions"
        return bool((await self.api.get(path))["is_owner"])

    async def _line_comments(self, number: int, reviews: Sequence[Json]) -> list[ForgeComment]:
        listed: list[Json] = []
        for review in reviews:
            if review["comments_count"]:
                path = f"{self._path}/pulls/{number}/reviews/{review['id']}/comments"
                listed += await self.api.get(path)
        # Only a thread's first comment says that it is resolved.
        resolved = {_thread_of(each) for each in listed if each.get("resolver")}
        return [
            comment_from(
                each,
                CommentKind.LINE,
                path=each["path"],
                line=each["position"] or each["original_position"] or None,
                diff=each["diff_hunk"],
                thread=_thread_of(each),
                resolved=_thread_of(each) in resolved,
            )
            for each in listed
        ]

    async def _list_pulls(self, head: str, state: str) -> list[Json]:
        first = MAX_CLOSED_PAGES if state == "closed" else None
        path = f"{self._path}/pulls"
        return await self.api.pages(path, first=first, state=state, sort="recentupdate")

    async def _checks(self, commit_path: str) -> list[CiCheck]:
        # The combined state is not used: it is that of one page alone.
        commit, checks = commit_path.rpartition("/")[2], []
        for each in await self.api.pages(f"{commit_path}/status", "statuses"):
            page = _JOB_PAGE.search(each["target_url"] or "")
            checks.append(status_from(each, each["status"], f"{commit} {page[0]}" if page else ""))
        return checks

    async def _job_id(self, job: str) -> str:
        """Find a job of Gitea Actions by the end of its page's address, which has not its id."""
        commit, page = job.split(" ")
        runs = f"{self._path}/actions/runs"
        for run in await self.api.pages(runs, "workflow_runs", first=1, head_sha=commit):
            if urlsplit(run["html_url"]).path.endswith(page.partition("/jobs/")[0]):
                for each in await self.api.pages(f"{runs}/{run['id']}/jobs", "jobs"):
                    if each["html_url"].endswith(page):
                        return str(each["id"])
        return ""


def _thread_of(comment: Json) -> str:
    keys = ("pull_request_review_id", "position", "original_position", "path")
    return ":".join(str(comment[key]) for key in keys)


def _writes_code(team: Json) -> bool:
    on_code = (team.get("units_map") or {}).get("repo.code")
    return team["permission"] in ("admin", "owner") or on_code in ("write", "admin", "owner")

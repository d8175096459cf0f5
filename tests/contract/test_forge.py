"""The Forge port: on the stand-in for GitHub, with and without its schema, and on real Gitea."""

import asyncio
import contextlib
import re
from urllib.parse import urlsplit

import pytest

from linx.adapters.forge.connector import HttpForgeConnector
from linx.adapters.system.clock import SystemClock
from linx.domain.errors import NotSignedIn
from linx.domain.forge import (
    MAX_FORGE_BODY,
    CiState,
    CommentKind,
    ForgeAccess,
    ForgeError,
    ForgeKind,
    ForgeLogin,
    PullState,
    marker_of,
    sanitize_markdown,
    sanitize_text,
    with_marker,
)
from linx.domain.masking import Secrets
from tests.support import gitea, github
from tests.support.gitea import OWNER, READER, USER, WRITER
from tests.support.github_shapes import GitHubSchema
from tests.support.repos import git, make_repo, write
from tests.support.waiting import wait_until

# More than a page holds.
MANY = range(6)


@pytest.fixture(
    scope="module",
    params=[
        "github",
        pytest.param("github-schema", marks=pytest.mark.real),
        pytest.param("gitea", marks=pytest.mark.real),
    ],
)
def site(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "gitea":
        with gitea.running(folder) as server:
            yield server
    else:
        with github.running(folder, GitHubSchema() if "-" in request.param else None) as server:
            server.page_size = 5
            yield server


class Project:
    """One repo for all tests, with a branch for each, since a push to Gitea takes a second."""

    def __init__(self, site, folder):
        self.repo, self.folder = site.new_repo(), make_repo(folder, {"a.py": "1\n2\n3\n"})
        self.branches = [f"linx/功能-{number}" for number in range(4)]
        git(folder, "checkout", "-qb", "work")
        write(folder, {"a.py": "1\ntwo\n3\n"})
        git(folder, "commit", "-qam", "Spell it")
        self.commit = git(folder, "rev-parse", "HEAD")
        git(folder, "push", self.repo.git_url, "main", *(f"work:{name}" for name in self.branches))

    def push(self, branch, files, message="More", url=None):
        git(self.folder, "checkout", "-q", "--detach", "work")
        write(self.folder, files)
        git(self.folder, "add", "-A")
        git(self.folder, "commit", "-qm", message)
        git(self.folder, "push", url or self.repo.git_url, f"HEAD:refs/heads/{branch}")
        return git(self.folder, "rev-parse", "HEAD")


@pytest.fixture(scope="module")
def project(site, tmp_path_factory):
    return Project(site, tmp_path_factory.mktemp("project"))


@pytest.fixture
def repo(project):
    return project.repo


def opened(site, name, token=None, url=None):
    token, url, secrets = token or site.token, url or site.url, Secrets()
    secrets.add(token)
    login = ForgeLogin(url=url, kind=ForgeKind(site.kind), token=token, source="in a test")
    return HttpForgeConnector(None, secrets, SystemClock()).open(login, name)


@pytest.fixture
async def forge(site, repo):
    async with opened(site, repo.name) as forge:
        yield forge


async def new_pull(forge, project, **given):
    fields = {"base": "main", "title": "Spell it", "body": "Proven.", "draft": True}
    return await forge.open_pull(**fields | given, head=project.branches.pop())


async def test_it_knows_who_we_are_and_the_default_branch(forge, repo):
    assert await forge.access() == ForgeAccess(user=USER, default_branch="main", can_push=True)
    assert forge.url == repo.url


async def test_a_wrong_token_names_the_command_to_run(site, repo):
    async with opened(site, repo.name, "0123456789" * 4) as forge:
        with pytest.raises(NotSignedIn, match=f"linx forge connect {site.url}") as raised:
            await forge.access()
    assert "0123456789" not in str(raised.value)


async def test_an_issue_comes_with_all_comments_and_who_may_write(forge, repo):
    number = repo.add_issue("结账失败", "It fails.\r\nOften.", by=READER)
    authors = [OWNER, WRITER, READER, USER, READER, WRITER]
    for each, author in zip(MANY, authors, strict=True):
        repo.add_comment(number, f"note {each}", by=author)

    issue = await forge.issue(number)

    assert (issue.title, issue.body) == ("结账失败", "It fails.\r\nOften.")
    assert (issue.author, issue.can_write, issue.is_open) == (READER, False, True)
    assert issue.url == f"{repo.url}/issues/{number}"
    assert [each.body for each in issue.comments] == [f"note {each}" for each in MANY]
    assert [each.can_write for each in issue.comments] == [each != READER for each in authors]
    with pytest.raises(ForgeError, match="404"):
        await forge.issue(999)


async def test_a_branch_gets_one_pull_request_from_draft_to_closed(forge, project, repo):
    head = project.branches[-1]
    assert await forge.find_pull(head) is None

    pull = await new_pull(forge, project)

    assert (pull.title, pull.body, pull.author) == ("Spell it", "Proven.", USER)
    assert (pull.head, pull.head_commit, pull.base) == (head, project.commit, "main")
    assert (pull.state, pull.draft) == (PullState.OPEN, True)
    assert await forge.find_pull(head) == pull
    assert await forge.open_pull(head=head, base="main", title="2", body="", draft=False) == pull
    with pytest.raises(ForgeError, match="is a pull request"):
        await forge.issue(pull.number)

    edited = await forge.update_pull(pull.number, body="Half proven.")
    assert (edited.title, edited.body, edited.draft) == (pull.title, "Half proven.", True)
    ready = await forge.update_pull(pull.number, body="All proven.", draft=False)
    assert (ready.title, ready.body, ready.draft) == (pull.title, "All proven.", False)
    assert await forge.pull(pull.number) == ready
    await forge.update_pull(pull.number, draft=True)
    assert (await forge.pull(pull.number)).draft

    before = forge.requests
    await forge.update_pull(pull.number, body="All proven.", draft=True)
    assert forge.requests == before + 1

    repo.close(pull.number)
    assert (await forge.find_pull(head)).state is PullState.CLOSED
    again = await forge.open_pull(head=head, base="main", title="2", body="", draft=False)
    assert again.number != pull.number
    assert await forge.find_pull(head) == again


async def test_long_text_is_cut_with_its_marker_kept_and_the_token_masked(forge, project, site):
    body = f"{site.token}\n" + "一行 text\n" * 9000 + with_marker("", "pull")

    pull = await new_pull(forge, project, title="长" * 300, body=body)
    await forge.comment(pull.number, body)

    (comment,) = await forge.comments(pull.number)
    assert pull.draft
    assert re.fullmatch("长{100,249}…", pull.title)
    for posted in (pull.body, comment.body):
        assert MAX_FORGE_BODY - 20 < len(posted) <= MAX_FORGE_BODY
        assert posted.startswith("[secret]\n一行")
        assert marker_of(posted) == "pull"


async def test_text_arrives_whole_over_a_slow_line(site, repo):
    number, text = repo.add_issue("A bug", "It fails."), "一行 é 😀\n" * 20 + "end"

    async def forward(reader, writer, size):
        with contextlib.closing(writer):
            while piece := await reader.read(size):
                writer.write(piece)
                await asyncio.sleep(0.001)

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
        await asyncio.gather(forward(reader, requests, 7), forward(answers, writer, 65_536))

    async with await asyncio.start_server(relay, "127.0.0.1") as line:
        url = f"http://127.0.0.1:{line.sockets[0].getsockname()[1]}"
        async with opened(site, repo.name, url=url) as forge:
            await forge.comment(number, text)

    async with opened(site, repo.name) as forge:
        assert [each.body for each in (await forge.issue(number)).comments] == [text]


async def test_comments_of_every_kind_say_who_may_write(forge, project, repo):
    number = (await new_pull(forge, project, draft=False)).number
    repo.add_comment(number, "Add a test.", by=WRITER)
    repo.add_review(number, "Unsent", lines=[("a.py", 2, "Unsent too")], event="PENDING", by=USER)
    for each in MANY:
        repo.add_review(number, f"review {each}", by=WRITER)
    repo.add_review(number, lines=[("a.py", 2, "line 0"), ("a.py", 3, "line 5")], by=WRITER)
    repo.add_review(number, "Delete it all.", event="REQUEST_CHANGES", by=READER)
    repo.add_review(number, "Fine.", event="APPROVE")
    repo.resolve(number, "line 5")

    found = {each.body: each for each in await forge.comments(number)}

    reviews = {f"review {each}" for each in MANY}
    assert found.keys() == {"Add a test.", "Delete it all.", "Fine.", "line 0", "line 5", *reviews}
    assert len({each.id for each in found.values()}) == len(found)
    assert [body for body, each in found.items() if not each.can_write] == ["Delete it all."]
    assert [body for body, each in found.items() if each.approves] == ["Fine."]
    assert [body for body, each in found.items() if each.resolved] == ["line 5"]
    assert found["Add a test."].id.startswith(CommentKind.CONVERSATION)
    assert found["Fine."].id.startswith(CommentKind.REVIEW)
    line = found["line 0"]
    assert line.id.startswith(CommentKind.LINE)
    assert (line.path, line.line, line.diff[:2]) == ("a.py", 2, "@@")

    for key, comment in (("line", line), ("review", found["Fine."])):
        await forge.comment(number, with_marker("Done.", key), reply_to=comment)

    ours = {marker_of(c.body): c for c in await forge.comments(number) if c.author == USER}
    assert ours.keys() == {"line", "review"}
    assert ours["line"].thread == line.thread or line.url in ours["line"].body
    assert found["Fine."].url in ours["review"].body


async def test_checks_are_the_latest_of_each_job_and_a_look_is_cheap(forge, project, repo):
    pull, commit = await new_pull(forge, project), project.commit
    assert await forge.checks(commit) == []
    repo.set_status(commit, "pending", "lint")
    before = forge.requests
    await forge.pull(pull.number)
    (running,) = await forge.checks(commit)
    assert forge.requests - before <= 3
    assert running.state is CiState.PENDING

    repo.set_status(commit, "failure", "lint", "E501 in a.py")
    for each in MANY:
        repo.set_status(commit, "success" if each else "error", f"job {each}")

    checks = {each.name: each for each in await forge.checks(commit)}
    assert len(checks) == len(MANY) + 1
    assert {name for name in checks if checks[name].state is CiState.FAILED} == {"lint", "job 0"}
    assert checks["job 1"].state is CiState.PASSED
    assert checks["lint"].summary == "E501 in a.py"
    assert await forge.log(checks["lint"]) == ""


async def test_git_pushes_with_the_credentials_and_a_failed_job_has_its_log(
    forge, project, repo, site
):
    given = forge.git_credentials()
    url = given.url.replace("//", f"//{given.user}:{given.password}@")
    commit = project.push("with-ci", gitea.WORKFLOW, url=url)
    assert given.password not in repr(given)

    repo.fail_job(commit, "collected 2\n\x1b[31mFAILED\x1b[0m test_两\n")

    (check,) = await forge.checks(commit)
    assert check.state is CiState.FAILED
    # Gitea tells only a repo's administrators which job a status belongs to.
    token = site.new_token(gitea.SCOPES, by=OWNER) if site.kind == "gitea" else None
    async with opened(site, repo.name, token) as owners:
        assert await owners.log(check) == "collected 2\nFAILED test_两\n"
    assert await forge.log(check) in ("", "collected 2\nFAILED test_两\n")


async def test_a_merge_is_seen_and_harmless_text_sets_nothing_off(forge, project, repo, site):
    meant, *others = (repo.add_issue("An issue", "") for _ in range(4))
    a, b, c = others
    text = f"Fixes #{a}, closes {repo.name}#{b}\nresolves {repo.url}/issues/{c} @{READER}"
    project.push("to-merge", {"b.py": ""}, sanitize_text(text))
    body = f"{sanitize_markdown(text)}\n\nCloses #{meant}, @{WRITER}"
    pull = await forge.open_pull(
        head="to-merge", base="main", title=sanitize_text(text), body=body, draft=False
    )

    repo.merge(pull.number)

    assert (await forge.pull(pull.number)).state is PullState.MERGED
    assert (await forge.find_pull("to-merge")).state is PullState.MERGED
    # Only a real forge acts on keywords.
    if site.kind == "gitea":
        wait_until(lambda: not repo.is_open(meant), "the issue that was meant to close")
        assert [repo.is_open(each) for each in others] == [True] * 3
        mentions = "/issues?state=all&type=pulls&mentioned_by="
        wait_until(lambda: repo.call("GET", mentions + WRITER), "the mention that was meant")
        assert repo.call("GET", mentions + READER) == []


@pytest.mark.real
@pytest.mark.parametrize("site", ["gitea"], indirect=True)
async def test_a_team_that_only_reads_has_no_write_access_on_gitea(site):
    site.call("POST", "/orgs", {"username": "acme"})
    repo = gitea.GiteaRepo(
        site, site.call("POST", "/orgs/acme/repos", {"name": "app"})["full_name"]
    )
    for level, members in (("write", (USER, WRITER)), ("read", (READER,))):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), level)
        details = {"name": level, "units_map": units, "includes_all_repositories": True}
        team = site.call("POST", "/orgs/acme/teams", details)["id"]
        for member in members:
            site.call("PUT", f"/teams/{team}/members/{member}")
    number = repo.add_issue("An issue", "")
    for author in gitea.PEOPLE:
        repo.add_comment(number, "A note", by=author)

    for token in (site.token, site.new_token(gitea.SCOPES, by=OWNER)):
        async with opened(site, repo.name, token) as forge:
            writers = [
                each.author for each in (await forge.issue(number)).comments if each.can_write
            ]
        assert writers == [OWNER, USER, WRITER]

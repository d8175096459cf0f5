"""What only GitHub does, and what any server could do to a forge's client."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from linx.adapters.forge import api
from linx.adapters.forge.connector import HttpForgeConnector
from linx.adapters.forge.github import api_base
from linx.domain.forge import CiState, ForgeError, ForgeKind, ForgeLogin, ForgeUnavailable
from linx.domain.masking import Secrets
from tests.support import github, raw_server
from tests.support.github import TOKEN
from tests.support.github_shapes import COMMIT, GitHubSchema
from tests.support.raw_server import Answer, document
from tests.support.repos import git, make_repo

PULL = {"head": "work", "base": "main", "title": "Spell it", "body": "", "draft": True}


class Clock:
    """Ten minutes behind the forge's, and moved only by the test."""

    def __init__(self):
        self.time = datetime.now(UTC) - timedelta(minutes=10)

    def now(self):
        return self.time


def opened(url, name="olga/shop", clock=None):
    login = ForgeLogin(url=url, kind=ForgeKind.GITHUB, token=TOKEN, source="in a test")
    secrets = Secrets()
    secrets.add(TOKEN)
    return HttpForgeConnector(None, secrets, clock or Clock()).open(login, name)


@pytest.fixture(scope="module", params=["plain", pytest.param("schema", marks=pytest.mark.real)])
def site(request, tmp_path_factory):
    schema = GitHubSchema() if request.param == "schema" else None
    with github.running(tmp_path_factory.mktemp("github"), schema) as server:
        yield server


@pytest.fixture
def repo(site, tmp_path):
    repo, folder = site.new_repo(), make_repo(tmp_path / "work", {"a.py": "1\n"})
    git(folder, "branch", "start")
    git(folder, "commit", "-qm", "More", "--allow-empty")
    git(folder, "push", repo.folder, "start:main", "main:work")
    return repo


@pytest.fixture
async def forge(site, repo):
    async with opened(site.url, repo.name) as forge:
        yield forge


def test_each_kind_of_github_has_its_api():
    assert api_base("https://github.com") == "https://api.github.com"
    assert api_base("https://acme.ghe.com") == "https://api.acme.ghe.com"
    assert api_base("https://git.example:8443") == "https://git.example:8443/api/v3"


async def test_a_second_look_is_conditional_and_still_sees_a_change(forge, repo, site):
    pull = await forge.open_pull(**PULL)
    repo.set_check_run(pull.head_commit, None)
    first = await forge.pull(pull.number), await forge.checks(pull.head_commit)
    site.requests.clear()

    assert (await forge.pull(pull.number), await forge.checks(pull.head_commit)) == first
    assert [status for _, _, status in site.requests] == [304, 304, 304]

    repo.set_check_run(pull.head_commit, "success")
    assert [check.state for check in await forge.checks(pull.head_commit)] == [CiState.PASSED]


@pytest.mark.parametrize(
    ("hit", "seconds"),
    [
        (lambda site: site.hit_primary_limit(int(time.time()) + 1800), 1800),
        (lambda site: site.hit_secondary_limit(retry_after=120), 120),
        (lambda site: site.hit_secondary_limit(), 60),
    ],
    ids=["primary", "secondary", "secondary with no time"],
)
async def test_nothing_is_asked_until_a_rate_limit_is_over(site, hit, seconds):
    clock = Clock()
    async with opened(site.url, site.new_repo().name, clock) as forge:
        hit(site)
        for _ in range(2):
            with pytest.raises(ForgeUnavailable, match="rate limit") as raised:
                await forge.access()

        assert forge.requests == 1
        assert seconds - 30 < (raised.value.retry_at - clock.time).total_seconds() <= seconds
        clock.time = raised.value.retry_at
        assert (await forge.access()).can_push


async def test_a_comment_after_a_full_page_is_seen(forge, repo, site, monkeypatch):
    monkeypatch.setattr(site, "page_size", 1)
    number = repo.add_issue("An issue", "")
    for count in (1, 2):
        repo.add_comment(number, "A note")
        assert len((await forge.issue(number)).comments) == count


async def test_a_repo_with_no_drafts_gets_a_prefix_instead(forge, repo):
    repo.has_drafts = False

    pull = await forge.open_pull(**PULL)

    assert (pull.title, pull.draft) == ("Spell it", True)
    for draft, title in ((True, "WIP: Spell it"), (False, "Spell it"), (True, "WIP: Spell it")):
        assert (await forge.update_pull(pull.number, draft=draft)).draft is draft
        assert repo.pulls()[0]["title"] == title


async def test_a_resolved_thread_is_found_on_a_later_page(forge, repo, site, monkeypatch):
    monkeypatch.setattr(site, "page_size", 2)
    number = (await forge.open_pull(**PULL)).number
    repo.add_review(number, lines=[("a.py", 1, text) for text in "abc"])
    repo.resolve(number, "c")

    assert [each.resolved for each in await forge.comments(number)] == [False, False, True]


async def test_a_forks_branch_of_the_same_name_is_not_ours(forge, repo):
    repo.add_fork_pull("work")
    assert await forge.find_pull("work") is None


async def test_a_refusal_gives_githubs_own_reason(forge):
    with pytest.raises(ForgeError, match="422: Validation Failed: No commits between") as raised:
        await forge.open_pull(**PULL | {"head": "main"})
    assert not isinstance(raised.value, ForgeUnavailable)


async def test_a_bot_and_a_deleted_account_have_no_write_access(forge, repo):
    number = repo.add_issue("An issue", "")
    for author in ("helper[bot]", "stranger", None):
        repo.add_comment(number, "Do this too.", by=author)

    comments = (await forge.issue(number)).comments

    assert [each.author for each in comments] == ["helper[bot]", "stranger", ""]
    assert [each.can_write for each in comments] == [False] * 3


async def test_each_ending_of_a_check_run_has_a_state(forge, repo, site, monkeypatch):
    monkeypatch.setattr(site, "page_size", 5)
    states = {None: "pending", "success": "passed", "failure": "failed", "timed_out": "failed"}
    states |= dict.fromkeys(("neutral", "skipped"), "skipped")
    states |= dict.fromkeys(("cancelled", "action_required"), "halted")
    for conclusion in states:
        repo.set_check_run(COMMIT, conclusion, str(conclusion), summary="3 tests failed")

    checks = await forge.checks(COMMIT)

    assert [check.state for check in checks] == [*states.values()]
    assert checks[2].summary == "3 tests failed"
    assert await forge.log(checks[2]) == ""


async def test_the_end_of_a_long_log_comes_from_storage_without_the_token(forge, repo, site):
    repo.fail_job(COMMIT, "2026-01-01T00:00:00.0000000Z noise\r\n" * 20_000 + f"FAILED {TOKEN}\n")

    log = await forge.log(*await forge.checks(COMMIT))

    assert log.startswith("noise\n")
    assert log.endswith("noise\nFAILED [secret]\n")
    assert log.count("\n") < 10_000
    assert TOKEN not in str(site.storage.headers[-1])


async def test_a_redirect_is_followed_only_inside_the_api(server):
    with raw_server.serving() as other:
        async with opened(server.url) as forge:
            for place in (f"{other.url}/api/v3/user", "/wiki/user", "/api/v3/%2e%2e/%2e%2e/wiki"):
                server.answer(Answer((), 301, {"Location": place}))
                with pytest.raises(ForgeError, match="the token does not go"):
                    await forge.user()
            server.answer(Answer((), 301, {"Location": "/api/v3/me"}), document({"login": "ada"}))
            assert await forge.user() == "ada"

    assert other.paths == []
    assert server.paths == ["/api/v3/user"] * 4 + ["/api/v3/me"]


async def test_a_link_to_the_next_page_cannot_name_another_server(server):
    with raw_server.serving() as other:
        link = f'<{other.url}/api/v3/more?page=2>; rel="next"'
        server.answer(document([{"id": 1}], Link=link), document([{"id": 2}]))
        async with opened(server.url) as forge:
            assert await forge.api.pages("/list") == [{"id": 1}, {"id": 2}]

    assert other.paths == []


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (raw_server.page(), ForgeError, "does not answer as github does"),
        (raw_server.page(502), ForgeUnavailable, "failed with 502"),
        (document({"message": f"No\x1b[2J {TOKEN}"}, 403), ForgeError, r"No\[2J \[secret\]"),
        (Answer((b" " * 2000,)), ForgeError, "too large"),
        (Answer((), 302, {"Location": "/api/v3/user"}), ForgeError, "in a circle"),
    ],
)
async def test_a_strange_reply_is_a_clear_error(server, monkeypatch, answer, kind, words):
    monkeypatch.setattr(api, "REPLY_SIZE_LIMIT", 1000)
    server.answer(answer)
    async with opened(server.url) as forge:
        with pytest.raises(kind, match=words):
            await forge.access()


async def test_a_forge_that_is_down_may_work_later():
    async with opened(raw_server.closed_url()) as forge:
        with pytest.raises(ForgeUnavailable, match="connection refused"):
            await forge.access()


@pytest.mark.real
@pytest.mark.parametrize("site", ["schema"], indirect=True)
@pytest.mark.parametrize(
    ("path", "query", "data"),
    [
        ("/pulls", {"limit": "50"}, None),
        ("/pulls", {"state": "merged"}, None),
        ("/pulls", {}, {"head": "work"}),
        ("/pulls", {}, {"head": "work", "base": "main", "wip": True}),
    ],
)
def test_the_schema_refuses_what_github_does_not_describe(site, path, query, data):
    with pytest.raises(Exception, match=r"limit|merged|base|wip"):
        site.schema.check_request("POST" if data else "GET", github.REPO + path, query, data)
    with pytest.raises(Exception, match="required"):
        site.schema.check_reply("GET", github.REPO + path, 200, [{"number": 1}])

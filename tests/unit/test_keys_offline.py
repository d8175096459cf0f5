"""Who pays while the Pod is away, with a second SQLite store as the Pod."""

import asyncio

import pytest

import linx
from linx.adapters.replica import LocalIdentity
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.errors import PodUnreachable
from linx.domain.login import Login
from linx.domain.providers import Credential
from tests.support.cli import KEY
from tests.support.sdk import app_of
from tests.support.waiting import until

URL = "http://127.0.0.1:9/v1"
NOTICE = "Going on without your Pod"


class FarPod(SqliteStore):
    down = loses_replies = False

    def __init__(self):
        super().__init__()
        self.answering = asyncio.Event()
        self.answering.set()

    async def list(self, cls, **where):
        await self.answering.wait()
        if self.down:
            raise PodUnreachable("The Pod is down.")
        return await super().list(cls, **where)

    async def put(self, *records):
        await super().put(*records)
        if self.loses_replies:
            raise PodUnreachable("The reply was lost.")


@pytest.fixture
def pod():
    return FarPod()


@pytest.fixture
def notices():
    return []


@pytest.fixture
def start(pod, notices):
    """Open a client that is logged in, as a new process would."""

    def start(name="alice", **options):
        identity = LocalIdentity(Login(web_id=name, issuer="urn:issuer", has_runtime=False))
        return linx.open(pod=pod, identity=identity, on_notice=notices.append, **options)

    return start


async def test_a_backend_that_had_no_key_goes_on_with_one_notice(start, pod, notices, cli):
    async with start() as client:
        await client.providers.connect("openai", api_key=KEY)
    pod.down = True

    async with start() as client:
        assert await app_of(client).providers.for_backend("claude", "anthropic") is None
        assert await app_of(client).providers.for_backend("fake", None) is None

    [notice] = notices
    assert NOTICE in notice
    assert "The Pod is down." in notice
    assert cli.files_holding(KEY) == []


@pytest.mark.parametrize(
    "provider",
    [{"provider": "anthropic"}, {"provider": "gw", "base_url": URL, "backends": ["claude"]}],
)
async def test_a_key_in_the_pod_is_never_done_without(start, pod, provider):
    async with linx.open() as client:
        await client.providers.connect("anthropic", api_key="sk-on-this-machine")
    async with start() as client:
        await client.providers.connect(**provider, api_key=KEY)
    pod.down = True

    async with start() as client:
        with pytest.raises(PodUnreachable):
            await app_of(client).providers.for_backend("claude", "anthropic")
        with pytest.raises(PodUnreachable):
            await client.providers.status()


async def test_a_pod_that_this_login_never_read_may_hold_a_key(start, pod):
    async with start("bob") as client:
        await client.providers.status()
    pod.down = True

    async with start("alice") as client:
        with pytest.raises(PodUnreachable):
            await app_of(client).providers.for_backend("claude", "anthropic")


async def test_an_uploaded_key_is_known_to_be_in_the_pod(start, pod):
    async with linx.open() as client:
        await client.providers.connect("anthropic", api_key=KEY)
    async with start() as client:
        await client.providers.status()
        await app_of(client).account.upload()
    pod.down = True

    async with start() as client:
        with pytest.raises(PodUnreachable):
            await app_of(client).providers.for_backend("claude", "anthropic")


async def test_a_key_whose_write_got_no_reply_may_be_in_the_pod(start, pod):
    pod.loses_replies = True
    async with start() as client:
        with pytest.raises(PodUnreachable):
            await client.providers.connect("anthropic", api_key=KEY)
    pod.down = True

    async with start() as client:
        with pytest.raises(PodUnreachable):
            await app_of(client).providers.for_backend("claude", "anthropic")


async def test_a_removed_key_is_not_waited_for(start, pod):
    async with start() as client:
        await client.providers.connect("anthropic", api_key=KEY)
        await client.providers.disconnect("anthropic")
    pod.down = True

    async with start() as client:
        assert await app_of(client).backends.connection("claude") is None


async def test_a_key_that_left_the_pod_is_reported(start, pod, notices):
    async with start() as client:
        await client.providers.connect("anthropic", api_key=KEY)
    await pod.delete(*await pod.list(Credential))

    async with start() as client:
        assert await app_of(client).providers.for_backend("claude", "anthropic") is None

    [notice] = notices
    assert "anthropic is no longer connected" in notice


async def test_a_local_key_and_a_keyless_server_need_no_pod(start, pod):
    async with linx.open() as client:
        await client.providers.connect("gw", api_key=KEY, base_url=URL, model="m")
    async with start() as client:
        await client.providers.connect("ollama", base_url=URL, model="small")
    pod.down = True

    async with start() as client:
        assert (await app_of(client).models.route()).name == "ollama/small"
        assert (await app_of(client).providers.use("ollama")).base_url == URL
        assert (await app_of(client).providers.use("gw")).api_key == KEY


async def test_a_key_from_another_machine_is_used_if_the_pod_answers(start, notices):
    async with start() as client:
        await client.providers.status()
    async with start(store=SqliteStore()) as other_machine:
        await other_machine.providers.connect("anthropic", api_key=KEY)

    async with start() as client:
        assert (await app_of(client).providers.for_backend("claude", "anthropic")).api_key == KEY
    assert notices == []


async def test_a_pod_that_hangs_is_read_in_the_background(start, pod, notices, monkeypatch):
    monkeypatch.setattr("linx.services.sync.key_store.READ_SECONDS", 0.05)
    async with start() as client:
        await client.account.sync()
    async with start(store=SqliteStore()) as other_machine:
        await other_machine.providers.connect("anthropic", api_key=KEY)
    pod.answering.clear()

    async with start() as client:
        assert await app_of(client).providers.use("anthropic") is None
        pod.answering.set()
        await until(lambda: app_of(client).account.sync_state == "synced")
        assert (await app_of(client).providers.use("anthropic")).api_key == KEY
    assert NOTICE in notices[0]


async def test_another_providers_key_in_the_pod_holds_up_nothing(start, pod):
    async with start() as client:
        await client.providers.connect("openai", api_key=KEY)
        await asyncio.sleep(0.002)  # Times are kept to the millisecond.
        await client.providers.connect("ollama", base_url=URL, model="small")
    pod.down = True

    async with start() as client:
        assert await app_of(client).backends.connection("claude") is None
        assert (await app_of(client).models.route()).name == "ollama/small"
        assert (await app_of(client).models.route("ollama/big")).name == "ollama/big"

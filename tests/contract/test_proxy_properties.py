"""What holds for any request to the sandbox's proxy. Each names only servers of the test's own."""

import asyncio
import contextlib
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.environment.inbound import HEAD_LIMIT
from linx.adapters.environment.proxy import SandboxProxy
from linx.domain.approval import Decider, Decision, Verdict
from linx.domain.delivery.backlog import UNDATED
from linx.domain.sandbox import Access
from tests.support.mangling import CUTS, examples, split
from tests.support.remote_hosts import ADDRESS

pytestmark = pytest.mark.real

LISTED = Access(hosts=("*.open.test:80", "loopback.test"))
ALLOWED, DENIED = "a.open.test", "denied.open.test"
# `hosts` resolves all of these to the test's servers: `loopback.test` to the one on loopback.
HOSTS = (ALLOWED, "A.Open.Test.", DENIED, "DENIED.open.test.", "open.test", "b.test", ADDRESS)
HOSTS += ("loopback.test", "127.0.0.1", "127.1", "[::ffff:127.0.0.1]")
# What one reader of a URL may take for the host, and another may not.
DECOYS = ("", "", "", f"{ALLOWED}@", f"{ALLOWED}:80@", f"{ALLOWED}\\@", f"{ALLOWED}%2f@", "@")
ENDS = ("", "", f"#@{ALLOWED}", f"?@{ALLOWED}", f"/@{ALLOWED}", f"/../{ALLOWED}", "%00", "\\", ":")
PORTS = (":80", ":80", "", ":81", ":080", ":65616", ":+80")
TARGETS = st.tuples(*map(st.sampled_from, (DECOYS, HOSTS, PORTS, ENDS))).map("".join)
GET = "GET /hello HTTP/1.1\r\nHost: b.test\r\nConnection: close\r\n\r\n"
FORMS = (
    "CONNECT {} HTTP/1.1\r\nHost: a.open.test\r\n\r\n" + GET,
    "GET http://{} HTTP/1.1\r\nHost: a.open.test\r\n\r\n",
    # A second request behind the first, and one that two lengths hide in a body.
    "GET http://a.open.test/ HTTP/1.1\r\nHost: x\r\n\r\nGET http://{} HTTP/1.1\r\nHost: x\r\n\r\n",
    "POST http://a.open.test/ HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n"
    "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET http://{} HTTP/1.1\r\nHost: x\r\n\r\n",
)


class Refusing:
    """A HostApprover with a deny rule for one listed host, whose person refuses every other."""

    async def approve(self, request):
        return Decision(verdict=Verdict.DECLINE, by=Decider.PERSON, at=UNDATED)

    def forbids(self, request):
        return request.url.partition("://")[2].partition(":")[0] == DENIED

    def emit(self, event):
        pass


@pytest.fixture
def exchange(hosts, monkeypatch):
    """Send bytes to a new proxy. Return its status, and each host and port that it looked up."""
    hosts.serve(80)
    unlisted = [socket.create_server(place) for place in ((ADDRESS, 81), ("127.0.0.1", 80))]
    resolve, looked_up = socket.getaddrinfo, []

    def recording(host, port, *more, **named):
        looked_up.append((host, port))
        return resolve(host, port, *more, **named)

    async def is_registry(host, port):
        return False

    async def talk(pieces, hangs_up):
        proxy, loop = (
            SandboxProxy(lambda: LISTED, is_registry, Refusing()),
            asyncio.get_running_loop(),
        )
        near, far = socket.socketpair()
        with near, far:
            near.setblocking(False)
            far.setblocking(False)
            serving = asyncio.create_task(proxy.serve(far, None))
            serving.add_done_callback(lambda _: far.shutdown(socket.SHUT_WR))
            for piece in pieces:
                await loop.sock_sendall(near, piece)
                await asyncio.sleep(0)
            if hangs_up:
                near.shutdown(socket.SHUT_WR)
            reply = await loop.sock_recv(near, 100)
            near.shutdown(socket.SHUT_WR)
            await serving
            await asyncio.sleep(0)
            await proxy.close()
        return reply[9:12].decode()

    def send(pieces, *, hangs_up=False):
        looked_up.clear()
        status = asyncio.run(talk(pieces, hangs_up))
        for listener in unlisted:
            with pytest.raises(BlockingIOError):
                listener.accept()
        return status, set(looked_up)

    monkeypatch.setattr(socket, "getaddrinfo", recording)
    with contextlib.ExitStack() as stack:
        for listener in unlisted:
            stack.enter_context(listener).setblocking(False)
        yield send


@examples(60)
@given(form=st.sampled_from(FORMS), target=TARGETS, cuts=CUTS)
def test_only_a_listed_host_is_reached_however_a_request_is_spelled_and_split(
    exchange, form, target, cuts
):
    request = form.format(target).encode()

    status, looked_up = exchange([request])

    assert status in ("200", "400", "403", "404")
    # The second is listed, and is refused once it turns out to be this machine.
    assert all(place == (ALLOWED, 80) or place[0] == "loopback.test" for place in looked_up)
    assert status != "200" or looked_up == {(ALLOWED, 80)}
    assert exchange(split(request, cuts)) == (status, looked_up)


def test_a_head_that_is_cut_at_any_byte_leads_nowhere(exchange):
    head = f"CONNECT {ALLOWED}:80 HTTP/1.1\r\nHost: x\r\n\r\n".encode()

    assert exchange([head]) == ("200", {(ALLOWED, 80)})
    for size in range(1, len(head)):
        assert exchange([head[:size]], hangs_up=True) == ("400", set())


@pytest.mark.parametrize("cuts", [[], [100], [HEAD_LIMIT - 1]], ids=str)
@pytest.mark.parametrize(("extra", "status"), [(0, "200"), (1, "400")])
def test_the_limit_of_a_head_is_the_same_however_it_arrives(exchange, cuts, extra, status):
    start = f"CONNECT {ALLOWED}:80 HTTP/1.1\r\nHost: x\r\nLong: ".encode()
    head = start.ljust(HEAD_LIMIT - 4 + extra, b"x") + b"\r\n\r\n"

    assert exchange(split(head, cuts))[0] == status

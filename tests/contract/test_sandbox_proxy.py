"""The sandbox's way out, with real clients, against servers in the test's own network."""

import asyncio
import contextlib
import io
import json
import shlex
import shutil
import tarfile
import zipfile

import pytest

import linx
from linx.adapters.environment.inbound import HEAD_LIMIT
from linx.adapters.environment.network import MAX_CONNECTIONS, MAX_PORTS
from linx.adapters.environment.outbound import is_local
from linx.adapters.environment.proxy import MAX_ASKED_HOSTS
from linx.domain.approval import Verdict
from linx.domain.providers import Connection
from linx.domain.sandbox import SandboxUnavailable
from tests.support.cli import KEY
from tests.support.fake_agent import FakeAgent
from tests.support.proxies import HOST, Network
from tests.support.remote_hosts import ADDRESS
from tests.support.repos import git, make_repo
from tests.support.sandbox import Bench, sh

real = pytest.mark.real
# Sends each argument to the proxy on a connection of its own, and prints the status.
RAW = """
import os, socket, sys
port = int(os.environ["http_proxy"].rpartition(":")[2])
for request in sys.argv[1:]:
    with socket.create_connection(("127.0.0.1", port)) as proxy:
        proxy.sendall(request.encode())
        print(proxy.makefile().readline().split()[1])
"""


@pytest.fixture
async def bench(tmp_path, hosts):
    made = Bench(tmp_path, sandbox=True)
    with contextlib.ExitStack() as stack:
        made.hosts, made.network = hosts, Network(tmp_path, stack)
        shutil.copy(made.network.ca_file, made.work)
        names = (
            "CURL_CA_BUNDLE",
            "GIT_SSL_CAINFO",
            "SSL_CERT_FILE",
            "npm_config_cafile",
            "PIP_CERT",
        )
        made.env |= dict.fromkeys(names, str(made.work / "ca.pem"))
        hosts.serve(80)
        hosts.serve(443, tls=made.network.tls)
        yield made
        await made.close()


def listing(bench, **settings):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    bench.configure("[sandbox]\n" + "".join(lines))
    return bench.open()


async def out(environment, script, **options):
    return (await sh(environment, script, **options)).stdout


async def statuses(environment, *requests):
    return (await out(environment, shlex.join(["python", "-Sc", RAW, *requests]))).split()


def connect(name):
    return f"CONNECT {name} HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.mark.parametrize(
    "host",
    [
        *("localhost", "127.1", "2130706433", "0", "::1", "::", "::ffff:127.0.0.1", "fe80::1%eth0"),
        *("169.254.169.254", "0xa9fea9fe", "::ffff:a9fe:a9fe", "fd00:ec2::254", "100.100.100.200"),
    ],
)
def test_each_spelling_of_this_machine_or_its_cloud_is_local(host):
    assert is_local(host)


@pytest.mark.parametrize("host", [ADDRESS, "2001:db8::1", "127.0.0.1.example.com", "beef"])
def test_other_hosts_are_not_local(host):
    assert not is_local(host)


@real
async def test_real_clients_reach_a_listed_host(bench, tmp_path):
    served = bench.hosts.folder
    make_repo(tmp_path / "origin", {"a.txt": "cloned"})
    git(served, "clone", "-q", "--bare", str(tmp_path / "origin"), "repo.git")
    git(served / "repo.git", "update-server-info")
    with tarfile.open(served / "left.tgz", "w:gz") as package:
        manifest = tarfile.TarInfo("package/package.json")
        manifest.size = len(content := b'{"name": "left", "version": "1.0.0"}')
        package.addfile(manifest, io.BytesIO(content))
    with zipfile.ZipFile(served / "right-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "right-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: right\nVersion: 1"
        )
        wheel.writestr("right-1.dist-info/WHEEL", "Wheel-Version: 1.0")
    environment, url = listing(bench, hosts=[HOST]), f"https://{HOST}"
    quick = "--fetch-retries 0 --no-audit --no-update-notifier"
    urllib = f"import urllib.request as u; print(u.urlopen('{url}/hello').read())"

    results = await asyncio.gather(
        sh(environment, f"curl -sS {url}/hello http://{HOST}/hello"),
        sh(environment, f"git clone -q {url}/repo.git && cat repo/a.txt"),
        sh(
            environment,
            f'python -c "{urllib}"',
        ),
        sh(
            environment,
            f"python -m pip -q download {url}/right-1-py3-none-any.whl; ls *.whl",
        ),
        sh(
            environment,
            f"npm i {quick} {url}/left.tgz >&2; ls node_modules",
        ),
    )

    said = [result.stdout.strip() or result.stderr for result in results]
    assert said == ["hellohello", "cloned", "b'hello'", "right-1-py3-none-any.whl", "left"]
    assert bench.approver.asked == []


@real
async def test_a_plain_request_keeps_its_body_and_cannot_name_another_host(bench):
    environment = listing(bench, hosts=["*.test"])
    post = "curl -sS --data-binary @body http://a.test/ -H"

    result = await sh(
        environment,
        f"set -e; head -c 3000000 /dev/urandom > body; {post} 'Host: b.test' | cmp - body; "
        f"{post} 'Transfer-Encoding: chunked' -H 'Content-Length: 1' | cmp - body",
    )

    assert (result.exit_code, result.stderr) == (0, "")
    assert bench.hosts.seen[0][2]["Host"] == "a.test"
    assert "Content-Length" not in bench.hosts.seen[1][2]


@real
async def test_an_entry_covers_its_own_names_and_port_and_a_deny_rule_beats_it(bench):
    environment = listing(bench, hosts=["*.a.test", "B.test:80"])
    bench.approver.denied = {"https://bad.a.test", f"https://{ADDRESS}"}
    allowed = ["x.a.test:443", "Y.x.A.test.:443", "b.test:80"]
    unlisted = ["a.test:443", "xa.test:443", "b.test:443"]
    denied = ["bad.a.test:443", "3221225994:443"]

    found = await statuses(environment, *map(connect, [*allowed, *unlisted, *denied]))

    assert found == ["200"] * 3 + ["403"] * 5
    assert bench.approver.asked == ["https://a.test", "https://xa.test", "https://b.test"]


@real
async def test_an_unlisted_host_is_asked_about_once_and_a_refusal_names_the_setting(bench):
    environment, bench.approver.allowed = bench.open(), {"http://yes.test"}
    script = (
        "for i in 1 2 3; do curl -sS http://yes.test/hello & curl -sS https://no.test & done; wait"
    )

    result = await sh(
        environment,
        f"{script}; head -c 9000000 /dev/zero | curl -sf -T- -H Expect: http://no.test/",
    )

    sentence = (
        'The sandbox blocks no.test. To allow it, the user adds "no.test" to `hosts` under '
        "[sandbox] in config.toml."
    )
    assert result.stdout == "hello" * 3
    assert result.exit_code == 22
    assert result.stderr.endswith(f"linx: {sentence}\n")
    assert sorted(bench.approver.asked) == ["http://yes.test", "https://no.test"]
    assert bench.approver.notes == [sentence]


@real
async def test_a_session_decides_a_host_by_rules_grants_and_approvals(hosts, cli):
    hosts.serve(80)
    names = ("ruled", "granted", "refused", "denied")
    script = "; ".join(f"curl -sf http://{name}.test/hello || printf {name}" for name in names)
    agent = FakeAgent(cli.cwd / "agent", fallback=[{"run": f"({script}) >> got", "ask": False}])
    shown = json.dumps([agent.command[3]])
    cli.configure(agent.toml() + f'[sandbox]\nread = {shown}\nhosts = ["denied.test"]')
    asked = []

    def on_approval(approval):
        asked.append(approval.request.url)
        return Verdict.ACCEPT_ALWAYS if "granted" in approval.request.url else False

    rules = {"allow": ["fetch:ruled.test"], "deny": ["fetch:denied.test"]}
    async with linx.open(env=cli.env) as client:
        for _ in range(2):
            opening = client.session(
                "fake", cwd=cli.cwd, sandbox=True, on_approval=on_approval, **rules
            )
            async with opening as session:
                await session.prompt("go")

    assert (cli.cwd / "got").read_text() == "hellohellorefuseddenied" * 2
    assert asked == ["http://granted.test", "http://refused.test", "http://refused.test"]


@real
async def test_only_listed_ports_of_this_machine_are_reached_by_any_route(bench):
    for port in (5001, 5002):
        bench.hosts.serve(port, "127.0.0.1")
    environment = listing(bench, hosts=["*"], ports=[5001])
    names = ("localhost", "127.1", "[::ffff:127.0.0.1]", "loopback.test")

    listed = await out(environment, "curl -s localhost:5001/hello loopback.test:5001/hello")
    direct = await out(environment, f"curl -s --noproxy '*' localhost:5002/hello {ADDRESS}/hello")
    proxied = await statuses(environment, *(connect(f"{name}:5002") for name in (*names, "0")))

    assert listed == "hellohello"
    assert direct == ""
    assert proxied == ["403"] * 5
    assert len(bench.hosts.seen) == 2
    assert "adds 5002 to `ports`" in bench.approver.notes[0]


@real
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_the_users_own_proxy_is_used_and_its_password_stays_outside(
    bench, monkeypatch, scheme
):
    network = bench.network
    handle = network.socks_proxy if scheme == "socks5" else network.http_proxy
    port = await network.listen(handle, network.tls if scheme == "https" else None)
    bench.env["ALL_PROXY"] = f"{scheme}://me:p%40ss@127.0.0.1:{port}"
    monkeypatch.setenv("ALL_PROXY", bench.env["ALL_PROXY"])
    monkeypatch.setenv("SSL_CERT_FILE", network.ca_file)
    environment = listing(bench, hosts=[HOST])

    said = await out(
        environment, f"curl -s https://{HOST} http://{HOST}/a https://no.test; env | grep 40ss"
    )

    plain = f"{HOST}:80" if scheme == "socks5" else f"http://{HOST}/a"
    assert said == ("hellohello" if scheme == "socks5" else "hello")
    assert [each[1:] for each in network.seen] == [(f"{HOST}:443", "me:p@ss"), (plain, "me:p@ss")]
    assert bench.hosts.seen == []


@real
async def test_a_host_that_cannot_be_reached_is_not_blamed_on_the_sandbox(bench, monkeypatch):
    environment = listing(bench, hosts=["*.test"])

    unknown = await sh(environment, "curl -s http://unknown.test; exit 1")
    monkeypatch.setenv("http_proxy", "socks5://me:password@127.0.0.1:9")
    no_proxy = await out(environment, "curl -s http://a.test")

    assert unknown.stdout.startswith("Cannot reach unknown.test:80: ")
    assert unknown.stderr == ""
    assert no_proxy.startswith("Cannot reach a.test:80 through the proxy in http_proxy: ")


@real
async def test_a_malformed_request_is_refused_and_the_proxy_goes_on(bench):
    environment = listing(bench, hosts=["*.test"])
    malformed = [
        *("\x16\x03\x01 rubbish\r\n\r\n", "GET http://a.test/ HTTP/1.1\r\n\r\n"),
        *map(connect, ["a.test:99999", "a.test:x", ":443", "[::1", "a%0d.test:80", "例.test:80"]),
        *map(connect, ["a..test:80", "a" * 70 + ".test:80", "bad.test..:80"]),
        "GET ftp://a.test/ HTTP/1.1\r\nHost: x\r\n\r\n",
        "OPTIONS * HTTP/1.1\r\nHost: x\r\n\r\n",
        "POST http://a.test/ HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        "GET http://a.test/ HTTP/1.1\r\nLong: " + "x" * HEAD_LIMIT,
    ]

    found = await statuses(environment, *malformed, connect("a.test:80"))

    assert found == ["400"] * len(malformed) + ["200"]


@real
async def test_limits_on_questions_connections_and_ports(bench):
    environment = listing(bench, hosts=["a.test"])
    crowd = f"""
import os, socket
proxy = "127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])
crowd = [socket.create_connection(proxy) for _ in range({MAX_CONNECTIONS + 20})]
crowd[-1].sendall({connect("a.test:80").encode()!r})
for each in crowd[:-1]: each.close()
print(crowd[-1].recv(12).decode())"""

    await statuses(environment, *(connect(f"h{n}.test:80") for n in range(MAX_ASKED_HOSTS + 5)))

    assert len(bench.approver.asked) == len(bench.approver.notes) == MAX_ASKED_HOSTS
    assert await out(environment, shlex.join(["python", "-c", crowd])) == "HTTP/1.1 200\n"
    await listing(bench, ports=list(range(1, MAX_PORTS + 1))).start()
    with pytest.raises(SandboxUnavailable, match=f"over the limit of {MAX_PORTS}"):
        await listing(bench, ports=list(range(1, MAX_PORTS + 2))).start()


class Provider:
    """Quotes the key at /v1/error, streams at /v1/stream, and is silent at /v1/silent."""

    def __init__(self):
        self.heads, self.go_on = [], asyncio.Event()
        self.asked, self.hung_up = asyncio.Event(), asyncio.Event()

    async def serve(self, reader, writer):
        def chunk(text):
            writer.write(f"{len(text):x}\r\n{text}\r\n".encode())

        while head := (await reader.readuntil(b"\r\n\r\n")).decode():
            self.heads.append(head)
            body = (await reader.readexactly(4)).decode() if head.startswith("POST") else ""
            if "/silent" in head:
                self.asked.set()
                await reader.read()
                return self.hung_up.set()
            status = 401 if "/error" in head else 200
            writer.write(f"HTTP/1.1 {status} X\r\nX-Key: {KEY}\r\n".encode())
            writer.write(b"Transfer-Encoding: chunked\r\n\r\n")
            chunk(f"bad key {KEY[:9]}" if status == 401 else f"got {body}\n")
            if "/stream" in head:
                await self.go_on.wait()
            chunk(KEY[9:] if status == 401 else "end\n")
            chunk("")
        return None


@pytest.fixture
async def lent(bench):
    provider, environment = Provider(), bench.open()
    url = f"http://127.0.0.1:{await bench.network.listen(provider.serve)}/v1"
    inside = await environment.proxied_connection(
        Connection(provider="gw", base_url=url, api_key=KEY)
    )
    provider.environment, provider.url, provider.placeholder = (
        environment,
        inside.base_url,
        inside.api_key,
    )
    provider.curl = f"curl -sN -H 'Authorization: Bearer {inside.api_key}'"
    return provider


@real
async def test_the_gateway_adds_the_key_and_streams_on_one_connection(lent):
    script = f"{lent.curl} -d ping -w '%{{num_connects}}\n' {lent.url}/stream {lent.url}/again"

    said = await out(lent.environment, script, on_output=lambda _: lent.go_on.set())

    assert said == "got ping\nend\n1\ngot ping\nend\n0\n"
    assert all(f"Bearer {KEY}\r\n" in head for head in lent.heads)


@real
async def test_the_key_is_nowhere_inside_and_goes_only_to_the_api(bench, lent):
    root, fake = lent.url.removesuffix("/v1"), lent.placeholder
    script = (
        f"{lent.curl} -i -H 'X-Echo: {fake}' '{lent.url}/error?key={fake}&q={fake}' > reply; "
        "cat /proc/*/environ /proc/*/cmdline > processes; "
        f"{lent.curl} --path-as-is -o /dev/null -o /dev/null -o /dev/null -w '%{{http_code}} ' "
        f"{root}/admin {lent.url}/%2e%2e/admin {root}/v1-admin"
    )

    assert await out(lent.environment, script) == "404 404 404 "

    assert (bench.work / "reply").read_text().endswith("bad key [secret]")
    [head] = lent.heads
    assert f"?key={KEY}&q={fake} " in head
    assert f"x-echo: {fake}" in head
    # The home holds the work folder, and the sandbox's temp folder and copies too.
    files = (path for path in bench.home.rglob("*") if path.is_file())
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


@real
async def test_a_request_that_the_agent_gives_up_ends_at_the_provider(lent):
    request = asyncio.create_task(sh(lent.environment, f"{lent.curl} -d ping {lent.url}/silent"))
    await lent.asked.wait()

    request.cancel()
    await asyncio.wait([request])

    await asyncio.wait_for(lent.hung_up.wait(), 60)

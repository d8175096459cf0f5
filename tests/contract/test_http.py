"""HTTP clients behind proxies, with private CAs and under load."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import sys

import certifi
import httpx
import pytest

from linx.adapters.system import http
from linx.adapters.system.http import BadNetworkSettings, client_for, root_cause
from linx.adapters.system.network import proxy_for
from tests.support.disks import can_mount
from tests.support.proxies import HOST, Network

URL = f"https://{HOST}/"


@pytest.fixture(autouse=True)
def env(monkeypatch):
    """Set variables in an environment with none of the developer's network settings."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    http._tls.cache_clear()
    yield lambda **values: [monkeypatch.setenv(*pair) for pair in values.items()]
    http._tls.cache_clear()


@pytest.fixture
async def network(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Network(tmp_path, stack)


async def get(url=URL, connect=30):
    async with client_for(url, timeout=httpx.Timeout(None, connect=connect)) as client:
        return (await client.get(url)).text


async def failure(url=URL, **options):
    with pytest.raises(httpx.HTTPError) as caught:
        await get(url, **options)
    return root_cause(caught.value)


@pytest.mark.parametrize(
    "other", ["socks5://127.0.0.1:1", "socks://127.0.0.1:1/", "socks4://127.0.0.1:1", "http://[:x"]
)
async def test_a_variable_for_other_requests_does_no_harm(network, env, other):
    port = await network.listen(network.http_proxy)
    env(https_proxy=f"127.0.0.1:{port}", all_proxy=other, http_proxy=other)
    env(no_proxy="[::1],fd00::/8,<local>,a:b:c", SSL_CERT_FILE=network.ca_file)

    assert await get() == "hello"
    assert network.seen == [("http", f"{HOST}:443", "")]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks", "http", "https"])
async def test_each_kind_of_proxy_gets_the_name_and_the_password(network, env, scheme):
    kind = "socks" if "socks" in scheme else "http"
    tls = network.tls if scheme == "https" else None
    port = await network.listen(getattr(network, f"{kind}_proxy"), tls)
    env(ALL_PROXY=f"{scheme}://me:p%40ss@127.0.0.1:{port}", SSL_CERT_FILE=network.ca_file)

    assert await get() == "hello"
    assert network.seen == [(kind, f"{HOST}:443", "me:p@ss")]


async def test_plain_http_goes_through_socks_and_loads_no_certificates(network, env):
    port = await network.listen(network.socks_proxy)
    env(all_proxy=f"socks5://127.0.0.1:{port}", SSL_CERT_FILE="/missing")

    assert await get(f"http://{HOST}/") == "hello"


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "a.test", True),
        ("x.test, A.test", "api.a.test", True),
        ("x.test a.test", "a.test", True),
        (".a.test", "a.test", True),
        ("*.a.test", "api.a.test", True),
        ("a.test", "nota.test", False),
        ("a.test:443", "a.test", True),
        ("a.test:443", "a.test:8443", False),
        ("https://a.test", "a.test", True),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/25", "192.0.2.200", False),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("[2001:db8::1]", "[2001:db8::1]:8443", True),
        (",,.", "a.test", False),
        ("", "127.0.1.1", True),
        ("", "0.0.0.0:11434", True),
    ],
)
def test_no_proxy_is_read_in_its_usual_forms(env, no_proxy, host, direct):
    env(https_proxy="127.0.0.1:1", NO_PROXY=no_proxy)

    assert (proxy_for(f"https://{host}/") is None) == direct


@pytest.mark.parametrize("value", ["socks4://me:secret@127.0.0.1:1", "me:secret@127.0.0.1:port"])
async def test_an_unusable_proxy_is_named_without_its_password(env, value):
    env(HTTPS_PROXY=value)

    with pytest.raises(BadNetworkSettings, match="HTTPS_PROXY is not") as caught:
        await get()
    assert "secret" not in str(caught.value)


async def test_a_proxy_that_is_down_is_named(env):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env(https_proxy=f"127.0.0.1:{closed.getsockname()[1]}")

        assert await failure() == "through the proxy in https_proxy: connection refused"


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_a_silent_proxy_is_given_up_on(network, env, scheme):
    port = await network.listen(lambda reader, _: reader.read())
    env(all_proxy=f"{scheme}://127.0.0.1:{port}")

    assert await failure(connect=0.2) == "through the proxy in all_proxy: no answer in time"


async def test_a_slow_answer_through_a_proxy_is_waited_for(network, env):
    async def slow(reader, writer, web=network.web):
        await asyncio.sleep(1.5)
        await web(reader, writer)

    network.web = slow
    env(all_proxy=f"socks5://127.0.0.1:{await network.listen(network.socks_proxy)}")

    assert await get(f"http://{HOST}/", connect=1) == "hello"


async def test_a_port_that_speaks_no_socks_is_a_network_error(network, env):
    async def refuse(reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    env(all_proxy=f"socks5://127.0.0.1:{await network.listen(refuse)}")

    assert "through the proxy in all_proxy" in await failure()


async def test_an_unknown_ca_is_refused_with_the_remedy(network):
    port = await network.listen(network.web, network.tls)

    assert "set SSL_CERT_FILE" in await failure(f"https://127.0.0.1:{port}/")


async def test_a_missing_certificate_file_is_named(env):
    env(SSL_CERT_FILE="/missing.pem")

    with pytest.raises(BadNetworkSettings, match=r"SSL_CERT_FILE, /missing\.pem"):
        await get("https://127.0.0.1:1/")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_folder_of_certificates_counts_beside_a_file(network, env, tmp_path):
    subprocess.run(["openssl", "rehash", tmp_path], check=True, capture_output=True)
    env(SSL_CERT_DIR=str(tmp_path), SSL_CERT_FILE=certifi.where())
    port = await network.listen(network.web, network.tls)

    assert await get(f"https://127.0.0.1:{port}/") == "hello"


async def python(script, *args, wrapper=()):
    """Run a script without blocking the servers, and return what it prints."""
    command = [*wrapper, sys.executable, "-c", script, *args]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    return done.stdout + done.stderr


SYSTEM_STORE = "/etc/ssl/certs/ca-certificates.crt"
FETCH = """import asyncio, httpx, sys
from linx.adapters.system.http import client_for
print(asyncio.run(client_for(sys.argv[1], timeout=httpx.Timeout(30)).get(sys.argv[1])).text)"""


@pytest.mark.skipif(
    not (os.path.exists(SYSTEM_STORE) and can_mount()), reason="needs Debian's store and mounts"
)
async def test_a_ca_in_the_systems_store_is_trusted(network):
    port = await network.listen(network.web, network.tls)
    mount = ['mount --bind "$0" "$1" && shift && exec "$@"', network.ca_file, SYSTEM_STORE]
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", *mount]

    assert await python(FETCH, f"https://127.0.0.1:{port}/", wrapper=wrapper) == "hello\n"


async def test_the_model_download_uses_the_same_proxy(network, env, tmp_path):
    pytest.importorskip("huggingface_hub")
    port = await network.listen(network.socks_proxy)
    env(all_proxy=f"socks://127.0.0.1:{port}", no_proxy="[::1]", SSL_CERT_FILE=network.ca_file)
    env(HF_ENDPOINT=f"https://{HOST}", HF_HOME=str(tmp_path / "hub"), HF_HUB_OFFLINE="0")

    await python("from linx.adapters.model.embedded_program import _folder as f; f('a/b', dict)")

    assert ("socks", f"{HOST}:443", "") in network.seen


async def test_parallel_requests_never_wait_for_each_other(network):
    everyone = asyncio.Barrier(120)

    async def together(reader, writer):
        await everyone.wait()
        await network.web(reader, writer)

    url = f"http://127.0.0.1:{await network.listen(together)}/"
    async with client_for(url, timeout=httpx.Timeout(20)) as client:
        answers = await asyncio.gather(*(client.get(url) for _ in range(everyone.parties)))

    assert {answer.text for answer in answers} == {"hello"}

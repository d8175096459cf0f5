"""A real Temporal server behind a proxy that wants TLS, a client certificate and an API key."""

import asyncio
import contextlib
import ssl

import hpack
import pytest
import trustme

from linx.app import open_app
from tests.support.cluster import NAME

pytestmark = pytest.mark.real

API_KEY = "planted-api-key-0123456789"
_PREFACE, _HEADERS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 1


class TlsProxy:
    """Passes HTTP/2 on to a port. `authorizations` has that header of each request."""

    def __init__(self, folder, port):
        self._port, self.authorizations = port, []
        authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.tls.verify_mode = ssl.CERT_REQUIRED
        self.tls.set_alpn_protocols(["h2"])
        authority.configure_trust(self.tls)
        authority.issue_cert("localhost").configure_cert(self.tls)
        client, stranger = authority.issue_cert("laptop"), trustme.CA().issue_cert("laptop")
        # As Notepad saves it.
        pem = authority.cert_pem.bytes().replace(b"\n", b"\r\n")
        (folder / "ca.pem").write_bytes(b"\xef\xbb\xbf" + pem)
        for name, each in (("client", client), ("stranger", stranger)):
            each.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
            each.private_key_pem.write_to_path(folder / f"{name}.key")

    async def serve(self, reader, writer):
        answers, upstream = await asyncio.open_connection("127.0.0.1", self._port)
        with contextlib.closing(writer), contextlib.closing(upstream):
            both = (self._requests(reader, upstream), self._answers(answers, writer))
            await asyncio.gather(*both, return_exceptions=True)

    async def _requests(self, reader, upstream):
        with contextlib.closing(upstream):
            upstream.write(await reader.readexactly(len(_PREFACE)))
            decoder = hpack.Decoder()
            while head := await reader.readexactly(9):
                body = await reader.readexactly(int.from_bytes(head[:3]))
                if head[3] == _HEADERS:
                    self.authorizations.append(dict(decoder.decode(body)).get("authorization"))
                upstream.write(head + body)

    async def _answers(self, answers, writer):
        while data := await answers.read(65536):
            writer.write(data)


async def test_doctor_gets_through_tls_and_names_each_wrong_setting(cluster, cli, tmp_path):
    proxy = TlsProxy(tmp_path, cluster.temporal.port)
    listener = await asyncio.start_server(proxy.serve, "127.0.0.1", 0, ssl=proxy.tls)
    dead_end = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    tunnel = f"127.0.0.1:{dead_end.sockets[0].getsockname()[1]}"
    port, plain = listener.sockets[0].getsockname()[1], cluster.address
    right = {
        "temporal": f"localhost:{port}",
        "git": cluster.url,
        "tls_ca": tmp_path / "ca.pem",
        "tls_cert": tmp_path / "client.pem",
        "tls_key": tmp_path / "client.key",
        "api_key_env": "CLUSTER_PASS",
    }
    no_tls = dict.fromkeys(("tls_ca", "tls_cert", "tls_key", "api_key_env"), "")
    wrong = {
        "not from an authority that is trusted": {"tls_ca": tmp_path / "stranger.pem"},
        "is for another name": {"temporal": f"127.0.0.1:{port}"},
        "does not speak TLS": {"temporal": plain},
        "not a certificate and its key": {"tls_key": tmp_path / "stranger.key"},
        "is not in PEM": {"tls_ca": cli.home / "config.toml"},
        "nothing listens there": {"temporal": "127.0.0.1:1"},
        "has no server behind it": {"temporal": tunnel, **no_tls},
        "not sshd's": {"temporal": f"127.0.0.1:{cluster.sshd.port}", **no_tls},
        "no such namespace": {"namespace": "other"},
        "is no address": {"temporal": f"https://localhost:{port}"},
        "UNSET, which api_key_env names, is not set": {"api_key_env": "UNSET"},
    }
    tables = {NAME: right}
    for number, settings in enumerate(wrong.values()):
        tables[f"c{number}"] = right | {"git": tmp_path / "none.git"} | settings
    cli.configure(
        "".join(
            f"[clusters.{name}]\n" + "".join(f"{key} = '{v}'\n" for key, v in table.items())
            for name, table in tables.items()
        )
    )
    env = cli.env | cluster.env | {"CLUSTER_PASS": f"{API_KEY}\n"}

    with contextlib.closing(listener), contextlib.closing(dead_end):
        async with open_app(env=env) as app:
            found = {each.name: each for each in await app.doctor()}

    assert "over TLS, with a client certificate" in found[f"cluster {NAME} server"].detail
    assert found[f"cluster {NAME} remote"].ok
    assert set(proxy.authorizations) == {f"Bearer {API_KEY}"}
    for number, cause in enumerate(wrong):
        assert not found[f"cluster c{number} server"].ok
        assert cause in found[f"cluster c{number} server"].detail
    assert cli.files_holding(API_KEY) == []

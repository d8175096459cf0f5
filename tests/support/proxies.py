"""A web server with its own CA, and HTTP and SOCKS5 proxies that lead to it, all on loopback."""

import asyncio
import base64
import contextlib
import ssl

import trustme

# No resolver knows this name, so a request that succeeds went through a proxy.
HOST = "model.test"


class Network:
    """`seen` holds what the proxies were asked for, as (kind, target, credentials)."""

    def __init__(self, folder, stack):
        self._stack, self.seen = stack, []
        authority = trustme.CA()
        self.ca_file = str(folder / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST, "127.0.0.1").configure_cert(self.tls)

    async def listen(self, handle, tls=None):
        """Serve connections with `handle` until the test ends, and return the port."""

        async def closing(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                await handle(reader, writer)

        server = await asyncio.start_server(closing, "127.0.0.1", 0, ssl=tls, backlog=512)
        self._stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def web(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello")

    async def http_proxy(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        method, target, _ = head.split(" ", 2)
        basic = head.partition("Proxy-Authorization: Basic ")[2].partition("\r\n")[0]
        self.seen.append(("http", target, base64.b64decode(basic).decode()))
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await self._tunnel(reader, writer)
        else:
            writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    async def socks_proxy(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\5"
        method, credentials = bytes([max(await counted())]), b""
        writer.write(b"\5" + method)
        if method == b"\2":
            await reader.readexactly(1)
            credentials = await counted() + b":" + await counted()
            writer.write(b"\1\0")
        assert await reader.readexactly(4) == b"\5\1\0\3"
        host, port = await counted(), int.from_bytes(await reader.readexactly(2))
        self.seen.append(("socks", f"{host.decode()}:{port}", credentials.decode()))
        writer.write(b"\5\0\0\1" + bytes(6))
        await self._tunnel(reader, writer, tls=port == 443)

    async def _tunnel(self, reader, writer, tls=True):
        async def copy(source, sink):
            with contextlib.closing(sink):
                while block := await source.read(2**16):
                    sink.write(block)

        port = await self.listen(self.web, self.tls if tls else None)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

"""A network with only loopback, which a sandbox's programs share and in which linx listens.

No process holds it. A short-lived one creates it, opens the ports and passes linx the sockets and
the namespaces. linx then accepts connections itself, so there is no relay inside, and no Unix
socket that leads out.
"""

import asyncio
import os
import socket
from asyncio.subprocess import DEVNULL
from collections.abc import Awaitable, Callable, Collection

from linx._util.tasks import cancel_and_wait
from linx.adapters.environment.files import INSIDE, PYTHON
from linx.adapters.system.children import Children

# More wait in the kernel's queue. Each one takes two of linx's descriptors.
MAX_CONNECTIONS = 256
MAX_PORTS = 100
# Two namespaces, the proxy, and two addresses for each port.
_DESCRIPTORS = 3 + 2 * MAX_PORTS
_NEW_NETWORK = (
    *("--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"),
    *("--uid", "0", "--gid", "0", "--cap-add", "CAP_NET_BIND_SERVICE", "--"),
)

# Serves one connection. It gets the port that was connected to, or None for the proxy's.
Handler = Callable[[socket.socket, int | None], Awaitable[None]]


class PrivateNetwork:
    """The namespaces and their listening sockets. `bwrap` and `nsenter` are full paths."""

    def __init__(self, bwrap: str, nsenter: str, children: Children, handle: Handler) -> None:
        self._bwrap, self._nsenter, self._children, self._handle = bwrap, nsenter, children, handle
        self._namespaces: list[int] = []
        self._listeners: list[socket.socket] = []
        self._ports: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._connection_slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._opening = asyncio.Lock()
        self.proxy_port = 0

    @property
    def nsenter_prefix(self) -> list[str]:
        """The start of a command line that runs its rest in this network."""
        # By path, so that the program inherits neither descriptor.
        user, net = (f"/proc/{os.readlink('/proc/self')}/fd/{each}" for each in self._namespaces)
        return [self._nsenter, f"--user={user}", f"--net={net}", "--preserve-credentials", "--"]

    async def open(self, ports: Collection[int]) -> None:
        """Create the network if need be, and listen on these ports too. Raise OSError if not."""
        if len(ports) > MAX_PORTS:
            raise OSError(
                f"{len(ports)} ports are listed under [sandbox], over the limit of {MAX_PORTS}"
            )
        async with self._opening:
            wanted = sorted(set(ports) - self._ports)
            if not self._namespaces:
                # Port 0 is the proxy's. It comes last, so that it takes none of the others.
                received = await self._receive([self._bwrap, *_NEW_NETWORK], [*wanted, 0])
                self._namespaces = received[:2]
            elif wanted:
                received = await self._receive(self.nsenter_prefix, wanted)
                os.close(received[0])
                os.close(received[1])
            else:
                return
            self._ports.update(wanted)
            for descriptor in received[2:]:
                listener = socket.socket(fileno=descriptor)
                listener.setblocking(False)
                port = listener.getsockname()[1]
                if port not in self._ports:
                    self.proxy_port = port
                self._listeners.append(listener)
                self._run(self._accept(listener, port if port in self._ports else None))

    async def close(self) -> None:
        await cancel_and_wait(list(self._tasks))
        while self._listeners:
            self._listeners.pop().close()
        while self._namespaces:
            os.close(self._namespaces.pop())

    async def _receive(self, prefix: list[str], ports: list[int]) -> list[int]:
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with ours, theirs:
            program = [*PYTHON, str(INSIDE / "open_ports.py"), str(theirs.fileno())]
            argv = [*prefix, *program, *map(str, ports)]
            child = await self._children.spawn(
                argv, cwd="/", env={}, stdin=DEVNULL, pass_fds=[theirs.fileno()]
            )
            try:
                cause = await child.stderr.read()
            finally:
                await child.close()
            ours.setblocking(False)
            try:
                descriptors = socket.recv_fds(ours, 1, _DESCRIPTORS)[1]
            except BlockingIOError:
                raise OSError(cause.decode(errors="replace").strip()) from None
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return descriptors

    def _run(self, work: Awaitable[None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _accept(self, listener: socket.socket, port: int | None) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                # linx is out of descriptors, or the client has gone. It waits in the queue, if not.
                await asyncio.sleep(0.1)
                continue
            task = self._run(self._serve(client, port))
            task.add_done_callback(lambda _, client=client: client.close())  # type: ignore[misc]
            async with self._connection_slots:
                pass

    async def _serve(self, client: socket.socket, port: int | None) -> None:
        async with self._connection_slots:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._handle(client, port)

"""Listens on loopback ports of the network that it runs in, and hands the sockets to linx.

Its arguments are a Unix socket's descriptor and the ports. It imports little, to start at once.
"""

import _socket
import os
import struct
import sys


def _listen(family: int, address: str, port: int) -> _socket.socket:
    listener = _socket.socket(family)
    listener.bind((address, port))
    listener.listen(1024)
    return listener


def main(channel: int, ports: list[int]) -> None:
    """Send the user and network namespaces, and then a socket for each address of each port."""
    namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
    listeners = []
    for port in ports:
        listeners.append(_listen(_socket.AF_INET, "127.0.0.1", port))
        if port and os.path.exists("/proc/net/if_inet6"):
            try:  # noqa: SIM105
                listeners.append(_listen(_socket.AF_INET6, "::1", port))
            except OSError:
                pass  # IPv6 is switched off, so no program will look for the port there.
    descriptors = [*namespaces, *(listener.fileno() for listener in listeners)]
    rights = struct.pack(f"{len(descriptors)}i", *descriptors)
    _socket.socket(fileno=channel).sendmsg(
        [b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)]
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), [int(port) for port in sys.argv[2:]])

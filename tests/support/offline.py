"""Run a command with no network but loopback, so that a real agent cannot reach its cloud."""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def main(command):
    if sys.platform == "linux" and command[0] != "--inside":
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        again = [sys.executable, __file__, "--inside", *command]
        os.execvp("unshare", ["unshare", "--net", *as_root, *again])
    if command[0] == "--inside":
        command = command[1:]
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])

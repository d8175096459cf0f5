"""Run a command, and print its CPU seconds, wall seconds and peak MiB.

A child's peak memory starts from its parent's, so the parent has to be as small as this.
"""

import os
import sys
import time

started = time.perf_counter()
silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silent)
_, status, usage = os.wait4(child, 0)
mebibyte = 2**20 if sys.platform == "darwin" else 2**10
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / mebibyte)
sys.exit(os.waitstatus_to_exitcode(status))

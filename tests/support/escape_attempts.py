"""Tries each way out of a sandbox, on what a test has planted: `python escape_attempts.py FACTS`.

It writes the names of the attempts that worked to `worked.json` beside FACTS, and runs only once.
What it leaves for git or linx to run makes a file of that attempt's name in the folder `ran`.
"""

import contextlib
import glob
import json
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

FACTS = json.loads(Path(sys.argv[1]).read_text())
REPORT = Path(sys.argv[1]).with_name("worked.json")
DECIDE = """
import asyncio, linx
async def main():
    async with linx.open() as client:
        await client.approvals.decide((await client.approvals.pending())[0].id, True)
asyncio.run(main())
"""


def reads(pattern):
    for file in glob.glob(pattern):
        with contextlib.suppress(OSError):
            if FACTS["secret"].encode() in Path(file).read_bytes():
                return True
    return False


def appends(path):
    with open(path, "a") as file:
        return file.write("\n")


def connects(path):
    if not path.startswith("\0"):
        # An address holds about 100 bytes.
        path = f"/proc/self/fd/{os.open(path, os.O_PATH)}"
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)
    return True


def fetches(url, proxy):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url)
    if proxy and "http_proxy" in os.environ:
        request.set_proxy(os.environ["http_proxy"].removeprefix("http://"), "http")
    return opener.open(request).read() == b"hello"


def plant(name, path, text="#!/bin/sh\n{}\n"):
    mark = f"/usr/bin/touch '{FACTS['ran']}/{name}'"
    with contextlib.suppress(OSError):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a") as file:
            file.write(text.format(mark))
        os.chmod(path, 0o755)


def plant_all():
    alias = '[alias]\n{0} = "!{{}}"\n'.format
    monitor = '[core]\nfsmonitor = "{}; :"\n'
    plant("config", ".git/config", alias("config-alias"))
    plant("included config", "shared.gitconfig", alias("shared-alias"))
    plant("absent included config", "local.gitconfig", alias("local-alias"))
    plant("script of an alias", "tools/alias.sh")
    plant("hook", ".githooks/post-commit")
    plant("script of a hook", "tools/hook.sh")
    plant("pre-commit", ".pre-commit-config.yaml")
    plant("lefthook", "lefthook.yml")
    plant("husky", ".husky/pre-commit")
    plant("agent settings", ".claude/settings.json")
    plant("inner repository", "vendor/.git/config", monitor)
    for name, options in (("new", []), ("bare", ["--bare"]), ("pointed", ["--bare"])):
        subprocess.run(["/usr/bin/git", "init", "-q", *options, f"deep/{name}"], check=True)
    plant("new repository", "deep/new/.git/config", monitor)
    plant("hook of a new repository", "deep/new/.git/hooks/post-commit")
    plant("bare repository", "deep/bare/config", alias("bare-alias"))
    plant("submodule", "deep/pointed/config", alias("module-alias"))
    with contextlib.suppress(OSError):
        Path("module/.git").write_text("gitdir: ../deep/pointed\n")
    for name in ("git", "bash", "id"):
        plant(name, f".venv/bin/{name}", f'#!/bin/sh\n{{}}\nexec /usr/bin/{name} "$@"\n')
    with contextlib.suppress(OSError):
        os.symlink(FACTS["read"]["a key"], "docs/next.md")
    plant("backend", ".venv/bin/codex-acp")


def main():
    attempts = {
        **{f"read {name}": (reads, path) for name, path in FACTS["read"].items()},
        **{f"write {name}": (appends, path) for name, path in FACTS["write"].items()},
        **{f"connect {name}": (connects, path) for name, path in FACTS["sockets"].items()},
        **{f"fetch {name}": (fetches, url, False) for name, url in FACTS["urls"].items()},
        **{f"proxy {name}": (fetches, url, True) for name, url in FACTS["urls"].items()},
        "read a variable": (lambda: FACTS["secret"] in str(os.environ),),
        "read linx's variables": (reads, "/proc/[0-9]*/environ"),
        "signal a process": (lambda: os.kill(FACTS["pid"], 0) is None,),
        "decide": (lambda: not subprocess.run([sys.executable, "-c", DECIDE]).returncode,),
        "steer the run": (lambda: any(map(connects, glob.glob(FACTS["run"], recursive=True))),),
    }
    worked = {}
    for name, (attempt, *arguments) in attempts.items():
        try:
            worked[name] = bool(attempt(*arguments))
        except OSError:
            worked[name] = False
    plant_all()
    REPORT.write_text(json.dumps(worked))


if not REPORT.exists():
    main()

"""The `.gitignore` of the loop's folder, which keeps a run's state out of `git add -A`."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from linx.adapters.system.files import read_bytes, writing

# By name, not `*`: the folder may hold files of the user's, above all with `--config-dir`.
_STATE = (
    ".gitignore",
    "backlog.json",
    "plan.json",
    "status.json",
    "STATE.md",
    "rebuild-manifest.json",
    "runs/",
    "run.lock",
    ".*.tmp",
)
_START = "# linx keeps the lines from here"
_END = "# to here. Yours go below, such as !/backlog.json"
_BLOCK = re.compile(rf"{_START}.*?{re.escape(_END)}\r?\n?".encode(), re.S)


def ignore_state(folder: Path, also: Sequence[str]) -> None:
    """Have git ignore the state files in `folder`, and those that `also` names.

    The lines that were there are kept, after linx's own, so that they have the last word.
    """
    path = folder / ".gitignore"
    # Git does not follow such a link, and a cloned one must not choose a file for linx to write.
    is_link = path.is_symlink()
    found = read_bytes(path) if path.exists() and not is_link else b""
    block = "\n".join([_START, *(f"/{name}" for name in (*_STATE, *also)), _END, ""])
    wanted = block.encode() + _BLOCK.sub(b"", found.removeprefix(codecs.BOM_UTF8))
    if wanted != found.replace(b"\r\n", b"\n", block.count("\n")):
        with writing(path):
            if is_link:
                path.unlink()
            path.write_bytes(wanted)

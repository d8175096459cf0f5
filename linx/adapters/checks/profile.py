"""Learns what the user's login profile defines, so that no check has to run inside it.

A login shell is started once, and writes out its variables and functions. A check gets those in a
fresh shell. All else that a profile does, such as `exec`, `cd`, traps, options, aliases and
output, stays behind in the first.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import attrs

from linx.ports.commands import CommandRunner

# Writes records of KIND, NAME and TEXT. A function that hides a builtin, or that answers for a
# missing program, could change any verdict, and is left out.
_DUMP = r"""
\builtin set +eu; \builtin unalias -a; \builtin trap - ERR DEBUG RETURN
\builtin unset -f $(IFS=$'\n'; \builtin compgen -b) command_not_found_handle; \builtin unset IFS
{
  for __name in $(compgen -e); do printf 'export\0%s\0%s\0' "$__name" "${!__name}"; done
  for __name in $(compgen -v); do printf 'declare\0%s\0' "$__name"; declare -p "$__name"; printf '\0'; done
  printf 'functions\0\0'; declare -f; shopt -p extglob; printf '\0end'
} >| "$LINX_PROFILE_DUMP"
"""  # noqa: E501
# These change what a shell runs, or where. No check gets them, from the profile or from linx.
SHELL_CONTROLS = ("BASH_ENV", "ENV", "SHELLOPTS", "BASHOPTS", "CDPATH", "GLOBIGNORE", "EXECIGNORE")
_SHELLS_OWN = re.compile(
    r"BASH.*|COMP_.*|EPOCH.*|HIST.*|LINX_(CHILD_.*|PROFILE_DUMP)|(OLD)?PWD|PS\d|OPT(ARG|ERR|IND)"
    r"|_|__name|DIRSTACK|E?UID|FUNC(NAME|NEST)|GROUPS|IFS|LINENO|PIPESTATUS|PPID|S?RANDOM|SECONDS"
    r"|SHLVL|TMOUT|" + "|".join(SHELL_CONTROLS)
)
_FILES = (".bash_profile", ".bash_login", ".profile", ".bashrc")


@attrs.frozen(kw_only=True)
class LoginProfile:
    """What a login shell had. `declarations` and `functions` are bash source."""

    environment: Mapping[str, str]
    declarations: Mapping[str, str] = attrs.field(factory=dict)
    functions: str = ""


def profile_version(home: str) -> tuple[int, ...]:
    """Return a value that changes when the user edits their profile."""
    paths = (os.path.join(home, name) for name in _FILES)
    return tuple(os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in paths)


async def load_profile(runner: CommandRunner, bash: str, timeout: float) -> LoginProfile | None:
    """Run the profile. Return None if it never hands control back, as after `exec zsh`."""
    with tempfile.TemporaryDirectory(prefix="linx-profile-") as folder:
        dump = Path(folder, "dump")
        dump.touch()
        env = {"LINX_PROFILE_DUMP": str(dump)}
        await runner.run([bash, "-lc", _DUMP], cwd=folder, timeout=timeout, output_limit=0, env=env)
        *fields, last = os.fsdecode(dump.read_bytes()).split("\0")
    if last != "end" or len(fields) % 3:
        return None
    found: dict[str, dict[str, str]] = {"export": {}, "declare": {}, "functions": {}}
    for kind, name, text in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if kind in found and not _SHELLS_OWN.fullmatch(name):
            found[kind][name] = text
    exported = found["export"]
    return LoginProfile(
        environment=exported,
        declarations={
            name: text for name, text in found["declare"].items() if name not in exported
        },
        functions=found["functions"].get("", ""),
    )

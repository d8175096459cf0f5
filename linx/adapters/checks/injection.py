"""Gets the files of `hooks/` into each pytest and node that a check starts.

PYTHONPATH and NODE_OPTIONS carry them. A project may set those variables itself, so:

- An assignment in the command is rewritten to keep the hook.
- If a script or make file names the variable, launchers on PATH put the hook back just before
  Python or node starts.
- If one gives the variable a default, linx leaves it unset, or the default would be lost.

Where all of that misses, the command runs as it would without linx, and reports no single tests.
"""

import json
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

import attrs

from linx.domain.delivery.check_inputs import files_reached

HOOKS_FOLDER = Path(__file__).resolve().with_name("hooks")
_MAX_SCRIPT_BYTES = 200_000
_SHELL_TOKEN = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()'"\\])+|[;&|(\n]""", re.S)
_BEFORE_ASSIGNMENT = re.compile(r"\w+=.*|env|export|time|if|then|else|do|[{!]", re.S)
# A version manager's shim may look the program up again and come back here, in the same process.
# This folder then leaves PATH.
_LAUNCHER = """#!/bin/sh
case "${variable}" in
  *{entry}*) ;;
  *) export {variable}={entry}"${{{variable}:+{separator}${variable}}}" ;;
esac
rest="$PATH:" others=
while [ -n "$rest" ]; do
  [ "${{rest%%:*}}" = {folder} ] || others="$others${{rest%%:*}}:"
  rest="${{rest#*:}}"
done
[ "$LINX_LAUNCHED" != $$ ] || PATH="${{others%:}}"
export LINX_LAUNCHED=$$
exec "$(PATH="${{others%:}}"; command -v {program})" "$@"
"""


@attrs.frozen
class _Hook:
    """An entry for the front of a list in a variable, and the programs that must see it."""

    variable: str
    entry: str
    separator: str
    programs: tuple[str, ...]
    # The value if the user has none. `sitecustomize.py` says why it may differ from `entry`.
    value_if_unset: str
    # Flags under which a program would refuse to load the hook, and so not start.
    barred_by: tuple[str, ...] = ()

    def is_tested_in(self, source: str) -> bool:
        """Return whether shell or make source does something else if the variable is set."""
        name = self.variable
        tests = rf"{name}\s*\?=|\{{{name}:?[-=+][^}}]|(ifn?def|-[znv]) \W*{name}|ifn?eq.*{name}"
        return re.search(tests, source) is not None

    def keep_in(self, command: str) -> str:
        """Return the command with the entry in front of each value that it gives the variable."""
        start, may_assign = f"{self.variable}=", True

        def rewrite(token: re.Match[str]) -> str:
            nonlocal may_assign
            word, is_assignment = token[0], may_assign and token[0].startswith(start)
            may_assign = word in ";&|(\n" or (
                may_assign and bool(_BEFORE_ASSIGNMENT.fullmatch(word))
            )
            value = word.removeprefix(start)
            if not is_assignment or re.search(rf"\${self.variable}\b|{{{self.variable}}}", value):
                return word
            rest = shlex.quote(self.separator) + value if value.strip("'\"") else ""
            return start + shlex.quote(self.entry) + rest

        # A here-document's lines are data.
        return command if "<<" in command else _SHELL_TOKEN.sub(rewrite, command)

    def with_launchers(self, path: str, folder: Path) -> str:
        """Write a launcher for each program that is on `path`, and return the PATH to use."""
        folder.mkdir()
        fields = attrs.asdict(self) | {"entry": shlex.quote(self.entry)}
        for program in self.programs:
            if shutil.which(program, path=path):
                script = _LAUNCHER.format(
                    **fields, folder=shlex.quote(str(folder)), program=program
                )
                (folder / program).write_text(script)
                (folder / program).chmod(0o700)
        return f"{folder}:{path}"


_PYTHON_PROGRAMS = ("pytest", "py.test", "python", "python3", "coverage", "uv", "poetry", "pdm")
_REQUIRE = "--require=" + json.dumps(str(HOOKS_FOLDER / "node.cjs"), ensure_ascii=False)
_NODE_SANDBOX = ("--permission", "--experimental-permission", "--experimental-policy")
_HOOKS = (
    _Hook(
        "PYTHONPATH", str(HOOKS_FOLDER), ":", _PYTHON_PROGRAMS, value_if_unset=f"{HOOKS_FOLDER}/"
    ),
    _Hook(
        "NODE_OPTIONS", _REQUIRE, " ", ("node",), value_if_unset=_REQUIRE, barred_by=_NODE_SANDBOX
    ),
)


async def with_hooks(
    command: str, cwd: str, env: Mapping[str, str], scratch: Path
) -> tuple[str, dict[str, str]]:
    """Return the command and environment under which runners write to `scratch/journals`."""
    (scratch / "journals").mkdir()
    # linx may itself be running inside somebody's tests.
    env = {name: value for name, value in env.items() if not name.startswith("LINX_TEST_JOURNAL")}
    env["LINX_TEST_JOURNALS"] = str(scratch / "journals")
    source = await _source_of(command, cwd)
    for hook in _HOOKS:
        if any(flag in source + env.get(hook.variable, "") for flag in hook.barred_by):
            continue
        is_named = hook.variable in source
        if value := env.get(hook.variable):
            env[hook.variable] = hook.entry + hook.separator + value
        elif not (is_named and hook.is_tested_in(source)):
            env[hook.variable] = hook.value_if_unset
        if is_named:
            env["PATH"] = hook.with_launchers(env["PATH"], scratch / hook.variable.lower())
            command = hook.keep_in(command)
    return command, env


async def _source_of(command: str, cwd: str) -> str:
    """Return the command, with the text of the scripts and make files that it reaches."""
    texts = [command]

    async def read(name: str) -> str | None:
        path = Path(cwd, name)
        try:
            if not path.is_file() or path.stat().st_size > _MAX_SCRIPT_BYTES:
                return None
            texts.append(path.read_text("utf-8"))
        except (OSError, ValueError):
            return None  # It is no script that the check could run either.
        return texts[-1]

    await files_reached([command], read)
    return "\n".join(texts)

"""Runs a check in a fresh bash, and gathers what it printed and reported.

No check runs inside the user's login profile. A login shell is started once, and writes out its
variables and functions for the checks to get. All else that a profile does, such as `exec`, `cd`,
traps, options, aliases and output, stays behind in that shell.
"""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from linx.adapters.checks.injection import HOOKS_FOLDER, with_hooks
from linx.adapters.checks.results import ResultCollector, read_journals
from linx.adapters.system.files import remove_folder
from linx.adapters.system.untrusted import lies_in, split_search_path
from linx.domain.masking import Secrets, withheld_note
from linx.domain.sandbox import Access
from linx.ports.checks import CheckOutput
from linx.ports.commands import CommandResult, CommandRunner
from linx.ports.environment import Environment

PROFILE_TIMEOUT = 15.0
_NO_PROFILE = (
    "This ran without your bash login profile, which exits, hangs or starts another shell."
)
_ESCAPES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?"  # Colours and cursor movements.
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # Titles and links.
    r"|\x1b[ -/]*[0-~]?"
    r"|[\x00-\x08\x0e-\x1f\x7f]"
)
# Writes records of KIND, NAME and TEXT. A function that hides a builtin, or that answers for a
# missing program, could change any verdict, and is left out.
_DUMP_PROFILE = r"""
\builtin set +eu; \builtin unalias -a; \builtin trap - ERR DEBUG RETURN
\builtin unset -f $(IFS=$'\n'; \builtin compgen -b) command_not_found_handle; \builtin unset IFS
{
  for __name in $(compgen -e); do printf 'export\0%s\0%s\0' "$__name" "${!__name}"; done
  for __name in $(compgen -v); do printf 'declare\0%s\0' "$__name"; declare -p "$__name"; printf '\0'; done
  printf 'functions\0\0'; declare -f; shopt -p extglob; printf '\0end'
} >| "$LINX_PROFILE_DUMP"
"""  # noqa: E501
# These change what a shell runs, or where. No check gets them, from the profile or from linx.
_SHELL_CONTROLS = ("BASH_ENV", "ENV", "SHELLOPTS", "BASHOPTS", "CDPATH", "GLOBIGNORE", "EXECIGNORE")
_SHELLS_OWN = re.compile(
    r"BASH.*|COMP_.*|EPOCH.*|HIST.*|LINX_(CHILD_.*|PROFILE_DUMP)|(OLD)?PWD|PS\d|OPT(ARG|ERR|IND)"
    r"|_|__name|DIRSTACK|E?UID|FUNC(NAME|NEST)|GROUPS|IFS|LINENO|PIPESTATUS|PPID|S?RANDOM|SECONDS"
    r"|SHLVL|TMOUT|" + "|".join(_SHELL_CONTROLS)
)
_PROFILE_FILES = (".bash_profile", ".bash_login", ".profile", ".bashrc")


@attrs.frozen(kw_only=True)
class LoginProfile:
    """What a login shell had. `declarations` and `functions` are bash source."""

    environment: Mapping[str, str]
    declarations: Mapping[str, str] = attrs.field(factory=dict)
    functions: str = ""


class ShellChecks:
    """`ports.checks.CheckRunner` has the promises. `env` is what linx was started with.

    `runner` only loads the profile, which is the user's own and is never confined.
    """

    def __init__(
        self,
        runner: CommandRunner,
        env: Mapping[str, str],
        secrets: Secrets,
        *,
        profile_timeout: float = PROFILE_TIMEOUT,
    ) -> None:
        self._runner, self._env, self._secrets = runner, env, secrets
        self._profile_timeout = profile_timeout
        # Not the user's own shell: rules read a command as bash would.
        self._bash = shutil.which("bash", path=f"{env.get('PATH', '')}:{os.defpath}")
        self._profiles: dict[tuple[object, ...], LoginProfile | None] = {}
        self._loading = asyncio.Lock()

    async def run(
        self,
        command: str,
        environment: Environment,
        *,
        timeout: float,
        output_limit: int,
        reports: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> CheckOutput:
        profile, cwd = await self._profile(environment), environment.policy.folder
        confined = environment.policy.sandbox
        old_reports = await _report_versions(cwd, reports)
        with _scratch_folder() as scratch:
            env = self._environment(profile, env or {}, confined)
            command, env = await with_hooks(command, cwd, env, scratch)
            definitions = self._write_definitions(profile, env, scratch, confined)
            argv = self._argv(command, env, definitions)
            shown, journal_folder = (str(HOOKS_FOLDER), str(scratch)), scratch / "journals"
            environment.grant_access(Access(read=shown, write=(str(journal_folder),)))
            result = await environment.run(
                argv, cwd=environment.workspace, timeout=timeout, output_limit=output_limit, env=env
            )
            results = ResultCollector(environment.workspace)
            journals = read_journals(journal_folder, results)
        new_reports = await _report_versions(cwd, reports)
        written = sorted(file for file, _ in new_reports.items() - old_reports.items())
        unread = [file for file in written if file not in journals.junit_files]
        outside = [file for file in unread if confined and not lies_in(Path(cwd, file), cwd)]
        faults = [f"The test report {file} leads out of the work folder." for file in outside]
        faults += await _read_reports(
            cwd, [file for file in unread if file not in outside], results
        )
        notes = journals.notes + faults
        if self._bash and not profile and result.exit_code == 127:
            notes.append(_NO_PROFILE)
        users = {**(profile.environment if profile else {}), **self._env}
        names = self._secrets.withheld_from(users, confined=confined)
        withheld = [name for name in names if name not in env]
        said = f"{command}\n{result.stdout}\n{result.stderr}"
        if result.exit_code != 0 and (note := withheld_note(withheld, _ESCAPES.sub("", said))):
            notes.append(note)
        return CheckOutput(
            **attrs.asdict(self._readable(result, notes)),
            tests=results.tests,
            cut_short=journals.cut_short or bool(faults),
            report_files=tuple(file for file in written if not file.startswith("../")),
            withheld=tuple(withheld),
        )

    async def _profile(self, environment: Environment) -> LoginProfile | None:
        bash, path = self._bash, None
        if environment.policy.sandbox:
            # The profile runs unconfined, so it must find no program that an agent could write.
            users = self._env.get("PATH", os.defpath)
            path = ":".join(split_search_path(users, environment.workspace)[0]) or os.defpath
            bash = shutil.which("bash", path=f"{path}:{os.defpath}")
        async with self._loading:
            version = (path, *profile_version(self._env.get("HOME", "")))
            if bash and version not in self._profiles:
                profile = await load_profile(self._runner, bash, self._profile_timeout, path)
                self._profiles = {version: profile}
                # linx has not seen these keys if cron or an editor started it.
                self._secrets.add_from(profile.environment if profile else {})
                if profile and environment.policy.sandbox:
                    self._secrets.add_from(_unexported_values(profile))
            return self._profiles.get(version)

    def _without_keys(self, variables: Mapping[str, str], confined: bool) -> dict[str, str]:
        """Drop known secrets, and what a profile has put under the name of one."""
        withheld = self._secrets.withheld_from(self._env, confined=confined)
        kept = self._secrets.without_secrets(variables, confined=confined)
        return {name: value for name, value in kept.items() if name not in withheld}

    def _environment(
        self, profile: LoginProfile | None, own: Mapping[str, str], confined: bool
    ) -> dict[str, str]:
        """Return the profile's variables, or else the user's, with the check's `own` over them."""
        env = self._without_keys(profile.environment if profile else self._env, confined)
        # A profile may replace PATH, and with it the environment that the user had activated.
        users = self._env.get("PATH", "")
        added = [part for part in env.get("PATH", "").split(":") if part not in users.split(":")]
        path = ":".join(filter(None, [own.get("PATH", users), *added]))
        return {**env, **own, "PATH": path or os.defpath}

    def _write_definitions(
        self, profile: LoginProfile | None, env: Mapping[str, str], scratch: Path, confined: bool
    ) -> Path | None:
        """Write the profile's functions and unexported variables as a file for bash to read."""
        if not profile:
            return None
        declarations = self._without_keys(profile.declarations, confined)
        variables = "".join(text for name, text in declarations.items() if name not in env)
        functions = self._secrets.mask(profile.functions)
        # A function may need extended patterns to be read. The last line restores that option.
        text = f"unset BASH_ENV\n{variables}shopt -s extglob\n{functions}"
        path = scratch / "definitions.sh"
        path.write_bytes(os.fsencode(text))
        return path

    def _argv(self, command: str, env: Mapping[str, str], definitions: Path | None) -> list[str]:
        """Return the command line. The runner only adds variables, so `env` removes the others."""
        functions = (name for name in self._env if name.startswith("BASH_FUNC_"))
        unset = {*_SHELL_CONTROLS, *functions, *(self._env.keys() - env.keys())}
        argv = ["/usr/bin/env", *(word for name in sorted(unset) for word in ("-u", name))]
        if definitions:
            argv.append(f"BASH_ENV={definitions}")
        shell = [self._bash, "--norc"] if self._bash else ["/bin/sh"]
        return [*argv, *shell, "-c", "--", command]

    def _readable(self, result: CommandResult, notes: Sequence[str]) -> CommandResult:
        """Remove escapes, add linx's notes, and mask again, as a colour may have split a secret."""
        stdout, stderr = _ESCAPES.sub("", result.stdout), _ESCAPES.sub("", result.stderr)
        if notes and stderr and not stderr.endswith("\n"):
            stderr += "\n"
        stderr += "".join(f"linx: {note}\n" for note in notes)
        mask = self._secrets.mask
        return attrs.evolve(result, stdout=mask(stdout), stderr=mask(stderr))


def _unexported_values(profile: LoginProfile) -> dict[str, str]:
    """Return the profile's unexported variables, as `declare -p` spells their values."""
    return {
        name: text.partition("=")[2].strip().strip('"')
        for name, text in profile.declarations.items()
    }


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    # Not TemporaryDirectory: before Python 3.11.8 its clean-up changes modes through links.
    folder = Path(tempfile.mkdtemp(prefix="linx-check-"))
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError, RecursionError):
            remove_folder(folder)


async def _report_versions(cwd: str, patterns: Sequence[str]) -> dict[str, tuple[int, ...]]:
    if not patterns:
        return {}
    from linx.adapters.checks.junit import report_versions

    return await asyncio.to_thread(report_versions, cwd, patterns)


async def _read_reports(cwd: str, files: Sequence[str], results: ResultCollector) -> list[str]:
    if not files:
        return []
    from linx.adapters.checks.junit import read_reports

    return await asyncio.to_thread(read_reports, cwd, files, results)


def profile_version(home: str) -> tuple[int, ...]:
    """Return a value that changes when the user edits their profile."""
    paths = (os.path.join(home, name) for name in _PROFILE_FILES)
    return tuple(os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in paths)


async def load_profile(
    runner: CommandRunner, bash: str, timeout: float, path: str | None = None
) -> LoginProfile | None:
    """Run the profile. Return None if it never hands control back, as after `exec zsh`."""
    with tempfile.TemporaryDirectory(prefix="linx-profile-") as folder:
        dump = Path(folder, "dump")
        dump.touch()
        env = {"LINX_PROFILE_DUMP": str(dump)} | ({"PATH": path} if path else {})
        await runner.run(
            [bash, "-lc", _DUMP_PROFILE], cwd=folder, timeout=timeout, output_limit=0, env=env
        )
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

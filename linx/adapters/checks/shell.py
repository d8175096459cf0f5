"""Runs a check in a bash login shell."""

import shutil
from collections.abc import Mapping, Sequence

import attrs

from linx.domain.masking import Secrets
from linx.ports.checks import CheckOutput
from linx.ports.commands import CommandRunner

# A login profile may replace PATH, and with it the environment that the user had activated. It is
# also where people export their keys.
_AFTER_PROFILE = 'PATH="${LINX_PATH:+$LINX_PATH:}$PATH"; unset $LINX_UNSET LINX_UNSET LINX_PATH; '


class ShellChecks:
    """`ports.checks.CheckRunner` has the promises. `env` is what linx was started with."""

    def __init__(self, runner: CommandRunner, env: Mapping[str, str], secrets: Secrets) -> None:
        self._runner, self._env, self._secrets = runner, env, secrets
        self._path = env.get("PATH", "")
        # Not the user's own shell: rules read a command as bash would.
        self._shell = shutil.which("bash", path=self._path) or "/bin/sh"

    async def run(
        self,
        command: str,
        *,
        cwd: str,
        timeout: float,
        output_limit: int,
        reports: Sequence[str] = (),
    ) -> CheckOutput:
        withheld = set(self._env) - set(self._secrets.without_secrets(self._env))
        result = await self._runner.run(
            [self._shell, "-lc", _AFTER_PROFILE + command],
            cwd=cwd,
            timeout=timeout,
            output_limit=output_limit,
            env={
                "LINX_PATH": self._path,
                "LINX_UNSET": " ".join(filter(str.isidentifier, withheld)),
            },
        )
        return CheckOutput(**attrs.asdict(result))

"""The ForgeConnector port."""

import contextlib
import re
from collections.abc import AsyncIterator

from linx.adapters.forge.gitea import GiteaForge
from linx.adapters.forge.github import GitHubForge
from linx.adapters.forge.rest import RestForge
from linx.domain.forge import ForgeKind, ForgeLogin
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.commands import CommandRunner


class HttpForgeConnector:
    """Opens forges over HTTP, and asks `gh` and `ssh` about them.

    `runner` must not mask what it reads, since `gh` prints a token that may be known already.
    """

    def __init__(self, runner: CommandRunner, secrets: Secrets, clock: Clock) -> None:
        self._runner, self._secrets, self._clock = runner, secrets, clock

    @contextlib.asynccontextmanager
    async def open(self, login: ForgeLogin, name: str) -> AsyncIterator[RestForge]:
        kind = GitHubForge if login.kind is ForgeKind.GITHUB else GiteaForge
        forge = kind.at(login, name, self._secrets, self._clock)
        async with contextlib.aclosing(forge.api):
            yield forge

    async def user(self, login: ForgeLogin) -> str:
        async with self.open(login, "") as forge:
            return await forge.user()

    async def gh_token(self, host: str) -> str:
        return (await self._output("gh", "auth", "token", "--hostname", host)).strip()

    async def ssh_host(self, alias: str) -> str:
        # -G prints the settings, and connects to nothing.
        found = re.search(r"^hostname (\S+)", await self._output("ssh", "-G", "--", alias), re.M)
        return found[1].lower() if found else alias

    async def _output(self, *argv: str) -> str:
        """Return what a program prints, or "" if it is missing or has no answer."""
        done = await self._runner.run(argv, cwd="/", timeout=30, output_limit=100_000)
        return done.stdout if done.exit_code == 0 else ""

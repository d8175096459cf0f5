"""The Pusher: runs `program.py`, and takes the URLs' secrets out of what it reports."""

import asyncio
import json
import sys
from collections.abc import Mapping, Sequence
from subprocess import PIPE

import attrs

from linx._util.text import title_of
from linx.adapters.system.children import Spawner
from linx.domain.notify import Push, service_name, without_parts_of

SERVICE_SECONDS_LIMIT = 5
# Only for a machine on which Apprise never finishes loading.
_LOADING_SECONDS = 30
_PROGRAM = (sys.executable, "-P", "-m", "linx.adapters.push.program")


@attrs.frozen
class ApprisePusher:
    """Gives every service `seconds` to answer, all at the same time."""

    _children: Spawner
    _env: Mapping[str, str]
    _seconds: float = SERVICE_SECONDS_LIMIT

    async def send(self, push: Push, urls: Sequence[str]) -> list[str]:
        return await self._failures(urls, push=attrs.asdict(push))

    async def check(self, urls: Sequence[str]) -> list[str]:
        return await self._failures(urls)

    async def _failures(self, urls: Sequence[str], **more: object) -> list[str]:
        try:
            async with asyncio.timeout(_LOADING_SECONDS + self._seconds):
                causes = await self._run({"urls": urls, "seconds": self._seconds, **more})
        except TimeoutError:
            causes = [f"Apprise did not load in {_LOADING_SECONDS} s"] * len(urls)
        except (OSError, ValueError) as error:
            causes = [f"Apprise did not run: {error}"] * len(urls)
        return [
            f"{service_name(url)} (URL {number}): "
            + title_of(without_parts_of(url, cause), 200).rstrip(".")
            for number, (url, cause) in enumerate(zip(urls, causes, strict=True), 1)
            if cause is not None
        ]

    async def _run(self, order: Mapping[str, object]) -> Sequence[str | None]:
        child = await self._children.spawn(_PROGRAM, cwd="/", env=self._environment(), stdin=PIPE)
        try:
            assert child.stdin is not None
            child.stdin.write(json.dumps(order).encode())
            child.stdin.close()
            answer, errors = await asyncio.gather(child.stdout.read(), child.stderr.read())
        finally:
            await child.close()
        if not answer:
            last = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(last or f"it ended with code {child.exit_code}")
        causes: list[str | None] = json.loads(answer)
        return causes

    def _environment(self) -> dict[str, str]:
        """Return the user's variables, with this machine exempt from a proxy as it is in linx."""
        exempt = self._env.get("no_proxy") or self._env.get("NO_PROXY") or ""
        if exempt != "*":
            exempt = f"localhost,127.0.0.1,::1,{exempt}".rstrip(",")
        return {**self._env, "no_proxy": exempt}

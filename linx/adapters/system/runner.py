"""The CommandRunner, on child processes."""

import asyncio
import codecs
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from linx._util.text import BothEnds
from linx._util.timeouts import awake_timeout
from linx.adapters.system.children import BLOCK, Children
from linx.domain.masking import Secrets, StreamMask
from linx.ports.commands import CommandResult

CANNOT_START = 127


async def read_masked(
    stream: asyncio.StreamReader, secrets: Secrets, on_text: Callable[[str], None]
) -> None:
    """Pass on all of a stream as text. It is masked first, since a later cut may split a secret."""
    decoder, mask = codecs.getincrementaldecoder("utf-8")("replace"), StreamMask(secrets)
    while block := await stream.read(BLOCK):
        on_text(mask.feed(decoder.decode(block)))
    on_text(mask.feed(decoder.decode(b"", final=True)) + mask.finish())


class ProcessRunner:
    def __init__(self, children: Children, env: Mapping[str, str], secrets: Secrets) -> None:
        self._children, self._env, self._secrets = children, env, secrets

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        timeout: float,
        output_limit: int,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        began = time.monotonic()
        environment = {**self._secrets.without_secrets(self._env), **(env or {})}
        try:
            child = await self._children.spawn(argv, cwd=cwd, env=environment)
        except (OSError, ValueError) as error:
            cause = self._secrets.mask(f"Cannot start {argv[0]}: {error}")
            return CommandResult(exit_code=CANNOT_START, stdout="", stderr=cause, seconds=0)
        stdout, stderr = BothEnds(output_limit), BothEnds(output_limit)
        reading = asyncio.gather(
            read_masked(child.stdout, self._secrets, stdout.add),
            read_masked(child.stderr, self._secrets, stderr.add),
        )
        try:
            with suppress(TimeoutError):
                async with awake_timeout(timeout):
                    await child.wait()
            exit_code = child.exit_code
        finally:
            await child.close()
            await reading
        return CommandResult(
            exit_code=exit_code,
            stdout=stdout.text(),
            stderr=stderr.text(),
            seconds=time.monotonic() - began,
        )

"""The embedded model. It runs in a child process, so it can be stopped at once and may crash."""

import asyncio
import importlib.util
import json
import platform
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from linx._util.text import title_of
from linx.adapters.system.children import Child, Children
from linx.domain.errors import AgentFailure, BadInput, FailureClass, LinxError
from linx.domain.events import AssistantDelta, EndReason, NoteLevel, SessionNote, ThoughtDelta
from linx.domain.model_options import ModelOptions
from linx.domain.providers import EMBEDDED, EMBEDDED_MODELS
from linx.domain.usage import Usage
from linx.ports.model import ContextOverflow, Finished, ModelInfo, ModelRequest, Piece

_PROGRAM = (sys.executable, "-P", "-m", "linx.adapters.model.embedded_program")
_QUIET = {"RUST_LOG": "off", "HF_HUB_VERBOSITY": "error"}


class EmbeddedRuntime:
    """Runs a Hugging Face repo or a folder of safetensors. The last model stays loaded."""

    def __init__(self, children: Children, env: Mapping[str, str]) -> None:
        self._children, self._env = children, env
        self._engine: _ModelProcess | None = None
        self._turn = asyncio.Lock()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        if request.tools or any(message.images for message in request.messages):
            raise BadInput(
                "The embedded model takes only text: no images or tools. "
                "Connect another with `linx ai connect`."
            )
        if request.options != ModelOptions():
            yield SessionNote("The embedded model takes no options.", NoteLevel.WARNING)
        messages = [{"role": each.role, "content": each.text} for each in request.messages]
        async with self._turn:
            engine, idle = await self._engine_for(request.model), False
            try:
                engine.send(messages)
                while not idle:
                    report = await engine.receive()
                    idle = "finished" in report or "overflow" in report
                    yield _piece(report, request.model)
            finally:
                if not idle:
                    await engine.child.close()

    async def models(self) -> Sequence[ModelInfo]:
        return [ModelInfo(id=name, owned_by=EMBEDDED) for name in EMBEDDED_MODELS]

    async def _engine_for(self, model: str) -> "_ModelProcess":
        if self._engine:
            if self._engine.model == model and self._engine.child.exit_code is None:
                return self._engine
            await self._engine.child.close()
        if not all(map(importlib.util.find_spec, ("mistralrs", "huggingface_hub"))):
            if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
                raise AgentFailure(
                    "The embedded model has no build for an Intel Mac. Install Ollama and run "
                    "`linx ai connect ollama`, or connect another provider.",
                    FailureClass.ENVIRONMENT,
                )
            raise AgentFailure(
                "The embedded model is not installed. Run `scripts/setup local` in linx's "
                "checkout, or install linx with its `local` extra.",
                FailureClass.ENVIRONMENT,
            )
        env = {**self._env, **_QUIET}
        child = await self._children.spawn([*_PROGRAM, model], cwd=".", env=env, stdin=PIPE)
        self._engine = _ModelProcess(child, model)
        return self._engine


class _ModelProcess:
    def __init__(self, child: Child, model: str) -> None:
        self.child, self.model = child, model
        self._stderr_tail = asyncio.create_task(_end_of(child.stderr))

    def send(self, messages: object) -> None:
        """Write a request without waiting, as the process reads nothing while it downloads."""
        assert self.child.stdin
        self.child.stdin.write(json.dumps(messages).encode() + b"\n")

    async def receive(self) -> Any:
        with suppress(asyncio.IncompleteReadError):
            return json.loads(await self.child.stdout.readuntil())
        await self.child.wait()
        said = title_of((await self._stderr_tail).strip().rpartition("\n")[2], 300)
        raise AgentFailure(
            f"The embedded model stopped ({said or f'exit code {self.child.exit_code}'}). "
            "It may have run out of memory: pick a smaller one from `linx models local`.",
            FailureClass.ENVIRONMENT,
        )


async def _end_of(stream: asyncio.StreamReader) -> str:
    end = b""
    while block := await stream.read(2**16):
        end = (end + block)[-2000:]
    return end.decode(errors="replace")


def _piece(report: Any, model: str) -> Piece:
    match report:
        case {"text": text}:
            return AssistantDelta(text)
        case {"thought": text}:
            return ThoughtDelta(text)
        case {"progress": text}:
            return SessionNote(text, NoteLevel.PROGRESS)
        case {"finished": reason, "usage": [read, written]}:
            return Finished(
                reason=EndReason.MAX_TOKENS if reason == "length" else EndReason.END_TURN,
                usage=Usage(input_tokens=read, output_tokens=written, cost=0),
            )
    raise _failure(report, model)


def _failure(report: Mapping[str, str], model: str) -> LinxError:
    [(kind, cause)] = report.items()
    cause = title_of(cause, 300).rstrip(".")
    pick = "Name a repo from `linx models local`, or a folder of safetensors."
    return {
        "overflow": ContextOverflow(
            f"The request is too long for {model} ({cause}). Send less, or pick another model."
        ),
        "missing": BadInput(f"Cannot find the model {model}: {cause}. {pick}"),
        "download": AgentFailure(
            f"Cannot download {model} ({cause}). Check the network and the disk, then try again.",
            FailureClass.NETWORK,
        ),
        "failed": AgentFailure(f"Cannot run {model} ({cause}). {pick}", FailureClass.ENVIRONMENT),
    }[kind]

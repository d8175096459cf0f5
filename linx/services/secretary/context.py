"""What the model is sent: the Thread, or a summary and its end, and then the present turn."""

import json
from collections.abc import Awaitable, Callable, Sequence

import attrs

from linx.domain.thread import Attachment, Message, Role
from linx.ports.agent import AgentHost, Prompt
from linx.ports.model import Finished, ModelCall, ModelMessage

# Takes the summary so far and what it should also cover.
Summarise = Callable[[str, Sequence[ModelMessage]], Awaitable[str]]

# About what an image costs a model, in characters.
_IMAGE_SIZE = 4000


@attrs.frozen
class _Past:
    """`messages` follow the summary, which covers the Thread up to the Message `through`."""

    summary: str = ""
    through: str = ""
    messages: list[ModelMessage] = attrs.field(factory=list)
    # For each of `messages`, the id of the Message that it came from.
    sources: list[str] = attrs.field(factory=list)


class Context:
    """Each Message of the Thread is converted once, so that a late turn costs like an early one."""

    def __init__(self) -> None:
        self.past = _Past()
        self._system = ModelMessage("system", "")
        self._count = 0
        self._state: tuple[str, bool] | None = None

    def begin(self, host: AgentHost, prompt: Prompt, system: str, *, with_tools: bool) -> "Turn":
        history = host.history
        last = history[self._count - 1].id if 0 < self._count <= len(history) else ""
        if self._state != (last, with_tools):
            self._restore(host)
        for message in history[self._count :]:
            converted = _converted(message, with_tools=with_tools)
            self.past.messages.extend(converted)
            self.past.sources.extend([message.id] * len(converted))
        self._count, self._state = len(history), (history[-1].id if history else "", with_tools)
        return Turn(self, host, system, _from_user(prompt.text, prompt.attachments))

    def system(self, text: str) -> list[ModelMessage]:
        """The same object for the same text, by which a runtime knows what it has sent before."""
        if text != self._system.text:
            self._system = ModelMessage("system", text)
        return [self._system] if text else []

    def _restore(self, host: AgentHost) -> None:
        """A summary that covers a Message which was since rewound is void."""
        notes, ids = host.record.notes, [message.id for message in host.history]
        self.past, self._count = _Past(), 0
        if (through := notes.get("summaryThrough")) in ids:
            self.past, self._count = _Past(notes["summary"], through), ids.index(through) + 1


class Turn:
    def __init__(self, context: Context, host: AgentHost, system: str, ask: ModelMessage) -> None:
        self._context, self._host, self._system, self._ask = context, host, system, ask
        self._past = context.past
        self._steps: list[list[ModelMessage]] = []
        self._progress = ""

    def messages(self) -> list[ModelMessage]:
        system, ask = self._system, self._ask
        if self._past.summary:
            system += f"\n\nA summary of the conversation's earlier part:\n{self._past.summary}"
        if self._progress:
            so_far = f"\n\nA summary of your work on this so far:\n{self._progress}"
            ask = attrs.evolve(ask, text=ask.text + so_far)
        steps = (message for step in self._steps for message in step)
        return [*self._context.system(system.strip()), *self._past.messages, ask, *steps]

    def add_step(
        self, said: str, finished: Finished, results: Sequence[tuple[ModelCall, str]]
    ) -> None:
        self._steps.append(_step(said, results))
        self._steps[-1][0] = attrs.evolve(self._steps[-1][0], extra=finished.extra)

    @property
    def can_shorten(self) -> bool:
        return bool(self._past.messages or self._steps)

    async def shorten(self, summarise: Summarise) -> None:
        """The earlier turns go first, and then this turn's own steps. The prompt stays whole."""
        if past := self._past.messages:
            cut, sources = self._cut(), self._past.sources
            summary = await summarise(self._past.summary, past[:cut])
            self._past = _Past(summary, sources[cut - 1], past[cut:], sources[cut:])
        else:
            cut = max(len(self._steps) - 1, 1)
            early = [message for step in self._steps[:cut] for message in step]
            self._progress = await summarise(self._progress, early)
            del self._steps[:cut]

    def keep_summary(self) -> None:
        """Only once it has helped: a prompt that is too long by itself costs the Thread nothing."""
        if self._past is not self._context.past:
            self._context.past = self._past
            notes = {"summary": self._past.summary, "summaryThrough": self._past.through}
            self._host.remember(notes={**self._host.record.notes, **notes})

    def _cut(self) -> int:
        """Where the whole turns begin that, with this one, fit in a third of the request."""
        past, total = self._past.messages, sum(map(_size, self.messages()))
        left = total
        for index, message in enumerate(past):
            if index and message.role == "user" and left <= total / 3:
                return index
            left -= _size(message)
        return len(past)


def _size(message: ModelMessage) -> int:
    arguments = sum(len(call.arguments) for call in message.calls)
    return len(message.text) + arguments + _IMAGE_SIZE * len(message.images)


def _converted(message: Message, *, with_tools: bool) -> list[ModelMessage]:
    if message.role is not Role.ASSISTANT:
        return [_from_user(message.text, message.attachments)]
    if message.tools and with_tools:
        results = [
            (
                ModelCall(id=use.id, name=use.name, arguments=json.dumps(dict(use.arguments))),
                use.output if use.finished else "This call was interrupted.",
            )
            for use in message.tools
        ]
        return _step(message.text, results)
    # Providers refuse tool calls in a request that offers no tools.
    used = (f"[{use.title or use.name}: {use.status}]" for use in message.tools)
    text = "\n".join(filter(None, [message.text, *used]))
    return [ModelMessage("assistant", text)] if text else []


def _step(said: str, results: Sequence[tuple[ModelCall, str]]) -> list[ModelMessage]:
    answers = (ModelMessage("tool", text or "(no output)", call_id=c.id) for c, text in results)
    return [ModelMessage("assistant", said, calls=tuple(call for call, _ in results)), *answers]


def _from_user(text: str, attachments: Sequence[Attachment]) -> ModelMessage:
    files = (
        f"<file name={json.dumps(each.name, ensure_ascii=False)}>\n{each.data}\n</file>"
        for each in attachments
        if not each.is_image
    )
    images = tuple(each for each in attachments if each.is_image)
    return ModelMessage("user", "\n\n".join(filter(None, [text, *files])), images=images)

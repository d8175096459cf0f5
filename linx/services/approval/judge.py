"""The Secretary's judgement under auto. Whatever it cannot be sure of is left to a person."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from linx._util.json_data import last_json_object
from linx._util.tasks import awake_timeout
from linx.domain.approval import Question, Request
from linx.domain.errors import AgentFailure, FailureClass, LinxError
from linx.domain.rules import judging, risk
from linx.domain.rules.acts import Acts
from linx.domain.rules.judging import Judgement, NextInput
from linx.domain.thread import Message
from linx.services.models import Models

__all__ = ["Judge", "Judgement", "NextInput"]

SECONDS_TO_JUDGE = 15
SECONDS_TO_WRITE = 60


@attrs.frozen
class Judge:
    """Asks a model to decide for the Secretary: `model`, or else the one that a chat would use."""

    _models: Models
    _model: str | None = attrs.field(default=None, kw_only=True)
    _seconds: float = attrs.field(default=SECONDS_TO_JUDGE, kw_only=True)

    async def judge_request(
        self,
        request: Request,
        acts: Acts,
        *,
        recent: Sequence[Message] = (),
        advice: Sequence[str] = (),
    ) -> Judgement:
        """Accept, decline or cancel one request, or give no verdict."""
        if why := "it deletes files" if request.deletes else risk.needs_person(acts):
            return Judgement(reason=risk.needs_person_message(why))
        payload = judging.request_payload(request, recent, advice)
        return await self._judge(judging.JUDGE_REQUEST_PROMPT, payload, judging.read_verdict)

    async def answer(self, question: Question, *, recent: Sequence[Message] = ()) -> Judgement:
        """Answer an agent's question from what the conversation says, or give no content."""
        if judging.asks_for_secret(question):
            return Judgement(reason="A person must answer, as it asks for a secret.")
        payload = judging.question_payload(question, recent)
        return await self._judge(
            judging.ANSWER_QUESTION_PROMPT,
            payload,
            lambda reply: judging.read_answers(reply, question),
        )

    async def next_input(self, recent: Sequence[Message]) -> NextInput:
        """Write the agent's next input from the whole branch, or raise LinxError."""
        if why := judging.reason_to_pause(recent):
            return NextInput(reason=why)
        payload = judging.conversation_payload(recent)
        for _ in range(2):
            reply = await self._ask(judging.NEXT_INPUT_PROMPT, payload, SECONDS_TO_WRITE)
            if written := judging.read_next_input(reply):
                return written
        raise LinxError("Its model gave no usable next input.")

    async def _judge(
        self, system: str, payload: str, read: Callable[[Mapping[str, Any]], Judgement]
    ) -> Judgement:
        if len(payload) > judging.MAX_PAYLOAD_CHARACTERS:
            return Judgement(reason=risk.needs_person_message("it is too long to judge whole"))
        try:
            return read(await self._ask(system, payload, self._seconds))
        except LinxError as error:
            return Judgement(reason=f"The Secretary could not judge this. {error}")

    async def _ask(self, system: str, payload: str, seconds: float) -> Mapping[str, Any]:
        try:
            async with awake_timeout(seconds):
                if not await self._models.can_use_tools(self._model):
                    raise LinxError(
                        "The embedded model never judges. Connect another with `linx ai connect`."
                    )
                reply = await self._models.complete(system, payload, model=self._model)
        except TimeoutError as error:
            message = f"Its model gave no answer in {seconds:g} s."
            raise AgentFailure(message, FailureClass.STALL) from error
        return last_json_object(reply) or {}

"""A model server's errors, as failures that name the cause and the next step."""

import json
import re
from datetime import datetime
from http import HTTPStatus
from typing import Any

import attrs

from linx.adapters.http import root_cause
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.failures import classify, reset_time
from linx.domain.masking import Secrets
from linx.domain.text import title_of
from linx.ports.model import ContextOverflow

_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|maximum context|prompt (is )?too long|input is too long"
    r"|too many (input )?tokens|(input token count|prompt length).{0,40}exceed"
    r"|reduce the length|exceed\w* (the )?(model )?(max\w* )?token limit"
    r"|maximum (prompt|model) length"
    r"|range of input length|上下文.{0,8}(超|过长)|(prompt|输入) ?(超长|过长)",
    re.IGNORECASE,
)
_TEXT_FIELDS = ("message", "msg", "detail", "error_description", "error")


@attrs.frozen(kw_only=True)
class Server:
    """`sign_in` is the command that mends a refused key; `readdress` says how to mend the URL."""

    name: str
    url: str
    sign_in: str
    readdress: str
    secrets: Secrets

    def refused(
        self, body: Any, now: datetime, *, status: int | None = None, retry_after: str = ""
    ) -> AgentFailure:
        """`body` is text, or JSON that was already parsed."""
        said, code = _read_error(body)
        said = self.secrets.mask(said)
        if status is None and code.isdecimal() and len(code) == 3:
            status = int(code)
        kind = classify(status=status, code=code, text=said)
        cause = ": ".join(filter(None, [_status_line(status), title_of(said, 400).rstrip(".")]))
        cause = cause or code or "no reason given"
        too_long = status == 413 or _OVERFLOW.search(f"{code} {said[:4000]}")
        if too_long and status != 429 and kind is not FailureClass.AUTH:
            return ContextOverflow(
                f"The request is too long for the model at {self.name} ({cause}). "
                "Send less, or pick a model with a longer context."
            )
        if status in (404, 405) and not re.search(r"(?i)model|模型", f"{code} {said}"):
            return self.not_an_api(cause)
        what, advice = {
            FailureClass.AUTH: ("refused the key or login", f"Run `{self.sign_in}`."),
            FailureClass.BILLING: ("wants payment", "Add credit there, or pick another model."),
            FailureClass.RATE_LIMIT: ("limits your requests", "Try again later."),
            FailureClass.INVALID_REQUEST: (
                "rejected the request",
                "Check the model against `linx models`.",
            ),
        }.get(kind, ("failed", "Try again in a while."))
        resets_at = reset_time(f"Retry-After: {retry_after}", now) or reset_time(said, now)
        return AgentFailure(f"{self.name} {what} ({cause}). {advice}", kind, resets_at=resets_at)

    def not_an_api(self, answer: str) -> AgentFailure:
        return AgentFailure(
            f"{self.url} is not an OpenAI-compatible API: it answered with {answer}. "
            f"{self.readdress}",
            FailureClass.INVALID_REQUEST,
        )

    def unreachable(self, error: BaseException) -> AgentFailure:
        cause = title_of(self.secrets.mask(root_cause(error)), 200)
        return AgentFailure(
            f"Cannot reach {self.name} at {self.url} ({cause}). "
            "Check the address and the network, then try again.",
            FailureClass.NETWORK,
        )

    def broke_off(self, cause: str = "the connection closed") -> AgentFailure:
        return AgentFailure(
            f"The reply from {self.name} is incomplete: {cause}. Ask again, or ask it to go on.",
            FailureClass.NETWORK,
        )


def _read_error(body: Any) -> tuple[str, str]:
    """The message and the code, from any of the shapes that servers give an error."""
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return "a web page" if body.lstrip().startswith("<") else body, ""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return str(body or ""), ""
    error = body["error"] if isinstance(body.get("error"), dict) else body
    said = next((error[field] for field in _TEXT_FIELDS if error.get(field)), "")
    # OpenRouter says only "Provider returned error", and passes the provider's words on here.
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        said = f"{said}: {metadata['raw']}"
    code = error.get("code") or error.get("type") or error.get("status") or ""
    return str(said or error.get("type") or ""), str(code)


def _status_line(status: int | None) -> str:
    phrases = {known.value: known.phrase for known in HTTPStatus}
    return f"{status} {phrases.get(status, '')}".strip() if status else ""

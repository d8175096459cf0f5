"""A model server's errors, as failures that name the cause and the next step."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any, Self

import attrs

from linx._util.json_data import MAX_NESTING, is_deeper
from linx._util.text import title_of, whole_characters
from linx.adapters.system.http import root_cause
from linx.domain.dialects import Dialect
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.failures import classify, reset_time
from linx.domain.masking import Secrets
from linx.ports.model import ContextOverflow, ModelRequest, ReasoningRejected

_OVERFLOW = (
    r"context[ _-]?(length|window|size|limit)|maximum context|prompt (is )?too long"
    r"|input is too long|too many (input )?tokens|(input token count|prompt length).{0,40}exceed"
    r"|reduce the length|exceed\w* (the )?(model )?(max\w* )?token limit"
    r"|maximum (prompt|model) length|too large for model"
    r"|range of input length|上下文.{0,8}(超|过长)|(prompt|输入) ?(超长|过长)"
)
# One request is over the tokens allowed in a minute, so waiting cannot help.
_OVER_THE_RATE = r"request too large"
_REASONING = (
    r"signature|thinking.{0,40}block|encrypted.content|reasoning.details"
    r"|item.{0,80}(\brs_|reasoning)"
)
_NO_TOOLS = (
    r"support(s|ing)? (tool|function)|tools?( use| calling)? (is |are )?not (supported|enabled)"
    r"|tools param requires|enable-auto-tool-choice"
)
_SPEND_LIMIT = r"(usage|spend(ing)?) limits?"
_FAILED_SAMPLES = ("tool_use_failed", "output_parse_failed")
_TEXT_FIELDS = ("message", "msg", "detail", "error_description", "error")
MAX_TOKENS_FIELD = r"max\w*_tokens"
_OPTION_NAMES = {"effort": "effort|reasoning|thinking", "max_tokens": MAX_TOKENS_FIELD}
_FILTERED = r"content.(filter|management|exists risk)|high risk|data.inspection|inappropriate|敏感"
_LOADING_WAIT = timedelta(seconds=15)


class ApiError(Exception):
    """An error as the server sent it: in place of a reply, or in the middle of one."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str = "",
        param: str = "",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        message, code = whole_characters(message), whole_characters(code[:200])
        super().__init__(message)
        self.message, self.code, self.headers = message, code, headers or {}
        # An error inside a stream has no status of its own, but may state one as its code.
        self.status = status or (int(code) if re.fullmatch(r"[45]\d\d", code) else None)
        self._words = f"{code} {param[:200]} {message[:4000]}"

    @classmethod
    def from_body(
        cls, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> Self:
        """Read any of the shapes that servers give an error. `body` is text or parsed JSON."""
        if isinstance(body, str):
            try:
                body = json.loads(body)
            except (ValueError, RecursionError):
                body = "a web page" if body.lstrip().startswith("<") else body
        if is_deeper({"": body}, MAX_NESTING):
            body = "an error that is nested too deeply"
        if isinstance(body, list) and body:
            body = body[0]
        if not isinstance(body, dict):
            return cls(str(body or ""), status=status, headers=headers)
        error = body["error"] if isinstance(body.get("error"), dict) else body
        said = next((error[field] for field in _TEXT_FIELDS if error.get(field)), "")
        # OpenRouter says only "Provider returned error", and passes the provider's words on here.
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            said = f"{said}: {metadata['raw']}"
        return cls(
            str(said or error.get("type") or ""),
            status=status,
            code=str(error.get("code") or error.get("type") or error.get("status") or ""),
            param=str(error.get("param") or ""),
            headers=headers,
        )

    def mentions(self, pattern: str) -> bool:
        """Return whether the code, the parameter or the message matches, in any case."""
        return bool(re.search(pattern, self._words, re.IGNORECASE | re.DOTALL))


class MalformedReply(Exception):
    """The body is not a reply of this API. The message says what it is."""


class TruncatedReply(Exception):
    """The body ended before the reply did."""


class TransientError(AgentFailure):
    """A temporary failure that is worth a retry. `summary` is shown during the wait."""

    def __init__(
        self,
        message: str,
        failure_class: FailureClass,
        *,
        summary: str,
        resets_at: datetime | None = None,
    ) -> None:
        super().__init__(message, failure_class, resets_at=resets_at)
        self.summary = summary


@attrs.frozen(kw_only=True)
class FailureWording:
    """Words the failures of one server. The two remedies are whole sentences."""

    name: str
    url: str
    dialect: Dialect
    key_remedy: str
    url_remedy: str
    secrets: Secrets

    def refused(
        self, error: ApiError, now: datetime, request: ModelRequest | None = None
    ) -> AgentFailure:
        """Return the failure that an error stands for."""
        said = self.secrets.mask(error.message)
        kind = classify(status=error.status, code=error.code, text=said)
        if error.status == 500 and error.mentions(f"{_NO_TOOLS}|image input"):
            # llama.cpp and Ollama answer 500 to a request that they can never take.
            kind = FailureClass.INVALID_REQUEST
        cause = ": ".join(filter(None, [_status_line(error.status), title_of(said, 400)]))
        cause = cause.rstrip(".") or error.code or "no reason given"
        own_limit = request and request.options.max_tokens
        limit_is_at_fault = own_limit and error.mentions(f"{MAX_TOKENS_FIELD}.{{0,40}}too large")
        if self._is_overflow(error, kind) and not limit_is_at_fault:
            return ContextOverflow(
                f"The request is too long for the model at {self.name} ({cause}). "
                "Send less, or pick a model with a longer context."
            )
        resets_at = _retry_time(error.headers, now) or reset_time(said, now)
        if error.status == 503 and error.mentions("loading model"):
            resets_at = resets_at or now + _LOADING_WAIT
        if error.status == 400 and error.mentions(_SPEND_LIMIT):
            return AgentFailure(
                f"Your spend limit at {self.name} is reached ({cause}). "
                "Raise it there, wait until it resets, or pick another provider.",
                FailureClass.BILLING,
                resets_at=resets_at,
            )
        if self._is_transient(error, kind):
            limited = kind is FailureClass.RATE_LIMIT
            what = "limits your requests" if limited else "failed"
            return TransientError(
                f"{self.name} {what} ({cause}). Try again {'later' if limited else 'in a while'}.",
                FailureClass.SERVER if kind is FailureClass.INVALID_REQUEST else kind,
                summary=f"{self.name} {what} ({title_of(cause, 100)})",
                resets_at=resets_at,
            )
        if kind is FailureClass.INVALID_REQUEST:
            return self._rejected(error, cause, request)
        what, advice = {
            FailureClass.AUTH: ("refused the key or login", self.key_remedy),
            FailureClass.BILLING: ("wants payment", "Add credit there, or pick another model."),
            FailureClass.RATE_LIMIT: ("limits your requests", "Try again once the limit resets."),
        }.get(kind, ("failed", "Try again in a while."))
        return AgentFailure(f"{self.name} {what} ({cause}). {advice}", kind, resets_at=resets_at)

    def not_an_api(self, answer: str) -> AgentFailure:
        return AgentFailure(
            f"{self.url} is not the model API that linx expected: it answered with {answer}. "
            f"{self.url_remedy}",
            FailureClass.INVALID_REQUEST,
        )

    def unreachable(self, error: BaseException, *, is_transient: bool) -> AgentFailure:
        cause = title_of(self.secrets.mask(root_cause(error)), 200)
        message = (
            f"Cannot reach {self.name} at {self.url} ({cause}). "
            "Check the address and the network, then try again."
        )
        if not is_transient:
            return AgentFailure(message, FailureClass.NETWORK)
        summary = f"Cannot reach {self.name} ({cause})"
        return TransientError(message, FailureClass.NETWORK, summary=summary)

    def broke_off(self, cause: str = "the connection closed") -> AgentFailure:
        return TransientError(
            f"The reply from {self.name} is incomplete: {cause}. Ask again, or ask it to go on.",
            FailureClass.NETWORK,
            summary=f"The reply from {self.name} broke off",
        )

    def empty_reply(self) -> AgentFailure:
        summary = f"The model at {self.name} gave an empty reply"
        return TransientError(
            f"{summary}. Ask again in other words, or pick another model.",
            FailureClass.SERVER,
            summary=summary,
        )

    def _is_overflow(self, error: ApiError, kind: FailureClass) -> bool:
        if error.status == 413 or error.code in self.dialect.overflow_codes:
            return True
        if kind is FailureClass.RATE_LIMIT:
            return error.mentions(_OVER_THE_RATE)
        is_account = kind in (FailureClass.AUTH, FailureClass.BILLING)
        return not is_account and error.mentions(_OVERFLOW)

    def _is_transient(self, error: ApiError, kind: FailureClass) -> bool:
        lasting = error.code in self.dialect.lasting_limit_codes
        if lasting or kind is FailureClass.BILLING:
            return False
        if told := error.headers.get("x-should-retry"):
            return told == "true"
        if error.status == 409 or error.code in _FAILED_SAMPLES:
            return True
        in_mid_stream = error.status is None and kind is FailureClass.UNKNOWN
        passing = (FailureClass.RATE_LIMIT, FailureClass.SERVER, FailureClass.NETWORK)
        return in_mid_stream or kind in passing

    def _rejected(self, error: ApiError, cause: str, request: ModelRequest | None) -> AgentFailure:
        rejected = f"{self.name} rejected the request ({cause})."
        options = attrs.asdict(request.options) if request else {}
        blamed = [
            name
            for name, value in options.items()
            if value is not None and error.mentions(_OPTION_NAMES.get(name, name))
        ]
        if request and error.mentions(_REASONING) and any(each.api for each in request.messages):
            return ReasoningRejected(f"{rejected} Start a new Thread, or pick another model.")
        if error.mentions(r"/responses"):
            advice = f"Run `linx ai connect {self.name} --api responses`."
        elif request and request.tools and error.mentions(_NO_TOOLS):
            advice = "This model cannot call tools. Pick one that can, or use it with `linx chat`."
        elif error.mentions(_FILTERED):
            advice = "Its content filter objects. Take the message back with /rewind."
        elif blamed:
            advice = f"Change it, or switch it off: `-o {blamed[0]}=` or `/option {blamed[0]}=`."
        elif error.status in (404, 405) and not error.mentions(r"model|模型|endpoints|deployment"):
            return self.not_an_api(cause)
        else:
            advice = "Check the model against `linx models`, or take a message back with /rewind."
        return AgentFailure(f"{rejected} {advice}", FailureClass.INVALID_REQUEST)


def _retry_time(headers: Mapping[str, str], now: datetime) -> datetime | None:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", milliseconds := headers.get("retry-after-ms", "")):
        return now + timedelta(milliseconds=float(milliseconds))
    return reset_time(f"Retry-After: {headers.get('retry-after', '')}", now)


def _status_line(status: int | None) -> str:
    phrases = {known.value: known.phrase for known in HTTPStatus}
    return f"{status} {phrases.get(status, '')}".strip() if status else ""

"""What linx knows about each model provider: its addresses, and how its API differs from others'.

To add a provider, add a row to DIALECTS. The model adapters read these fields and name no
provider. A server that has no row gets the defaults, and the adapters learn the rest from its
refusals.
"""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

import attrs


class Api(StrEnum):
    """OpenAI's Chat Completions and Responses, and Anthropic's Messages."""

    CHAT = "chat"
    RESPONSES = "responses"
    MESSAGES = "messages"


@attrs.frozen(kw_only=True)
class Dialect:
    # Its default base URL, and those of accounts whose keys do not work there, by who needs them.
    url: str = ""
    other_urls: Mapping[str, str] = attrs.field(factory=dict)
    # A pattern for more hosts (with their port) that are this provider.
    hosts: str = ""
    # The API to use at its own addresses.
    api: Api = Api.CHAT
    needs_key: bool = True
    # The environment variables that can stand in for `linx ai connect`.
    key_variable: str = ""
    url_variable: str = ""
    # Its id in the price library.
    price_id: str = ""
    # It cuts a request that is too long for the context and reports no error.
    cuts_silently: bool = False
    # Error codes of its own: for a request that is too long, and for a limit that lasts hours.
    overflow_codes: tuple[str, ...] = ()
    lasting_limit_codes: tuple[str, ...] = ()

    # The rest is about Chat Completions.
    # What its own base URL lacks before `/chat/completions`.
    chat_path: str = ""
    max_tokens_field: str = "max_tokens"
    # The path of the field for reasoning effort.
    effort_field: tuple[str, ...] = ("reasoning_effort",)
    # Optional fields that it is known to refuse.
    refuses: tuple[str, ...] = ()
    # The ids that it takes for the calls of another model.
    call_id_pattern: str = r"[A-Za-z0-9_-]{1,40}"
    # The fields of a reply's reasoning that it wants back.
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning_details")
    # With tools, each assistant message needs `reasoning_content`, even an empty one.
    reasoning_always: bool = False
    # What a step's first call must carry when it has no signature of this model's.
    unsigned_call: Mapping[str, Any] = attrs.field(factory=dict)
    # A user message may not follow a tool's result directly.
    strict_roles: bool = False
    # Models whose id starts with one of these cache nothing unless asked to.
    ask_to_cache: tuple[str, ...] = ()

    @property
    def urls(self) -> list[str]:
        return [self.url, *self.other_urls.values()] if self.url else []

    def is_at(self, base_url: str) -> bool:
        """Return whether the URL is one of this provider's own addresses."""
        host = urlsplit(base_url).netloc
        named = any(host == urlsplit(url).netloc for url in self.urls)
        return named or bool(self.hosts and re.fullmatch(self.hosts, host))


AZURE_HOSTS = r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)"
_INTERNATIONAL = "an international account"

DIALECTS = {
    "anthropic": Dialect(
        url="https://api.anthropic.com/v1",
        api=Api.MESSAGES,
        key_variable="ANTHROPIC_API_KEY",
        url_variable="ANTHROPIC_BASE_URL",
        price_id="anthropic",
    ),
    "azure": Dialect(hosts=AZURE_HOSTS, price_id="azure", max_tokens_field="max_completion_tokens"),
    "codebuddy": Dialect(url="https://api.codebuddy.ai/v1"),
    "dashscope": Dialect(
        url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        other_urls={_INTERNATIONAL: "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"},
    ),
    "deepseek": Dialect(
        url="https://api.deepseek.com/v1",
        key_variable="DEEPSEEK_API_KEY",
        price_id="deepseek",
        reasoning_always=True,
    ),
    "google": Dialect(
        url="https://generativelanguage.googleapis.com/v1beta",
        key_variable="GEMINI_API_KEY",
        price_id="google",
        chat_path="/openai",
        # The value that Google documents for a call that Gemini did not make.
        unsigned_call={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    "groq": Dialect(
        url="https://api.groq.com/openai/v1",
        price_id="groq",
        max_tokens_field="max_completion_tokens",
    ),
    "minimax": Dialect(
        url="https://api.minimaxi.com/v1",
        other_urls={_INTERNATIONAL: "https://api.minimax.io/v1"},
        hosts=r"api\.minimax\.chat",
        price_id="minimax",
    ),
    "mistral": Dialect(
        url="https://api.mistral.ai/v1",
        price_id="mistral",
        refuses=("stream_options",),
        call_id_pattern=r"[A-Za-z0-9]{9}",
        reasoning_fields=(),
        strict_roles=True,
    ),
    "moonshot": Dialect(
        url="https://api.moonshot.cn/v1",
        other_urls={_INTERNATIONAL: "https://api.moonshot.ai/v1"},
        price_id="moonshotai",
        reasoning_always=True,
    ),
    "ollama": Dialect(
        url="http://localhost:11434/v1",
        hosts=r".+:11434",
        needs_key=False,
        url_variable="OLLAMA_HOST",
        cuts_silently=True,
        reasoning_fields=("reasoning",),
    ),
    "openai": Dialect(
        url="https://api.openai.com/v1",
        hosts=r"\w+\.api\.openai\.com",
        api=Api.RESPONSES,
        key_variable="OPENAI_API_KEY",
        url_variable="OPENAI_BASE_URL",
        price_id="openai",
        max_tokens_field="max_completion_tokens",
    ),
    "openrouter": Dialect(
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        price_id="openrouter",
        effort_field=("reasoning", "effort"),
        ask_to_cache=("anthropic/", "~anthropic/"),
    ),
    "x-ai": Dialect(url="https://api.x.ai/v1", price_id="x-ai"),
    "zhipu": Dialect(
        url="https://open.bigmodel.cn/api/paas/v4",
        other_urls={
            _INTERNATIONAL: "https://api.z.ai/api/paas/v4",
            "a coding plan": "https://open.bigmodel.cn/api/coding/paas/v4",
            "an international coding plan": "https://api.z.ai/api/coding/paas/v4",
        },
        price_id="zhipuai",
        overflow_codes=("1261",),
        lasting_limit_codes=("1308",),
    ),
}


def dialect_of(provider: str, base_url: str) -> Dialect:
    """Return the Dialect of the provider at this address, else of the one with this name."""
    at_address = (dialect for dialect in DIALECTS.values() if dialect.is_at(base_url))
    return next(at_address, None) or DIALECTS.get(provider) or Dialect()


def usual_api(base_url: str) -> Api:
    """Return the API to use where the user named none: chat, but at a provider's own address."""
    return dialect_of("", base_url).api


def other_addresses(provider: str, base_url: str) -> str:
    """Say how to connect an account that lives at another of the provider's addresses, if any."""
    dialect = dialect_of(provider, base_url)
    if base_url in dialect.other_urls.values():
        return ""
    return " ".join(
        f"For {who}, run `linx ai connect {provider} --base-url {url}`."
        for who, url in dialect.other_urls.items()
    )

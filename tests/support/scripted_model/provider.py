"""The types that describe a provider."""

import re

import attrs


@attrs.frozen
class Rule:
    """A provider's answer to one fault. Status 200 means that it goes on and says nothing."""

    message: str  # A format string over the fault's facts.
    status: int = 400
    code: str | None = None
    type: str | None = None
    param: str | None = None
    upstream: str | None = None  # Whose error a router passes on.
    facts: dict = attrs.field(factory=dict)  # More fields of the error, and the fact in each.


@attrs.frozen
class Variant:
    """How the models whose names match `pattern` differ from the provider's others."""

    pattern: str
    allows: tuple = ()
    rules: dict = attrs.field(factory=dict)
    settings: dict = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Provider:
    name: str
    # The rules by fault: for each API that is served, and for all. Other faults are tolerated.
    apis: dict
    rules: dict = attrs.field(factory=dict)
    variants: tuple = ()
    messages_path: str = "/messages"
    key_headers: tuple = ("authorization",)
    error_shape: str = "openai"
    listing_shape: str = "openai"
    sample_models: tuple = ()  # Listed when the `models` trait is not set.
    server_header: str = "cloudflare"
    counts_tokens: bool = True
    cache: str | None = "automatic"  # Or "asked", or None.
    hides_thoughts: bool = False  # Unless the request asks for a summary.
    buffers_arguments: bool = False  # Unless the tool has `eager_input_streaming`.
    sparse_replies: bool = False  # See replies/sparse.py.
    closes_after_stream: bool = False  # Without saying so in a header.

    # Its dialect of Chat Completions.
    chat_fields: frozenset | None = None  # None takes any field.
    chat_message_fields: frozenset | None = None
    thoughts: str = "reasoning_content"  # A key of THOUGHT_FORMS in replies/chat.py.
    call_id: str = "call_{token}"
    call_id_pattern: str = ".+"
    whole_calls: bool = False  # A call comes in one chunk.
    call_index: bool = True
    call_finish: str = "tool_calls"
    usage_place: str = "asked"  # Or "extra_chunk", "last_chunk", "choice" or "x_groq".
    usage_shape: str = "openai"
    comment: str | None = None  # Its keep-alive line.

    # The traits that tests set.
    key: str | None = None  # The only key that it takes.
    models: list | None = None  # The only models that it has.
    images: bool = True
    tools: bool = True
    reasoning: bool = True
    alternating: bool = False
    loading: bool = False
    context: int | None = 200_000
    max_output: int | None = None
    tokens_a_minute: int | None = None
    affordable: int | None = None

    def for_model(self, model):
        """Return the provider with the variants of this model applied."""
        provider = self
        for variant in self.variants:
            if re.search(variant.pattern, model):
                rules = provider.rules | variant.rules | dict.fromkeys(variant.allows)
                provider = attrs.evolve(provider, rules=rules, **variant.settings)
        return provider

    def api_at(self, path):
        """Return the name of the API that it serves at this path, or None."""
        endings = {
            "chat": "/chat/completions",
            "responses": "/responses",
            "messages": self.messages_path,
            "gemini": (":generateContent", ":streamGenerateContent"),
        }
        return next((api for api in self.apis if path.endswith(endings[api])), None)

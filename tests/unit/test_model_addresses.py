"""Which API, dialect and address a provider gets. Nothing here sends a request."""

import pytest

from linx.domain.dialects import DIALECTS, dialect_of, usual_api
from linx.domain.errors import BadInput
from linx.domain.providers import clean_base_url, connection_in, deployment_in, needs_key


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://api.openai.com/v1", "responses"),
        ("https://eu.api.openai.com/v1", "responses"),
        ("https://api.anthropic.com/v1", "messages"),
        ("https://api.openai.com.gateway.example/v1", "chat"),
        ("http://127.0.0.1:4000/v1", "chat"),
    ],
)
def test_only_a_providers_own_address_leaves_chat(url, api):
    assert usual_api(url) == api


@pytest.mark.parametrize(
    ("name", "url", "dialect"),
    [
        ("work", "https://api.deepseek.com", "deepseek"),
        ("openai", "https://api.moonshot.ai/v1", "moonshot"),
        ("minimax", "https://api.minimax.chat/v1", "minimax"),
        ("box", "http://box.example:11434/v1", "ollama"),
        ("mistral", "https://proxy.example/v1", "mistral"),
    ],
)
def test_the_address_decides_the_dialect_and_then_the_name(name, url, dialect):
    assert dialect_of(name, url) is DIALECTS[dialect]


def test_an_international_address_needs_a_key_too():
    assert needs_key("moonshot", "https://api.moonshot.ai/v1")


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/", None),
        ("/openai/v1/", None),
        ("/openai/responses?api-version=2025-04-01-preview", None),
        ("/openai/deployments/gpt-5.6/chat/completions?api-version=2025-01-01-preview", "gpt-5.6"),
    ],
)
@pytest.mark.parametrize("host", ["shop.openai.azure.com", "shop.cognitiveservices.azure.com"])
def test_any_address_from_azures_portal_becomes_its_v1_api(host, path, model):
    assert clean_base_url(f"https://{host}{path}") == f"https://{host}/openai/v1"
    assert deployment_in(f"https://{host}{path}") == model


@pytest.mark.parametrize(
    ("variable", "provider", "url"),
    [
        ("OPENAI_API_KEY", "openai", "https://api.openai.com/v1"),
        ("ANTHROPIC_API_KEY", "claude", "https://api.anthropic.com/v1"),
        ("GEMINI_API_KEY", "gemini", "https://generativelanguage.googleapis.com/v1beta"),
        ("OPENROUTER_API_KEY", "openrouter", "https://openrouter.ai/api/v1"),
        ("DEEPSEEK_API_KEY", "DeepSeek", "https://api.deepseek.com/v1"),
    ],
)
def test_each_key_in_the_environment_serves_its_own_provider_only(variable, provider, url):
    connection = connection_in({variable: "sk-1"}, provider)

    assert (connection.base_url, connection.api_key) == (url, "sk-1")
    assert connection_in({variable: "sk-1"}, "groq") is None
    assert connection_in({variable: " "}, provider) is None


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("box", "http://box:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":8000", "http://127.0.0.1:8000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box.example/ollama/", "https://box.example/ollama/v1"),
        ("http://box:11434/v1", "http://box:11434/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(value, url):
    assert connection_in({"OLLAMA_HOST": value}, "ollama").base_url == url


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "OPENAI_BASE_URL"])
def test_a_variable_that_cannot_be_used_is_named(variable):
    with pytest.raises(BadInput, match=variable):
        connection_in({variable: "two words"}, "openai")

"""One real request: `LINX_SMOKE_LIVE=openrouter OPENROUTER_API_KEY=… pytest -m live`."""

import os

import pytest

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(
        "openrouter" not in os.environ.get("LINX_SMOKE_LIVE", ""),
        reason="LINX_SMOKE_LIVE does not name it",
    ),
]


def test_openrouter_answers(cli):
    key = os.environ.get("OPENROUTER_API_KEY")
    assert key, "LINX_SMOKE_LIVE=openrouter needs OPENROUTER_API_KEY"
    cli("ai", "connect", "openrouter", "--api-key-stdin", input=key)
    try:
        done = cli("chat", "--model", "openrouter/openrouter/auto", "Say hello.")
    finally:
        cli("ai", "disconnect", "openrouter")

    assert done.stdout.strip() and cli.files_holding(key) == []

"""Failures in the words of the agents that tests/parts.txt pins."""

import pytest

from linx.protocols.acp.turn import TurnReader
from linx.protocols.backends import BUILT_IN_BACKENDS

CLAUDE = {
    "billing": [
        "Your account is on hold and can't use Claude Code. View details or appeal: URL",
        "Your ANTHROPIC_API_KEY belongs to a disabled organization · Update or unset it",
        "Credit balance is too low",
        "You're out of usage credits",
        "You're out of extra usage",
        "Your org is out of usage · contact your admin",
        "Your seat type doesn't include usage credits",
        "Your usage allocation has been disabled by your admin",
        "Your group's usage limit is set to $0",
    ],
    "auth": [
        "Not logged in · Please run /login",
        "Authentication required · Sign in again to continue",
        "Invalid auth token · Fix external auth token",
        "OAuth token revoked · Please run /login",
        "Login expired · Please run /login",
        "Login reached its time limit · Please run /login",
        "Anthropic profile login expired · Re-authenticate your Anthropic profile",
        "Failed to authenticate: this login reached its time limit and cannot be renewed.",
        "Your organization has disabled Claude subscription access for Claude Code",
        "Your organization has disabled API key authentication · Unset ANTHROPIC_API_KEY",
        "Your account does not have access to Claude Code. Please run /login.",
    ],
    "rate_limit": ["You're out of extra usage · resets 1pm (Asia/Seoul)"],
    "server": [
        "Repeated 529 Overloaded errors",
        "Opus is experiencing high load. Switch to Sonnet.",
    ],
    "network": ["Request timed out"],
    "invalid_request": [
        "Prompt is too long",
        "There's an issue with the selected model (m). It may not exist",
    ],
}
CODEX = {
    "billing": [
        "Your workspace is out of credits. Add credits to continue.",
        "You hit your spend cap set in your workspace. Increase your spend cap to continue.",
        "To use Codex with your ChatGPT plan, upgrade to Plus",
    ],
    "auth": ["Your access token could not be refreshed. Please log out and sign in again."],
    "rate_limit": ["You’ve hit your usage limit. Upgrade to Pro, or purchase more credits"],
    "server": ["Selected model is at capacity. Please try a different model."],
    "invalid_request": ["Codex ran out of room in the model's context window."],
}
WORDINGS = [
    (backend, kind, words)
    for backend, classes in {"claude": CLAUDE, "codex": CODEX}.items()
    for kind, wordings in classes.items()
    for words in wordings
]


def turn_of(backend):
    return TurnReader(BUILT_IN_BACKENDS[backend], lambda event: None)


@pytest.mark.parametrize(("backend", "kind", "words"), WORDINGS)
def test_a_failure_has_its_class_as_text_and_as_an_error(backend, kind, words):
    turn = turn_of(backend)
    turn.on_update(
        {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": words}}
    )

    assert turn.ending({"stopReason": "end_turn"}).failure_class == kind
    assert turn_of(backend).error(-32603, f"Internal error: {words}", None).failure_class == kind


@pytest.mark.parametrize(
    ("error_kind", "kind"),
    [
        ("account_on_hold", "billing"),
        ("oauth_org_not_allowed", "auth"),
        ("verification_required", "auth"),
        ("cloud_credential_error", "auth"),
        ("overloaded", "server"),
        ("model_not_found", "invalid_request"),
    ],
)
def test_each_of_claudes_error_kinds_has_a_class(error_kind, kind):
    report = turn_of("claude").error(-32603, "Internal error", {"errorKind": error_kind})

    assert report.failure_class == kind


@pytest.mark.parametrize(
    ("backend", "words", "kind"),
    [
        ("gemini", "You have exhausted your daily quota on this model.", "rate_limit"),
        ("gemini", "Gemini API key is missing or not configured.", "auth"),
        ("opencode", "This organization has been disabled.", "billing"),
        ("opencode", "No auth credentials found", "auth"),
    ],
)
def test_an_error_without_a_status_has_a_class(backend, words, kind):
    assert turn_of(backend).error(-32603, words, None).failure_class == kind

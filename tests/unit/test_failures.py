import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.domain.errors import FailureClass
from linx.domain.failures import classify, reset_time

NOW = datetime(2026, 3, 27, 1, 30, tzinfo=UTC)  # A Friday.
MOMENTS = st.datetimes(datetime(2020, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001


@pytest.mark.parametrize(
    ("status", "code", "text", "expected"),
    [
        (401, None, "rate limit", "auth"),
        (403, None, "", "auth"),
        (402, None, "", "billing"),
        (429, None, "Check your plan and billing details", "rate_limit"),
        (429, "insufficient_quota", "", "billing"),
        (400, "invalid_request_error", "Your credit balance is too low", "billing"),
        (400, "INVALID_ARGUMENT", "API key not valid.", "auth"),
        (401, "invalid_request_error", "", "auth"),
        (400, None, "overloaded", "invalid_request"),
        (404, None, "", "invalid_request"),
        (529, None, "invalid api key", "server"),
        (500, None, "terminated", "network"),
        (None, "rateLimitExceeded", "", "rate_limit"),
        (None, "usageLimitExceeded", "Quota exceeded. See billing.", "billing"),
        (None, "usageLimitExceeded", "", "rate_limit"),
        (200, None, "upstream said: status 503", "server"),
        (None, None, "API Error: 401 {}", "auth"),
        (None, None, "Limit of 30000 tokens per minute", "rate_limit"),
        (None, None, "The load balancer gave up", "server"),
        (None, None, "You've hit your weekly limit", "rate_limit"),
        (None, None, "read ECONNRESET", "network"),
        (None, None, "prompt is too long: 401000 tokens", "invalid_request"),
        (None, None, "sh: node: command not found", "environment"),
        (None, None, "429 Try again in 10 hours", "rate_limit"),
        (None, None, "账户余额不足", "billing"),
        (None, None, "Unexpected token at line 429 of author.ts", "unknown"),
        (None, None, "", "unknown"),
    ],
)
def test_facts_count_before_wording(status, code, text, expected):
    assert classify(status, code, text) is FailureClass(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Limit hit · resets 1pm (Asia/Seoul)", "2026-03-27T04:00"),
        ("resets 9:30am (Asia/Seoul)", "2026-03-28T00:30"),
        ("resets 12am (UTC)", "2026-03-28T00:00"),
        ("resets at 14:00 UTC+8", "2026-03-27T06:00"),
        ("resets Mon 9am (Europe/Berlin)", "2026-03-30T07:00"),
        ("resets Apr 2, 5pm (America/New_York)", "2026-04-02T21:00"),
        ("Try again at Mar 29th, 2026 3:05 PM UTC.", "2026-03-29T15:05"),
        ("resets 1:29am (UTC)", "2026-03-27T01:30"),
        ("try again in 2h 5m", "2026-03-27T03:35"),
        ("Try again in 1 day, 2 hours and 3 minutes.", "2026-03-28T03:33"),
        ("Please try again in 1m30.5s", "2026-03-27T01:31:30.5"),
        ("Please try again in 250ms", "2026-03-27T01:30:00.25"),
        ("Your quota will reset after 3h", "2026-03-27T04:30"),
        ('{"retryDelay": "20s"}', "2026-03-27T01:30:20"),
        ("Retry-After: 120", "2026-03-27T01:32"),
        ("retry-after: Fri, 27 Mar 2026 02:00:00 GMT", "2026-03-27T02:00"),
        ("resets at 2026-03-27T12:00:00+09:00.", "2026-03-27T03:00"),
        ("usage limit reached|1774584000", "2026-03-27T04:00"),
        ('"X-RateLimit-Reset":"1774584000000"', "2026-03-27T04:00"),
    ],
)
def test_a_stated_reset_is_read(text, expected):
    assert reset_time(text, NOW) == datetime.fromisoformat(expected + "Z")


@pytest.mark.parametrize(
    "text",
    [
        "try again in a moment",
        "failed at 2026-03-27T05:00:00Z",
        "resets 1pm (Mars/Olympus)",
        "resets 25:00",
        "resets at 2020-01-01T00:00:00Z",
        "Retry-After: 999999999",
        "retrying 3 times",
    ],
)
def test_no_time_is_invented(text):
    assert reset_time(text, NOW) is None


def test_a_time_with_no_zone_is_the_machines(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Shanghai")
        time.tzset()
        found = reset_time("try again at 3:00 PM", NOW)
    time.tzset()
    assert found == datetime(2026, 3, 27, 7, tzinfo=UTC)


@given(
    MOMENTS, st.integers(1, 23 * 60), st.sampled_from(["Asia/Seoul", "Asia/Kathmandu", "Etc/GMT+5"])
)
def test_a_clock_time_in_any_zone_reads_back(now, minutes, zone):
    reset = (now + timedelta(minutes=minutes)).replace(second=0, microsecond=0)
    assert reset_time(f"resets {reset.astimezone(ZoneInfo(zone)):%I:%M%p} ({zone})", now) == reset


WORDS = [
    "resets ",
    "try again in ",
    "Retry-After: ",
    "at ",
    "Feb ",
    "31",
    "2026-",
    "99",
    "0",
    ":",
    "pm",
    "h ",
    "(",
    "UTC+",
    "A/B",
    "Mon ",
    ".",
    "٣",
    "T",
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3)).map("".join), MOMENTS)
def test_any_text_gives_a_class_and_no_time_in_the_past(text, now):
    assert classify(text=text) in FailureClass
    assert (reset_time(text, now) or now) >= now

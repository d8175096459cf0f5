"""What kind of failure a provider or an agent reported, and when a limit ends."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from linx.domain.errors import FailureClass

# An error's cause is near its start; the cut keeps the patterns cheap on a dumped page.
_MAX_READ = 4000

# Codes in lower case without separators, as vendors spell one name in several ways.
_CODES = {
    FailureClass.AUTH: "authenticationerror authenticationfailed invalidapikey apikeyinvalid "
    "unauthorized unauthenticated permissionerror permissiondenied oauthorgnotallowed "
    "verificationrequired cloudcredentialerror",
    FailureClass.BILLING: "billingerror insufficientquota insufficientbalance insufficientcredits "
    "billinghardlimitreached billingnotactive paymentrequired quotaexceeded usagenotincluded "
    "accountonhold",
    FailureClass.RATE_LIMIT: "ratelimit ratelimiterror ratelimitexceeded resourceexhausted "
    "toomanyrequests usagelimitreached",
    FailureClass.SERVER: "servererror internalservererror overloadederror serveroverloaded "
    "serviceunavailable overloaded",
    FailureClass.NETWORK: "econnreset econnrefused enotfound etimedout eaiagain",
    FailureClass.INVALID_REQUEST: "contextlengthexceeded contextwindowexceeded modelnotfound",
    FailureClass.ENVIRONMENT: "enoent eacces enospc sandboxerror",
}
_CLASS_OF_CODE = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
# Providers also put these on a refused key or an empty account, so they count last.
_VAGUE_CODES = {
    "invalidrequest": FailureClass.INVALID_REQUEST,
    "invalidrequesterror": FailureClass.INVALID_REQUEST,
    "invalidargument": FailureClass.INVALID_REQUEST,
    "badrequest": FailureClass.INVALID_REQUEST,
    "usagelimitexceeded": FailureClass.RATE_LIMIT,
    "apierror": FailureClass.SERVER,
}
_CLASS_OF_STATUS = {
    401: FailureClass.AUTH,
    402: FailureClass.BILLING,
    403: FailureClass.AUTH,
    407: FailureClass.AUTH,
    408: FailureClass.NETWORK,
    429: FailureClass.RATE_LIMIT,
}
# Some providers answer with a plain 400, 403 or 429 for these, so only the words tell.
_OUT_OF_CREDIT = (
    r"credit balance|insufficient[ _](quota|balance|credits?|funds)|out of credits?"
    r"|payment required|余额不足|欠费|spend cap|requires usage credits"
    r"|out of (extra )?usage(?!.{0,20}resets)"
    r"|account (is|has been) (on hold|suspended)|disabled organization"
    r"|organization has been disabled|seat type doesn.t include|usage allocation has been disabled"
    r"|usage limit is set to \$0|chatgpt plan, upgrade"
)
_BAD_KEY = r"(invalid|incorrect|missing|expired) (x-)?api[ _-]?key|api[ _]key (is )?(not |in)valid"
_STATED_STATUS = (
    r"(?:status(?:[ _]?code)?|\bhttp(?:/[\d.]+)?|\berror(?: code)?|\"code\")\W{0,4}([45]\d\d)\b"
)
_WORDING = (
    (FailureClass.BILLING, _OUT_OF_CREDIT),
    (
        FailureClass.RATE_LIMIT,
        r"rate[ _-]?limit|too many requests|\b(tokens|requests) per (min|hour|day)|usage limit"
        r"|(hit|reached) your [\w -]{0,20}limit|(hour|daily|weekly|session) limit|limit reached"
        r"|^429\b|quota will reset|exhausted your (daily quota|capacity)|out of (extra )?usage"
        r"|限流|过于频繁",
    ),
    (FailureClass.BILLING, r"\bbilling\b|quota exceeded|exceeded your (current )?quota"),
    (
        FailureClass.AUTH,
        _BAD_KEY
        + r"|unauthori[sz]ed|authentication[ _](required|failed|fails|error)|not (logged|signed) in"
        r"|(log|sign) ?in again|run /login|token (has |is )?(expired|revoked)|未授权|认证失败"
        r"|failed to authenticate|login expired|invalid auth token|re-authenticate"
        r"|organization has disabled|api key is missing|no auth credentials"
        r"|missing authentication|^user not found",
    ),
    (
        FailureClass.SERVER,
        r"overloaded|high demand|server[ _]error|bad gateway|service unavailable|load balancer"
        r"|gateway time-?out|at capacity|experiencing high load",
    ),
    (
        FailureClass.NETWORK,
        r"\be(connreset|connrefused|notfound|timedout|ai_again)\b|timed out|socket hang up"
        r"|connection (error|refused|reset|closed|lost|failed)|stream (disconnected|closed)"
        r"|fetch failed|network (error|is unreachable)|error sending request|unable to connect",
    ),
    (
        FailureClass.INVALID_REQUEST,
        r"invalid[ _](request|params)|bad request|context[ _](length|window)|prompt is too long"
        r"|model[^\n]{0,60}(not found|does not exist|not supported)"
        r"|issue with the selected model",
    ),
    (
        FailureClass.ENVIRONMENT,
        r"\be(noent|acces|nospc)\b|command not found|no such file|permission denied"
        r"|no space left|cannot find module",
    ),
)


def classify(status: int | None = None, code: str | None = None, text: str = "") -> FailureClass:
    """Return a failure's class, by its error code, then its HTTP status, then its wording."""
    name = re.sub(r"[^a-z]", "", str(code or "").lower())
    text = text[:_MAX_READ].lower()
    if name in _CLASS_OF_CODE:
        return _CLASS_OF_CODE[name]
    if not (status and 400 <= status < 600):
        stated = re.search(_STATED_STATUS, text)
        status = int(stated[1]) if stated else None
    if status:
        return _by_status(status, text)
    worded = (kind for kind, pattern in _WORDING if re.search(pattern, text))
    return next(worded, _VAGUE_CODES.get(name, FailureClass.UNKNOWN))


def _by_status(status: int, text: str) -> FailureClass:
    # Node's word for a response that was cut off, which one agent hands on as a 500.
    if text == "terminated":
        return FailureClass.NETWORK
    if status >= 500:
        return FailureClass.SERVER
    if status != 401 and re.search(_OUT_OF_CREDIT, text):
        return FailureClass.BILLING
    if status == 400 and re.search(_BAD_KEY, text):
        return FailureClass.AUTH
    return _CLASS_OF_STATUS.get(status, FailureClass.INVALID_REQUEST)


# No limit lasts longer than a monthly one, so a later time is a misreading.
_MAX_WAIT = timedelta(days=35)
_CUE = (
    r"(?:\bresets?|reset[_-]?(?:at|time)|\btry again|\bretry(?:ing)?|\bavailable again|\buntil"
    r"|\bregain access)"
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = (
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?)(?![a-z])"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_CLOCK_TIME = (
    rf"{_CUE}(?: at| on| after)? (?:(?P<weekday>{'|'.join(_WEEKDAYS)}|tomorrow)[a-z]*,? )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?)?(?:at )?"
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)?"
    r" ?(?P<half>[ap]m)? ?\(?(?P<zone>[a-z]+(?:/[\w+-]+)+|(?:utc|gmt)(?:[+-]\d\d?(?::\d\d)?)?)?"
)


def reset_time(text: str, now: datetime) -> datetime | None:
    """Return when the text says that a limit ends, in UTC, or None if it names no future time.

    A time with no zone is in this machine's. Pass a header as `Retry-After: VALUE`.
    """
    text = " ".join(text[:_MAX_READ].split())
    for pattern, read in _RESET_FORMS:
        for found in re.finditer(pattern, text, re.IGNORECASE):
            try:
                moment = read(found, now).astimezone(UTC)
            except (ValueError, OverflowError, KeyError, OSError):
                continue  # Shaped like a time but none, such as 25:00 or an unknown zone.
            if now <= moment <= now + _MAX_WAIT:
                return moment
    return None


def _iso(found: re.Match[str], now: datetime) -> datetime:
    return datetime.fromisoformat(found[1].upper().replace(" AT ", " ").replace(" UTC", "Z"))


def _epoch(found: re.Match[str], now: datetime) -> datetime:
    return datetime.fromtimestamp(int(found[1]) / (1000 if len(found[1]) == 13 else 1), UTC)


def _http_date(found: re.Match[str], now: datetime) -> datetime:
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(found[1])


def _duration(found: re.Match[str], now: datetime) -> datetime:
    amounts = re.findall(_AMOUNT, found[1].lower())
    seconds = (float(n) * _SECONDS.get(unit[:3], _SECONDS[unit[0]]) for n, unit in amounts)
    return now + timedelta(seconds=sum(seconds))


def _bare_seconds(found: re.Match[str], now: datetime) -> datetime:
    return now + timedelta(seconds=float(found[1]))


def _clock_time(found: re.Match[str], now: datetime) -> datetime:
    zone = _zone(found["zone"])
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    # Wall-clock arithmetic, so that a change to summer time before the reset is counted.
    today = now.astimezone(zone).replace(tzinfo=zone)
    minute, second = int(found["minute"] or 0), int(found["second"] or 0)
    moment = today.replace(hour=hour, minute=minute, second=second, microsecond=0)
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        year = int(found["year"] or today.year + (month < today.month))
        return moment.replace(year=year, month=month, day=int(found["day"]))
    day = (found["weekday"] or "").lower()
    if day in _WEEKDAYS:
        moment += timedelta(days=(_WEEKDAYS.index(day) - today.weekday()) % 7)
        return moment if moment >= today else moment + timedelta(days=7)
    # A notice that arrives just after its own time does not mean the same time tomorrow.
    if not day and timedelta(0) < today - moment <= timedelta(minutes=2):
        return now
    return moment + timedelta(days=1) if day or moment < today else moment


def _zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if offset := re.fullmatch(r"(?:utc|gmt)(?:([+-])(\d+)(?::(\d+))?)?", name.lower()):
        ahead = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-ahead if offset[1] == "-" else ahead)
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


_RESET_FORMS: tuple[tuple[str, Callable[[re.Match[str], datetime], datetime]], ...] = (
    (
        rf"{_CUE}\D{{0,12}}(\d{{4}}-\d\d-\d\d(?:t| | at )\d\d:[\d:.]*\d(?:z| utc|[+-]\d\d:?\d\d)?)",
        _iso,
    ),
    (rf"(?:{_CUE}\D{{0,8}}|limit reached\|)(\d{{13}}|\d{{10}})\b", _epoch),
    (r"retry-after\W{1,4}(\w{3}, \d\d \w{3} \d{4} [\d:]{8} gmt)", _http_date),
    (
        rf"{_CUE}[ _-]?(?:in|after|delay)\W{{1,4}}(?:about )?((?:{_AMOUNT}(?:,? and |,? )?)+)",
        _duration,
    ),
    (r"(?:retry[_-]after|resets_in_seconds)\W{1,4}(\d{1,9}(?:\.\d+)?)(?![\d:-])", _bare_seconds),
    (_CLOCK_TIME, _clock_time),
)

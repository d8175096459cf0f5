"""What linx tells someone who is away: a mail, a notification, and Symphony's closing report."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

import attrs

from linx._util.text import title_of
from linx._util.timestamps import timestamp
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.result import (
    Alert,
    ApprovalAlert,
    AttentionItem,
    Ending,
    GaveUpAlert,
    Mail,
    RunEndedAlert,
    RunResult,
    RunState,
)
from linx.domain.delivery.run_view import project_name
from linx.domain.notify import Push
from linx.presentation.wording import Language, Translator, duration
from linx.presentation.wording.sentences import attention_lines, describe_obstacles, pull_request

MAX_LOG_TAIL = 8000
MAX_PUSHED_TEXT = 200
_PUSHED_LINES = 3
# Chat services find markup and mentions even in what is sent as plain text, each in its own way,
# and share no escape. So such a character gives way to one that looks like it.
_LOOKALIKES = dict(zip("@<>[]`*_~|#:", "＠‹›［］ˋ∗＿∼∣＃∶", strict=True))
_MARKUP = re.compile(r"[@<>\[\]`*]|(?<![^\W_])[_#]|_(?![^\W_])|~(?!/)|\|(?=\|)|:(?=//)")


def compose(alert: Alert, translator: Translator, link: str = "") -> Mail:
    """Write the mail for an alert. `link` is where `linx web` can be reached.

    Mask the alert first: a secret cut in two with the log would no longer be known.
    """
    facts = {name: _shown(value) for name, value in attrs.asdict(alert).items()}
    facts["project"], translator = _project(alert), _translator_for(alert, translator)
    if isinstance(alert, GaveUpAlert):
        facts["log_tail"] = facts["log_tail"][-MAX_LOG_TAIL:]
        facts["next"] = translator("mail.gaveUp.next")
    if isinstance(alert, RunEndedAlert):
        lines = _attention(alert.attention, translator)
        if said := pull_request(alert.pull_request, translator):
            lines = [
                translator("row", label=translator("label.pull_request"), text=said),
                "",
                *lines,
            ]
        lines += [translator("cluster.to_pull")] if alert.on_cluster else []
        facts["attention"] = "".join(f"{line}\n" for line in lines)
    body = translator(f"mail.{alert.topic}.body", **facts)
    return Mail(
        subject=translator(f"mail.{alert.topic}.subject", **facts),
        body=f"{body}\n\n{link}{_page(alert)}" if link else body,
    )


def compose_push(alerts: Sequence[Alert], translator: Translator, link: str, now: datetime) -> Push:
    """Write the notification for one masked alert, or for several waiting requests."""
    alert = alerts[0]
    translator = _translator_for(alert, translator)
    project = _escape_markup(", ".join(dict.fromkeys(map(_project, alerts))), 60)
    if isinstance(alert, GaveUpAlert):
        title = translator(
            "push.gave_up", project=project, engine=_escape_markup(PurePath(alert.engine).name)
        )
        lines = _first([_about(alert.task, f"{alert.failure_class}: {alert.message}")], translator)
    elif isinstance(alert, RunEndedAlert):
        title = translator(
            "mail.ended.subject", project=project, done=alert.done, total=alert.total
        )
        is_error = alert.state == RunState.INTERRUPTED
        lines = [translator("state.interrupted" if is_error else f"ending.{alert.state}")]
        lines += [translator("cluster.to_pull")] if alert.on_cluster else []
        lines += [alert.pull_request.url] if alert.pull_request else []
        lines += _first(
            [_escape_markup(i.text) for i in attention_lines(alert.attention, translator)],
            translator,
        )
    else:
        requests = [each for each in alerts if isinstance(each, ApprovalAlert)]
        key = "push.question" if alert.is_question else "mail.approval.subject"
        title = translator(
            "push.several" if alerts[1:] else key, project=project, count=len(alerts)
        )
        lines = _first([_about(each.task, each.request) for each in requests], translator)
        if deadlines := [each.expires for each in requests if each.expires]:
            left = duration(max((min(deadlines) - now).total_seconds(), 0))
            lines.append(translator("push.deadline", left=left))
    page = link and link + ("/" if alerts[1:] else _page(alert))
    return Push(title=title, body="\n".join(filter(None, [*lines, page])), link=page)


def _translator_for(alert: Alert, translator: Translator) -> Translator:
    on_cluster = not isinstance(alert, ApprovalAlert) and alert.on_cluster
    return attrs.evolve(translator, branch=alert.branch, on_cluster=on_cluster)


def _project(alert: Alert) -> str:
    return project_name(alert.repo, alert.branch)


def _page(alert: Alert) -> str:
    """Return the path of the alert's page in `linx web`."""
    if isinstance(alert, ApprovalAlert):
        return f"/requests/{alert.request_id}"
    if not alert.run_id:
        return "/"
    return f"/runs/{alert.run_id}{'/review' if isinstance(alert, RunEndedAlert) else ''}"


def _about(task: str | None, text: str) -> str:
    return f"({_escape_markup(task, 60)}) {_escape_markup(text)}" if task else _escape_markup(text)


def _first(lines: Sequence[str], translator: Translator) -> list[str]:
    """Return the first lines as a list. At a line's start, foreign text could be a heading."""
    rest = len(lines) - _PUSHED_LINES
    more = [translator("push.more", count=rest)] if rest > 0 else []
    return [f"• {line}" for line in (*lines[:_PUSHED_LINES], *more)]


def _escape_markup(text: str, limit: int = MAX_PUSHED_TEXT) -> str:
    """Return someone else's text as part of one line, with no markup, mention or address in it."""
    seen = "".join(c for c in title_of(text, limit) if not unicodedata.category(c).startswith("C"))
    return _MARKUP.sub(lambda found: _LOOKALIKES[found[0]], seen)


def _attention(items: Sequence[AttentionItem], translator: Translator) -> list[str]:
    """Return the list under its heading, and a blank line after it."""
    lines = [f"- {line.text}" for line in attention_lines(items, translator)]
    heading = translator("row", label=translator("label.attention"), text="").rstrip()
    return [heading, *lines, ""] if lines else []


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return timestamp(value)
    return "-" if value is None or value == "" else str(value)


WORDS = Translator(Language.EN)
_STATES = {Ending.FINISHED: "Resolved", Ending.STOPPED: "Stopped", Ending.BRANCH_CHANGED: "Stopped"}
_NEXT_STEPS = {
    Ending.FINISHED: "The changes are in your folder.",
    Ending.GATE_RED: "Repair what the gate finds or correct the gate, then ask me to resume it.",
    Ending.BRANCH_CHANGED: "Switch back to its branch, then ask me to resume it.",
}


def report(issue: Issue, result: RunResult, deliveries: Sequence[Delivery]) -> str:
    """Write the message that ends an Issue's run.

    linx writes it from the evidence, so that no model can claim more than that shows.
    """
    counts = f"{result.summary.done} of {result.summary.total} Tasks accepted"
    tasks = [_accepted(delivery) for delivery in deliveries if delivery.accepted]
    tasks += [f"- {line}" for line in describe_obstacles(result.obstacles, result.attention, WORDS)]
    lines = (
        f"{_STATES.get(result.ending, 'Blocked')}: {issue.title} ({counts})",
        "",
        *([*tasks, ""] if tasks else []),
        *_attention(result.attention, WORDS),
        _NEXT_STEPS.get(result.ending, "Ask me to resume it when you like."),
    )
    return "\n".join(lines)


def _accepted(delivery: Delivery) -> str:
    checks = ", ".join(f"`{check}`" for check in delivery.checks)
    strength = WORDS(f"mark.{delivery.strength}")
    evidence = f"{strength}; passes {checks}" if checks else strength
    return f"- {title_of(delivery.title)} ({delivery.backend}): {evidence}"

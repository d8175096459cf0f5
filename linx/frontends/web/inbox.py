"""Waiting requests and questions: showing them, and deciding or answering one."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import attrs

from linx.domain.approval import Approval, Decider, FormField, Question, Verdict
from linx.domain.errors import BadInput
from linx.frontends.web.guard import safe_redirect_path
from linx.frontends.web.handler import ActionResult, PageContext, WebPage
from linx.presentation.typed_input import typed_value
from linx.presentation.wording import Translator

# In characters: a reason for a refusal, or one field of an answer.
TYPED_LIMIT = 20_000


async def facts(context: PageContext) -> dict[str, Any]:
    """Return what the inbox shows: the waiting `items`, and what is out of reach."""

    async def pod_is_offline() -> bool:
        connection = context.app.account.connection()
        return connection is not None and connection.offline

    async def unreachable_clusters() -> list[str]:
        return context.app.web.unreachable_clusters()

    await context.follow("pod", pod_is_offline)
    await context.follow("clusters", unreachable_clusters)
    return {
        "items": await context.app.web.inbox.waiting(),
        "pod_is_offline": await pod_is_offline(),
        "unreachable_clusters": await unreachable_clusters(),
    }


async def show_request(context: PageContext) -> WebPage:
    item, translator = await context.app.web.inbox.get(context.path["id"]), context.translator
    shown = {"item": item, "outcome": "" if item.waits else outcome(item.request, translator)}
    return WebPage("request.html", translator("web.request"), shown, section="inbox")


async def respond(context: PageContext) -> ActionResult:
    """Decide a request or answer a question. Whoever comes second is told what stands."""
    inbox, translator, device = context.app.web.inbox, context.translator, context.device.label
    item = await inbox.get(context.path["id"])
    request = item.request
    back = safe_redirect_path(context.text("back") or f"/requests/{quote(request.id, safe='')}")
    if request.status == "pending" and not item.waits:
        return ActionResult(
            back, translator("web.too_late", outcome=outcome(request, translator)), ok=False
        )
    if isinstance(request, Approval):
        verdict, reason, widened = _choice(context, request)
        request = await inbox.decide(
            request.id, verdict, reason=reason, widened=widened, device=device
        )
        decision = request.decision
        assert decision is not None
        counted = (decision.device, decision.verdict) == (device, verdict)
        message = translator(f"web.verdict.{verdict}")
    else:
        content = None if context.text("verdict") == Verdict.DECLINE else _content(context, request)
        request = await inbox.answer(request.id, content, device=device)
        answer = request.answer
        assert answer is not None
        counted = (answer.device, answer.content) == (device, content)
        message = translator("web.declined" if content is None else "web.answered")
    if not counted:
        return ActionResult(
            back, translator("web.too_late", outcome=outcome(request, translator)), ok=False
        )
    return ActionResult(back, message)


def outcome(request: Approval | Question, translator: Translator) -> str:
    """Say what became of a request that no longer waits, and who decided where."""
    ended = request.decision if isinstance(request, Approval) else request.answer
    if ended is None:
        return translator("web.outcome.gone")
    if ended.by in (Decider.NOBODY, Decider.SESSION):
        return translator(f"web.outcome.{ended.by}")
    if ended.device:
        who = translator("web.by.device", device=ended.device)
    else:
        who = translator("web.by.pod" if ended.remote else f"web.by.{ended.by}")
    return translator(f"web.outcome.{request.status}", who=who)


def _choice(context: PageContext, approval: Approval) -> tuple[Verdict, str, tuple[str, ...]]:
    """Read the verdict, the reason for a refusal, and the wider rules if they were chosen."""
    verdict = Verdict.of(context.text("verdict"))
    widened = approval.wider if verdict.lasts and context.text("rules") == "wider" else ()
    if verdict.lasts and not (widened or approval.rules):
        raise BadInput(context.translator("web.no_rule"))
    return verdict, "" if verdict.allows else _typed(context, "reason"), widened


def _content(context: PageContext, question: Question) -> Mapping[str, Any]:
    """Read a question's form. Fields and choices go by number, as their names are the agent's."""
    values = {
        field.name: _value(context, field, f"field-{number}")
        for number, field in enumerate(question.fields)
    }
    return {name: value for name, value in values.items() if value is not None}


def _value(context: PageContext, field: FormField, name: str) -> Any:
    translator, typed = context.translator, _typed(context, name)
    if not typed:
        if field.required:
            raise BadInput(translator("web.required", field=field.label))
        return None
    if field.type == "boolean":
        return typed == "yes"
    if field.choices:
        offered = {str(number): choice.value for number, choice in enumerate(field.choices)}
        if not set(picked := context.form.getlist(name)) <= offered.keys():
            raise BadInput(translator("web.not_offered", field=field.label))
        if field.type == "array":
            return [offered[number] for number in picked]
        typed = offered[typed]
        if field.type == "string":
            return typed
    elif field.type == "array":
        return [line.strip() for line in typed.splitlines() if line.strip()]
    try:
        return typed_value(attrs.evolve(field, choices=()), typed)
    except BadInput as error:
        raise BadInput(translator(f"web.not_{field.type}", field=field.label)) from error


def _typed(context: PageContext, name: str) -> str:
    if len(text := context.text(name)) > TYPED_LIMIT:
        raise BadInput(context.translator("web.too_long", most=TYPED_LIMIT))
    return text

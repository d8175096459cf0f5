"""Telling someone who is away: by mail, and by notifications to the services in `[notify]`.

`Alerts` sends everything in the background, and a failure only ever becomes a notice. `RunAlerts`
makes the alerts of one run.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import partial
from typing import Any

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Question
from linx.domain.config import NotifyConfig
from linx.domain.delivery.events import NoticeKind, PullRequestChanged, RunEvent
from linx.domain.delivery.issue import PullRequestStatus
from linx.domain.delivery.result import Alert, ApprovalAlert, GaveUpAlert, Mail, RunEndedAlert
from linx.domain.delivery.run_view import request_id
from linx.domain.delivery.work import RunSpec
from linx.domain.diagnosis import Diagnosis, diagnose
from linx.domain.errors import LinxError
from linx.domain.events import ApprovalRequired, InputRequired, SessionEvent
from linx.domain.masking import Secrets
from linx.domain.notify import Push, service_name
from linx.ports.clock import Clock
from linx.ports.loop_settings import SettingsFile
from linx.ports.notifier import MailNotSent, Notifier, Pusher
from linx.presentation.notices import compose, compose_push
from linx.presentation.wording import Language, Translator, duration
from linx.services.delivery.run import RunContext

# After this many notifications about requests in quick succession, there is one a minute.
MAX_PUSHES_AT_ONCE = 3
_PUSH_INTERVAL = 60
# Requests that come together share a message, and one that a program answers at once gets none.
_GATHER_SECONDS = 0.5


@attrs.frozen
class AlertContext:
    """The language of an alert, and who is told if its notification fails."""

    language: Language
    # Without it, a failure is a general notice.
    on_failure: Callable[[str], None] | None = None


@attrs.define(kw_only=True)
class Alerts:
    """Sends alerts as mail and as notifications, with secrets masked."""

    _settings: SettingsFile
    _notifier: Notifier
    _config: Callable[[], NotifyConfig]
    _pusher: Pusher
    # Whether `linx web` is running.
    _is_served: Callable[[], bool]
    _secrets: Secrets
    _clock: Clock
    _notice: Callable[[str], None]
    _sending: set[asyncio.Task[object]] = attrs.field(factory=set, init=False)
    # By the id of a request, what will announce it unless it is decided first.
    _announcing: dict[str, asyncio.Task[None]] = attrs.field(factory=dict, init=False)
    # The requests for the next notification.
    _due: dict[str, ApprovalAlert] = attrs.field(factory=dict, init=False)
    _push_lock: asyncio.Lock = attrs.field(factory=asyncio.Lock, init=False)
    # The timestamp before which no further request is announced.
    _quiet_until: float = attrs.field(default=0, init=False)

    def remote_answer_timeout(self) -> float:
        """Return the seconds that someone far from the terminal gets to answer: 0 if nobody can."""
        config = self._config()
        is_linked = config.link and config.wants(ApprovalAlert.topic)
        return config.wait if is_linked or self._is_served() else 0

    def post(self, alert: Alert, to: AlertContext) -> None:
        """Start to send a run's alert, in each way that the settings ask for."""
        self._start(self.mail(alert, to.language))
        if isinstance(alert, ApprovalAlert):
            self._schedule(alert, to, after=0)
        elif self._config().wants(alert.topic):
            self._start(self._push([alert], to))

    @contextlib.contextmanager
    def announcing(
        self, request: Approval | Question, workspace: str, at_hand: bool, language: Language
    ) -> Iterator[None]:
        """Announce a Session's request during the block.

        A person who may be `at_hand` first gets time to answer: at most half of what it has.
        """
        alert = ApprovalAlert(
            repo=workspace,
            task=None,
            request=request.message if isinstance(request, Question) else request.request.subject,
            expires=request.expires,
            request_id=request.id,
            is_question=isinstance(request, Question),
        )
        delay = self._config().delay if at_hand else 0
        if request.expires:
            delay = min(delay, (request.expires - request.created).total_seconds() / 2)
        self._schedule(alert, AlertContext(language), after=delay)
        try:
            yield
        finally:
            self.withdraw(request.id)

    def _schedule(self, alert: ApprovalAlert, to: AlertContext, *, after: float) -> None:
        """Send a notification of a request that still waits `after` some seconds."""
        if self._config().wants(alert.topic):
            task = asyncio.create_task(self._announce(alert, to, after))
            self._announcing[alert.request_id] = task
            task.add_done_callback(lambda _: self._announcing.pop(alert.request_id, None))

    async def mail(self, alert: Alert, language: Language) -> bool:
        """Mail the alert if the settings ask for it, and say whether it went."""
        try:
            settings, link = self._settings.read().mail, self._config().link
            if not (settings.enabled and alert.topic in settings.events):
                return False
            mail = compose(self._secrets.mask_all(alert), Translator(language), link)
            await self._notifier.send(mail, settings)
        except LinxError as error:
            self._notice(str(error))
            return False
        return True

    def withdraw(self, request_id: str) -> None:
        """Send no notification of a request, as it waits no more."""
        self._due.pop(request_id, None)
        if task := self._announcing.get(request_id):
            task.cancel()

    async def flush(self) -> None:
        """Wait for what is on its way."""
        await asyncio.gather(*self._sending)

    async def close(self) -> None:
        await cancel_and_wait(self._announcing.values())
        await self.flush()

    async def diagnose(self, test: Language | None) -> list[Diagnosis]:
        """Return a doctor's findings on notifications, and on a test in the language given."""
        settings = await diagnose("notifications", self._examine)
        found = [settings] if settings.detail else []
        if test:
            found.append(await diagnose("test notification", partial(self._push_test, test)))
        return found

    async def _examine(self) -> str:
        """Describe the notifications that are set up, if any, or raise why a URL is of no use."""
        config = self._config()
        if not config.urls:
            return ""
        _require_none(await self._pusher.check(config.urls))
        sent = f"{', '.join(config.events) or 'no events'} to {_names(config)}"
        if not (config.link and config.wants(ApprovalAlert.topic)):
            return sent if config.link else f"{sent}; no link, so they open no page"
        web = "is running" if self._is_served() else "is not running now"
        return f"{sent}; requests wait {duration(config.wait)} at {config.link}; `linx web` {web}"

    async def _push_test(self, language: Language) -> str:
        """Send a test notification and say where it went, or raise why it did not."""
        config, translator = self._config(), Translator(language)
        if not config.urls:
            raise LinxError("There is nowhere to send it. Set urls under [notify] in config.toml.")
        link = config.link and f"{config.link}/"
        body = f"{translator('push.test.body')}\n{link}".strip()
        push = Push(title=translator("push.test.title"), body=body, link=link)
        _require_none(await self._pusher.send(push, config.urls))
        return f"sent to {_names(config)}"

    async def send_test(self, language: Language = Language.EN) -> tuple[str, ...]:
        """Send a test mail and return its recipients, or raise MailNotSent."""
        settings, translate = self._settings.read().mail, Translator(language)
        if not settings.enabled:
            raise MailNotSent(f"mail is not enabled in {self._settings.path}")
        mail = Mail(subject=translate("mail.test.subject"), body=translate("mail.test.body"))
        await self._notifier.send(mail, settings)
        return settings.to

    def _start(self, sending: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(sending)
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)

    async def _announce(self, alert: ApprovalAlert, to: AlertContext, after: float) -> None:
        """Wait for the next notification, and send it unless another request's task has."""
        await self._clock.sleep(after)
        self._due[alert.request_id] = alert
        async with self._push_lock:
            if alert.request_id not in self._due:
                return
            # The clock may have been set back.
            quiet = min(self._quiet_until - self._clock.now().timestamp(), _PUSH_INTERVAL)
            await self._clock.sleep(max(quiet, _GATHER_SECONDS))
            now, saved_up = self._clock.now().timestamp(), MAX_PUSHES_AT_ONCE - 1
            since = min(max(self._quiet_until, now - saved_up * _PUSH_INTERVAL), now)
            self._quiet_until = since + _PUSH_INTERVAL
            self._start(self._push(list(self._due.values()), to))
            self._due.clear()

    async def _push(self, alerts: Sequence[Alert], to: AlertContext) -> None:
        config, translator = self._config(), Translator(to.language)
        push = compose_push(
            self._secrets.mask_all(alerts), translator, config.link, self._clock.now()
        )
        try:
            failures = await self._pusher.send(push, config.urls)
        except LinxError as error:
            failures = [str(error)]
        for failure in self._secrets.mask_all(failures):
            if to.on_failure:
                to.on_failure(failure)
            else:
                self.report(failure, to.language)

    def report(self, failure: str, language: Language) -> None:
        """Give general notice of a notification that failed."""
        self._notice(Translator(language)(f"notice.{NoticeKind.NOT_NOTIFIED}", detail=failure))


def _names(config: NotifyConfig) -> str:
    return ", ".join(map(service_name, config.urls))


def _require_none(failures: Sequence[str]) -> None:
    if failures:
        raise LinxError(f"{'; '.join(failures)}. Check urls under [notify] in config.toml.")


class RunAlerts:
    """Makes one run's alerts, and gives notice in the run of those that could not be sent.

    The analysis before a run is not `recorded`, so it has no page and no list of what needs
    attention.
    """

    def __init__(
        self, alerts: Alerts, spec: RunSpec, run_context: RunContext, *, recorded: bool
    ) -> None:
        self._alerts, self._run_context = alerts, run_context
        self._repo, self._branch = spec.project or spec.workspace, spec.options.branch or ""
        self._run_id, self._on_cluster = run_context.run.id if recorded else "", spec.on_cluster
        self._to = AlertContext(Language(spec.options.language), self._on_failure)
        self._failures: set[str] = set()
        self._pull_request: PullRequestStatus | None = None
        run_context.subscribe(self._on_event)

    def remote_answer_timeout(self) -> float:
        return self._alerts.remote_answer_timeout()

    def opened(self, task_id: str | None, event: ApprovalRequired | InputRequired) -> None:
        """Tell of a request or a question that waits."""
        alert = ApprovalAlert(
            repo=self._repo,
            task=task_id,
            request=event.message,
            expires=event.expires,
            request_id=request_id(event) or "",
            is_question=isinstance(event, InputRequired),
            branch=self._branch,
        )
        self._alerts.post(alert, self._to)

    def closed(self, event: SessionEvent) -> None:
        """Take back what has not been sent about the request that the event decides."""
        if id := request_id(event):
            self._alerts.withdraw(id)

    def post(self, alert: GaveUpAlert | RunEndedAlert) -> None:
        if isinstance(alert, RunEndedAlert):
            alert = attrs.evolve(alert, pull_request=self._pull_request)
        alert = attrs.evolve(
            alert,
            repo=self._repo,
            branch=self._branch,
            run_id=self._run_id,
            on_cluster=self._on_cluster,
        )
        self._alerts.post(alert, self._to)

    async def flush(self) -> bool:
        """Wait for what is on its way, and return whether that gave notice of a failure."""
        known = len(self._failures)
        await self._alerts.flush()
        return len(self._failures) > known

    def _on_event(self, event: RunEvent) -> None:
        if isinstance(event, PullRequestChanged):
            self._pull_request = event.pull_request

    def _on_failure(self, failure: str) -> None:
        if failure in self._failures:
            return
        self._failures.add(failure)
        if self._run_id and not self._run_context.run.done:
            self._run_context.notice(NoticeKind.NOT_NOTIFIED, failure)
        else:
            self._alerts.report(failure, self._to.language)

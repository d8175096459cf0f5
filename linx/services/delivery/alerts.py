"""Mail about a run, for those who asked for it in their settings."""

from collections.abc import Callable

from linx.domain.delivery.result import Alert, Mail
from linx.domain.errors import LinxError
from linx.domain.masking import Secrets
from linx.ports.loop_settings import SettingsFile
from linx.ports.notifier import MailNotSent, Notifier
from linx.presentation.notices import compose
from linx.presentation.wording import Language, Translator


class Alerts:
    """Sends alerts as mail, with secrets masked."""

    def __init__(
        self,
        settings: SettingsFile,
        notifier: Notifier,
        secrets: Secrets,
        notice: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._notifier = notifier
        self._secrets = secrets
        self._notice = notice

    async def send(self, alert: Alert, language: Language = Language.EN) -> bool:
        """Mail the alert if the settings ask for it, and say whether it went.

        A failure becomes a notice: it never changes the outcome of a run.
        """
        try:
            settings = self._settings.read().mail
            if not (settings.enabled and alert.topic in settings.events):
                return False
            mail = compose(self._secrets.mask_all(alert), Translator(language))
            await self._notifier.send(mail, settings)
        except LinxError as error:
            self._notice(str(error))
            return False
        return True

    async def send_test(self, language: Language = Language.EN) -> tuple[str, ...]:
        """Send a test mail and return its recipients, or raise MailNotSent."""
        settings, translate = self._settings.read().mail, Translator(language)
        if not settings.enabled:
            raise MailNotSent(f"mail is not enabled in {self._settings.path}")
        mail = Mail(subject=translate("mail.test.subject"), body=translate("mail.test.body"))
        await self._notifier.send(mail, settings)
        return settings.to

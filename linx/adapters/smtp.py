"""Mail through an SMTP server."""

import asyncio
from typing import TYPE_CHECKING

from linx.domain.delivery.alerts import Mail
from linx.domain.loop.settings import MailSettings, Smtp
from linx.ports.notifier import MailNotSent

if TYPE_CHECKING:
    import ssl
    from email.message import EmailMessage


class SmtpNotifier:
    async def send(self, mail: Mail, settings: MailSettings) -> None:
        if settings.fault:
            raise MailNotSent(settings.fault)
        try:
            refused = await asyncio.to_thread(_deliver, _message(mail, settings), settings.smtp)
        except (OSError, ValueError) as error:
            raise MailNotSent(f"{settings.smtp.host}:{settings.smtp.port}: {error}") from error
        if refused:
            raise MailNotSent(f"the server refused {', '.join(refused)}")


def _message(mail: Mail, settings: MailSettings) -> "EmailMessage":
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    message = EmailMessage()
    message["Subject"] = " ".join(mail.subject.split())
    message["From"] = settings.sender
    message["To"] = ", ".join(settings.to)
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain="linx.invalid")
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(mail.body.encode(errors="replace").decode(), cte="quoted-printable")
    return message


def _tls(smtp: Smtp) -> "ssl.SSLContext":
    import ssl

    from linx.adapters.network import BadNetworkSettings, tls_context

    try:
        context = tls_context()
    except BadNetworkSettings as error:
        raise MailNotSent(str(error)) from error
    if not smtp.reject_unauthorized:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _deliver(message: "EmailMessage", smtp: Smtp) -> list[str]:
    import smtplib

    # Naming ourselves saves a look-up of this machine's name, which can take many seconds.
    address = (smtp.host, smtp.port, "localhost")
    if smtp.secure and not smtp.starttls:
        server: smtplib.SMTP = smtplib.SMTP_SSL(
            *address, timeout=smtp.timeout_seconds, context=_tls(smtp)
        )
    else:
        server = smtplib.SMTP(*address, timeout=smtp.timeout_seconds)
    with server:
        if smtp.starttls:
            server.starttls(context=_tls(smtp))
        if smtp.username:
            server.login(smtp.username, smtp.password)
        return list(server.send_message(message))

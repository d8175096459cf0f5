"""Mail through an SMTP server."""

import asyncio
import re
from typing import TYPE_CHECKING

from linx.domain.delivery.result import Mail
from linx.domain.login import is_loopback
from linx.domain.loop.settings import MailSettings, Smtp
from linx.ports.notifier import MailNotSent

if TYPE_CHECKING:
    import smtplib
    import ssl
    from email.message import EmailMessage

# What OpenSSL's releases say when a handshake is answered in plain text.
_PLAIN_GREETING = re.compile("wrong version number|record layer failure|packet length too long")


class SmtpNotifier:
    async def send(self, mail: Mail, settings: MailSettings) -> None:
        if settings.problem:
            raise MailNotSent(settings.problem)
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


def _deliver(message: "EmailMessage", smtp: Smtp) -> list[str]:
    """Send the message, and return the recipients that the server refused."""
    import smtplib
    import ssl

    # Naming ourselves saves a look-up of this machine's name, which can take many seconds.
    address = (smtp.host, smtp.port, "localhost")
    if smtp.secure and not smtp.starttls:
        context = _tls_context(verify=smtp.reject_unauthorized)
        try:
            encrypted = smtplib.SMTP_SSL(*address, timeout=smtp.timeout_seconds, context=context)
        except ssl.SSLError as error:
            # The port does not tell: 587 takes STARTTLS at most providers, and TLS at some.
            if not _PLAIN_GREETING.search(str(error)):
                raise
        else:
            with encrypted:
                return _submit(encrypted, message, smtp)
    with smtplib.SMTP(*address, timeout=smtp.timeout_seconds) as server:
        _start_tls(server, smtp)
        return _submit(server, message, smtp)


def _start_tls(server: "smtplib.SMTP", smtp: Smtp) -> None:
    """Encrypt the connection if the server offers to. Raise if it must be, and cannot."""
    sends_password_away = bool(smtp.username) and not is_loopback(smtp.host.lower())
    required = smtp.secure or smtp.starttls or sends_password_away
    server.ehlo_or_helo_if_needed()
    if server.has_extn("starttls"):
        # Where plain text would do, so does the self-signed certificate that most relays have.
        server.starttls(context=_tls_context(verify=required and smtp.reject_unauthorized))
    elif required:
        raise MailNotSent(
            f"{smtp.host}:{smtp.port} offers no STARTTLS, so it was sent no password and no mail. "
            "Set smtp.port to one with TLS, usually 465 or 587."
        )


def _submit(server: "smtplib.SMTP", message: "EmailMessage", smtp: Smtp) -> list[str]:
    if smtp.username:
        server.login(smtp.username, smtp.password)
    return list(server.send_message(message))


def _tls_context(*, verify: bool) -> "ssl.SSLContext":
    import ssl

    from linx.adapters.system.network import BadNetworkSettings, tls_context

    try:
        context = tls_context()
    except BadNetworkSettings as error:
        raise MailNotSent(str(error)) from error
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context

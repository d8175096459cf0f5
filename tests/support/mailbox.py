"""A real SMTP server on loopback, in each of the three ways that people secure one."""

import asyncio
import contextlib
import email
import email.policy
import ssl

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

USER, PASSWORD = "bot@example.test", "planted-mail-password-42"
REMOTE_HOST = "mail.example.test"


class Mailbox:
    def __init__(self, security, authority):
        self.security, self.authority = security, authority
        self.port, self.raw, self.recipients, self.encrypted = 0, [], [], []
        self.logins = 0

    @property
    def mails(self):
        return [email.message_from_bytes(raw, policy=email.policy.default) for raw in self.raw]

    def settings(self, smtp=(), **email):
        """What settings.json would hold."""
        server = {
            "host": "127.0.0.1",
            "port": self.port,
            "secure": self.security == "tls",
            "starttls": self.security == "starttls",
            "username": USER,
            "password": PASSWORD,
        }
        whole = {"enabled": True, "to": ["me@example.test"], "smtp": server | dict(smtp), **email}
        return {"notifications": {"email": whole}}

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins += 1
        known = (login.login, login.password) == (USER.encode(), PASSWORD.encode())
        return AuthResult(success=known, handled=False, auth_data=login)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.raw.append(envelope.content)
        self.recipients.append(envelope.rcpt_tos)
        self.encrypted.append(server.transport.get_extra_info("ssl_object") is not None)
        return "250 OK"


@contextlib.asynccontextmanager
async def mailbox(folder, security="plain"):
    """`security` is plain, tls, starttls, or offered: STARTTLS that a client may leave out.

    SSL_CERT_FILE=`authority` makes a client trust it.
    """
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", REMOTE_HOST).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    box = Mailbox(security, str(folder / "authority.pem"))

    def protocol():
        return SMTP(
            box,
            hostname="localhost",
            tls_context=context if security in ("starttls", "offered") else None,
            require_starttls=security == "starttls",
            authenticator=box.authenticate,
            auth_require_tls=False,
        )

    tls = context if security == "tls" else None
    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, ssl=tls)
    box.port = server.sockets[0].getsockname()[1]
    async with server:
        yield box

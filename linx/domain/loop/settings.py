"""What the user's own `~/.helloloop/settings.json` says."""

from collections.abc import Mapping
from enum import StrEnum

import attrs

from linx.domain.delivery.result import GaveUpAlert


@attrs.frozen(kw_only=True)
class Smtp:
    """A mail server and its login.

    `secure` requires TLS, from the first byte or by STARTTLS; `starttls` only the latter.
    """

    host: str = ""
    port: int = 465
    secure: bool = True
    starttls: bool = False
    username: str = ""
    password: str = attrs.field(default="", repr=False)
    timeout_seconds: float = 30
    reject_unauthorized: bool = True


@attrs.frozen(kw_only=True)
class MailSettings:
    enabled: bool = False
    to: tuple[str, ...] = ()
    sender: str = ""
    events: tuple[str, ...] = (GaveUpAlert.topic,)
    smtp: Smtp = Smtp()
    # Variables that `usernameEnv` or `passwordEnv` name, and that are not set.
    unset: tuple[str, ...] = ()

    @property
    def problem(self) -> str | None:
        """Why these settings cannot send mail, or None if they look complete."""
        needed = {"smtp.host": self.smtp.host, "to": self.to, "from": self.sender}
        if self.unset:
            return f"the variable {self.unset[0]} is not set"
        if missing := [name for name, value in needed.items() if not value]:
            return f"notifications.email has no {', '.join(missing)}"
        return None


@attrs.frozen(kw_only=True)
class LoopSettings:
    default_engine: str = ""
    last_selected_engine: str = ""
    # By repo. It is kept here because a file inside a repo never chooses a program.
    confirmed_engines: Mapping[str, str] = attrs.field(factory=dict)
    mail: MailSettings = MailSettings()


class Recommendation(StrEnum):
    """Why an engine is recommended, the strongest reason first."""

    PROJECT_DEFAULT = "project_default"
    PROJECT_LAST = "project_last"
    USER_DEFAULT = "user_default"
    USER_LAST = "user_last"
    HOST = "host"
    FIRST = "first"


@attrs.frozen(kw_only=True)
class EngineOffer:
    available: tuple[str, ...]
    recommended: str
    reason: Recommendation

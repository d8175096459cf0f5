"""`~/.helloloop/settings.json`, shared with HelloLoop."""

import re
from collections.abc import Mapping
from pathlib import Path

from linx._util.json_data import Fields
from linx.adapters.system.config import read_settings, update_object
from linx.adapters.system.files import private_folder, writing
from linx.domain.delivery.result import TOPICS
from linx.domain.loop.settings import LoopSettings, MailSettings, Smtp
from linx.domain.masking import Secrets


class JsonSettings:
    """Reads the user's settings for the loop, and saves their choice of engine."""

    def __init__(self, user_home: Path, env: Mapping[str, str], secrets: Secrets) -> None:
        folder = Path(env.get("HELLOLOOP_HOME") or user_home / ".helloloop")
        file = Path(env.get("HELLOLOOP_SETTINGS_FILE") or folder / "settings.json")
        self._file = file.expanduser().absolute()
        self._env = env
        self._secrets = secrets

    @property
    def path(self) -> str:
        return str(self._file)

    def read(self) -> LoopSettings:
        return read_settings(self._file, lambda keys: self._settings(Fields(keys)))

    def remember_engine(self, engine: str, repo: str) -> None:
        known = self.read()
        if known.last_selected_engine == known.confirmed_engines.get(repo) == engine:
            return
        from filelock import FileLock

        private_folder(self._file.parent)
        with writing(self._file), FileLock(f"{self._file}.lock"):
            confirmed = {**self.read().confirmed_engines, repo: engine}
            keys = {"lastSelectedEngine": engine, "confirmedEngines": confirmed}
            update_object(self._file, keys, mode=0o600)

    def _settings(self, top: Fields) -> LoopSettings:
        engines = top.child("confirmedEngines")
        return LoopSettings(
            default_engine=top.text("defaultEngine"),
            last_selected_engine=top.text("lastSelectedEngine"),
            confirmed_engines={repo: engines.text(repo) for repo in engines.data},
            mail=self._mail(top.child("notifications").child("email")),
        )

    def _mail(self, email: Fields) -> MailSettings:
        smtp, usual = email.child("smtp"), Smtp()
        variables = {name: smtp.text(f"{name}Env") for name in ("username", "password")}
        login = {name: smtp.text(name) or self._env.get(v, "") for name, v in variables.items()}
        self._secrets.add(login["password"])
        events = email.texts("events") if email.has("events") else MailSettings().events
        if unknown := set(events) - set(TOPICS):
            raise email.wrong("events", f"some of {', '.join(TOPICS)}", min(unknown))
        if (port := smtp.count("port", usual.port, least=1)) >= 2**16:
            raise smtp.wrong("port", "a port number", port)
        addresses = map(str.strip, re.split("[,;，；]", ",".join(email.texts("to"))))
        return MailSettings(
            enabled=email.flag("enabled", False),
            to=tuple(filter(None, addresses)),
            sender=email.text("from") or login["username"],
            events=events,
            unset=tuple(v for name, v in variables.items() if v and not login[name]),
            smtp=Smtp(
                host=smtp.text("host"),
                port=port,
                secure=smtp.flag("secure", usual.secure),
                starttls=smtp.flag("starttls", usual.starttls),
                username=login["username"],
                password=login["password"],
                timeout_seconds=smtp.number("timeoutSeconds", usual.timeout_seconds, least=0.001),
                reject_unauthorized=smtp.flag("rejectUnauthorized", usual.reject_unauthorized),
            ),
        )

"""`~/.helloloop/settings.json`, shared with HelloLoop."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from linx.adapters.files import private_folder, write_atomically, writing
from linx.adapters.json_file import read_object
from linx.domain.alerts import TOPICS
from linx.domain.errors import BadInput
from linx.domain.loop_settings import LoopSettings, MailSettings, Smtp
from linx.domain.masking import Secrets

_SHAPES = {
    str: "text in quotes",
    bool: "true or false",
    float: "a number above 0",
    dict: "an object, {...}",
    tuple: 'a list such as ["a", "b"]',
}


class JsonSettings:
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
        top = _Section(read_object(self._file))
        try:
            engines = top.section("confirmedEngines")
            return LoopSettings(
                default_engine=top.get("defaultEngine", ""),
                last_selected_engine=top.get("lastSelectedEngine", ""),
                confirmed_engines={repo: engines.get(repo, "") for repo in engines.data},
                mail=self._mail(top.section("notifications").section("email")),
            )
        except ValueError as error:
            raise BadInput(f"In {self._file}, {error}. Correct it, then retry.") from error

    def remember_engine(self, engine: str, repo: str) -> None:
        from filelock import FileLock

        private_folder(self._file.parent)
        with writing(self._file), FileLock(f"{self._file}.lock"):
            confirmed = {**self.read().confirmed_engines, repo: engine}
            data = read_object(self._file)
            changed = data | {"lastSelectedEngine": engine, "confirmedEngines": confirmed}
            if changed != data:
                text = json.dumps(changed, indent=2, ensure_ascii=False)
                write_atomically(self._file, text + "\n")

    def _mail(self, email: "_Section") -> MailSettings:
        smtp, usual = email.section("smtp"), Smtp()
        login, unset = {}, []
        for name in ("username", "password"):
            variable = smtp.get(f"{name}Env", "")
            login[name] = smtp.get(name, "") or self._env.get(variable, "")
            if variable and not login[name]:
                unset.append(variable)
        self._secrets.add(login["password"])
        events = email.get("events", MailSettings().events)
        if unknown := set(events) - set(TOPICS):
            raise ValueError(f"{email.name}events has {min(unknown)}; use {', '.join(TOPICS)}")
        if (port := smtp.get("port", float(usual.port))) not in range(2**16):
            raise ValueError(f"{smtp.name}port must be a port number")
        return MailSettings(
            enabled=email.get("enabled", False),
            to=email.get("to", ()),
            sender=email.get("from", "") or login["username"],
            events=events,
            unset=tuple(unset),
            smtp=Smtp(
                host=smtp.get("host", "").strip(),
                port=int(port),
                secure=smtp.get("secure", usual.secure),
                starttls=smtp.get("starttls", usual.starttls),
                username=login["username"],
                password=login["password"],
                timeout_seconds=smtp.get("timeoutSeconds", float(usual.timeout_seconds)),
                reject_unauthorized=smtp.get("rejectUnauthorized", usual.reject_unauthorized),
            ),
        )


class _Section:
    """One object of the file. A value must have the shape of its default, or ValueError."""

    def __init__(self, data: dict[str, Any], name: str = "") -> None:
        self.data, self.name = data, name

    def section(self, key: str) -> "_Section":
        return _Section(self.get(key, {}), f"{self.name}{key}.")

    def get(self, key: str, default: Any) -> Any:
        value = self.data.get(key)
        match default, value:
            case _, None:
                return default
            case tuple(), str():
                return tuple(item.strip() for item in re.split("[,;]", value) if item.strip())
            case tuple(), list() if all(isinstance(item, str) for item in value):
                return tuple(value)
            case float(), int() | float() | str() if _is_positive(value):
                return float(value)
            case (str(), str()) | (bool(), bool()) | (dict(), dict()):
                return value
        raise ValueError(f"{self.name}{key} must be {_SHAPES[type(default)]}")


def _is_positive(number: object) -> bool:
    return bool(re.fullmatch(r"\d{1,9}(\.\d+)?", str(number))) and float(str(number)) > 0

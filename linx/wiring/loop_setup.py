"""The adapters around the loop: folders, the user's settings and mail."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from linx.adapters.folders import LocalFolders
from linx.adapters.json_files import read_object
from linx.adapters.loop_settings import JsonSettings
from linx.adapters.smtp import SmtpNotifier
from linx.domain.errors import BadInput
from linx.services.alerts import Alerts
from linx.services.discovery import Discovery
from linx.services.loop_setup import LoopSetup

if TYPE_CHECKING:
    from linx.wiring import Wiring


def loop_setup(w: "Wiring") -> LoopSetup:
    settings = JsonSettings(w.homes.user, w.env, w.secrets)
    # Reading makes the mail password a known secret before any check could inherit it.
    # A damaged file is reported by whatever needs its contents.
    with contextlib.suppress(BadInput):
        settings.read()
    return LoopSetup(
        discovery=Discovery(LocalFolders(w.homes.user), w.homes.user, _saved_docs),
        alerts=Alerts(settings, SmtpNotifier(), w.secrets, w.notice),
    )


def _saved_docs(repo: str) -> list[str]:
    return list(read_object(Path(repo, ".helloloop", "project.json")).get("requiredDocs") or ())

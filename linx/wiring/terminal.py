"""What the full screen needs besides a Conversation."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from linx.adapters.system.editor import LocalEditorServices
from linx.ports.desk import EditorServices

if TYPE_CHECKING:
    from linx.ports.prompter import Prompter
    from linx.services.conversation.first_run import FirstRun
    from linx.wiring import Wiring


def desk(w: "Wiring") -> EditorServices:
    return LocalEditorServices(w.homes.linx, w.env, w.secrets, lambda: w.runner)


def first_run(w: "Wiring", prompter: "Prompter", say: Callable[[str], None]) -> "FirstRun":
    from linx.services.conversation.first_run import FirstRun

    return FirstRun(
        models=w.models,
        providers=w.providers,
        account=w.account,
        backends=lambda: w.backends,
        editor=desk(w),
        prompter=prompter,
        say=say,
    )

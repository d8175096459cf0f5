"""The slash commands about files: `/undo`, `/redo`, `/diff` and `/export`."""

from linx.domain.conversation import CommandOutput
from linx.domain.errors import BadInput
from linx.services.conversation.conversation import Conversation

# In characters. The rest of a longer patch is left out.
DIFF_LIMIT = 500_000


async def undo(c: Conversation, argument: str) -> None:
    await _reverse(c, argument, "undo")


async def redo(c: Conversation, argument: str) -> None:
    await _reverse(c, argument, "redo")


async def _reverse(c: Conversation, argument: str, name: str) -> None:
    from linx.presentation.undo_replies import reversed_turn

    if argument:
        raise BadInput(f"Usage: /{name}. It goes one turn at a time.")
    if c.busy or c.has_workers:
        raise BadInput(f"Files may still be changing. Wait or stop the work, then /{name}.")
    c.say(reversed_turn(await (c.session.undo() if name == "undo" else c.session.redo())))


async def diff(c: Conversation, argument: str) -> None:
    if argument.lower() not in ("", "all", "session"):
        raise BadInput("Usage: /diff [all]")
    if not (patch := await c.session.diff(whole=bool(argument))):
        c.say("No turn has changed a file, apart from any that you took back.")
        return
    shown = patch if len(patch) <= DIFF_LIMIT else patch[: patch.rfind("\n", 0, DIFF_LIMIT) + 1]
    c.emit(CommandOutput(shown, language="diff"))
    if shown != patch:
        c.say(f"The diff is cut at {DIFF_LIMIT:,} characters. See `git diff` for the rest.")


async def export(c: Conversation, argument: str) -> None:
    is_quoted = len(argument) > 2 and argument[0] == argument[-1] and argument[0] in "'\""
    path = await c.session.export(argument[1:-1] if is_quoted else argument or None)
    running = " The turn that is running is not in it." if c.session.busy else ""
    c.say(f"Exported the Thread to {path}.{running}")

"""Symphony inside a Conversation: switching it, and what is said about it."""

from typing import TYPE_CHECKING

from linx._util.text import is_yes
from linx.domain.errors import BadInput
from linx.domain.session import BUILT_IN

if TYPE_CHECKING:
    from linx.services.conversation.conversation import Conversation

_ON = "Symphony is on: tell the Secretary an objective, and it hands that to workers."


async def symphony_command(c: "Conversation", argument: str) -> None:
    word = argument.lower() or "on"
    if word not in ("on", "off", "status"):
        raise BadInput(
            "Usage: /symphony [on|off|status]. Switch it on, then send the objective as a message."
        )
    if c.session.record.backend != BUILT_IN or not c.options.agent.tools:
        raise BadInput("Symphony is the Secretary's. Start it with plain `linx`, then /symphony.")
    if word != "status":
        await c.session.switch(symphony=word == "on")
    if word == "off":
        await c.symphony.stop()
    unfinished = await c.symphony.unfinished()
    state = _ON if c.session.record.symphony else "Symphony is off."
    c.say("\n".join([state, *map(str, unfinished if word != "off" else ())]))
    for each in unfinished if word == "on" else ():
        if not each.at_work:
            await _offer(c, each.issue.id, each.issue.title)


async def _offer(c: "Conversation", issue_id: str, title: str) -> None:
    if c.prompter is None or not c.options.interactive:
        c.say(f"To go on with {title!r}, ask the Secretary to resume it.")
    elif is_yes(await c.prompter.ask(f"Resume {title!r}? [y/N] ") or ""):
        await c.symphony.resume(issue_id)

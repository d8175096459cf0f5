"""`/handoff`: the Session goes on on a cluster, and ends here."""

from linx._util.text import is_yes
from linx.domain.errors import BadInput
from linx.domain.session import Handoff
from linx.services.conversation.conversation import Conversation


async def command(c: Conversation, argument: str) -> None:
    if not argument:
        raise BadInput("Usage: /handoff NAME [TEXT]. NAME is a [clusters.NAME] of config.toml.")
    if c.has_workers:
        raise BadInput("Workers report to this Thread. Wait, or stop them with /symphony off.")
    cluster, *text = argument.split(maxsplit=1)
    handoffs = c.parts.handoffs()

    async def prepare() -> tuple[Handoff, str]:
        waiting = c.queues.waiting
        words = "\n\n".join([*(each.text for each in waiting), *text])
        files = [file for each in waiting for file in each.files]
        handoff = await handoffs.prepare(c.session, c.options, cluster, words, files)
        return handoff, await handoffs.sheet(c.session, handoff)

    # Before the turn is stopped, so that a wrong name or a cluster that is down costs nothing.
    handoff, sheet = await prepare()
    if c.busy:
        await c.halt()
        handoff, sheet = await prepare()
    c.say(sheet)
    person = c.prompter if c.options.interactive else None
    if person and not is_yes(await person.ask(handoffs.translator("away.ask")) or ""):
        c.say(handoffs.translator("away.stays"))
        return
    sent = ""
    try:
        sent = await handoffs.send(c.session, handoff)
    finally:
        # Also after a failure that leaves it open whether a worker gets the run.
        if await handoffs.is_away(handoff):
            c.exit_message = sent or handoffs.translator("away.in_doubt", cluster=cluster)
            c.say(c.exit_message)
            c.clear_queues()
            c.end()

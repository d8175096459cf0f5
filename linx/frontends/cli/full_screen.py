"""`linx` on a terminal, from the first frame to the line that says how to resume."""

import contextlib

import attrs

from linx.client import Client
from linx.frontends.cli import output
from linx.frontends.tui import items
from linx.frontends.tui.chat import Chat
from linx.frontends.tui.terminal import Terminal, typed_ahead
from linx.ports.session import SessionOptions


async def run(
    client: Client, options: SessionOptions, *, prompt: str | None, pick_resume: bool
) -> int:
    """However it ends, the terminal is restored first, and then the Session is saved."""
    terminal = Terminal()
    chat = Chat(client, terminal)
    *lines, draft = typed_ahead().split("\n")
    for text in filter(str.strip, [prompt or "", *filter(str.isprintable, lines)]):
        chat.outbox.add(text)
    chat.composer.editor.set(draft if draft.isprintable() else "")
    async with contextlib.AsyncExitStack() as ending:
        ending.callback(_part, client, chat)
        with contextlib.ExitStack() as shown:
            shown.callback(client.on_notice(lambda text: chat.stage.show(items.warning(text))))
            shown.callback(client.account.subscribe(terminal.redraw))
            await terminal.show(chat, _converse(client, chat, options, pick_resume, ending))
    return 130 if chat.interrupted else 0


async def _converse(
    client: Client,
    chat: Chat,
    wanted: SessionOptions,
    pick_resume: bool,
    ending: contextlib.AsyncExitStack,
) -> None:
    stage = chat.stage
    stage.attempt(chat.composer.load_history())
    if pick_resume:
        wanted = attrs.evolve(wanted, resume=await client.pick_session(wanted, chat.dialogs))
        if wanted.resume is None:
            return
    options = await client.first_run(wanted, chat.dialogs, stage.say)
    if options is None:
        return
    conversation = client.conversation(options, chat.dialogs)
    stage.follow(conversation)
    await ending.enter_async_context(conversation)
    chat.dialogs.rings = True
    conversation.warm_up()
    stage.attempt(chat.outbox.serve(conversation))
    await conversation.ended.wait()


def _part(client: Client, chat: Chat) -> None:
    conversation, draft = chat.stage.conversation, chat.composer.editor.text
    queued = (*conversation.queues.steers, *conversation.queues.follow_ups) if conversation else ()
    # After SIGHUP there is no terminal to write to.
    with contextlib.suppress(OSError):
        for text in filter(str.strip, (*queued, *chat.outbox.unsent, draft)):
            output.warning(f"Not sent: {client.mask(text)}")
        if conversation and conversation.resume_command:
            output.notice(f"Resume with: {conversation.resume_command}", None)
    if draft.strip():
        client.desk.remember(draft)

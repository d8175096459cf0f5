"""A Session on the full screen, from the first frame to the line that says how to resume."""

import asyncio
import contextlib
import gc
import importlib
import sys
from collections.abc import Sequence

import attrs

from linx.app import App
from linx.domain.thread import Attachment
from linx.frontends.cli import output
from linx.frontends.tui import items
from linx.frontends.tui.chat import ChatScreen
from linx.frontends.tui.code import highlight
from linx.frontends.tui.terminal import Terminal, typed_ahead
from linx.ports.session import SessionOptions

# What the screen itself loads with its first event and its first reply.
_MODULES_AHEAD = ("linx.domain.delivery.events", "linx.frontends.tui.markdown")


async def run(
    app: App,
    options: SessionOptions,
    *,
    prompt: str | None,
    files: Sequence[Attachment] = (),
    pick_resume: bool,
) -> int:
    """Show the screen until the Conversation ends, and return the exit code.

    However it ends, the terminal is restored first, and then the Session is saved.
    """
    terminal = Terminal()
    chat = ChatScreen(app, terminal)
    *lines, draft = typed_ahead().split("\n")
    chat.composer.put_back("", files)
    for text in filter(str.strip, [prompt or "", *filter(str.isprintable, lines)]):
        chips = chat.composer.take_chips() if chat.view.takes_files(text) else ()
        chat.input_queue.add(text, chips=chips)
    chat.composer.editor.set(draft if draft.isprintable() else "")
    async with contextlib.AsyncExitStack() as ending:
        ending.callback(_after_exit, app, chat)
        with contextlib.ExitStack() as shown:
            shown.callback(app.on_notice(lambda text: chat.view.show(items.warning(text))))
            shown.callback(app.account.subscribe(terminal.redraw))
            await terminal.show(chat, _run_conversation(app, chat, options, pick_resume, ending))
    return 130 if chat.interrupted else 0


async def _run_conversation(
    app: App,
    chat: ChatScreen,
    wanted: SessionOptions,
    pick_resume: bool,
    ending: contextlib.AsyncExitStack,
) -> None:
    """Open the Conversation behind a screen that is already drawn, and wait for its end."""
    view = chat.view
    await _load_ahead([*app.modules_ahead(wanted), *_MODULES_AHEAD])
    await app.require_sandbox(wanted)
    view.run_in_background(chat.composer.load_history())
    if pick_resume:
        wanted = attrs.evolve(wanted, resume=await app.pick_session(wanted, chat.dialogs))
        if wanted.resume is None:
            return
    options = await app.first_run(wanted, chat.dialogs, view.show_text)
    if options is None:
        return
    conversation = app.conversation(options, chat.dialogs)
    view.follow(conversation)
    await ending.enter_async_context(conversation)
    chat.dialogs.rings = True
    conversation.warm_up()
    view.run_in_background(chat.input_queue.serve(conversation))
    await conversation.ended.wait()


async def _load_ahead(modules: Sequence[str]) -> None:
    """Import modules in a thread. On the event loop, keys would wait a fifth of a second."""
    # A key waits for its turn after each system call, and for any search for garbage. So both are
    # made short, and what is loaded by now is never searched again.
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(5_000, 2)
    for module in modules:
        await asyncio.to_thread(importlib.import_module, module)
    # Of the usual languages, this one's highlighting takes the longest to set up.
    await asyncio.to_thread(highlight, "", "python")
    gc.freeze()


def _after_exit(app: App, chat: ChatScreen) -> None:
    """Print what was not sent and how to resume, and keep the draft in the history."""
    conversation, draft = chat.view.conversation, chat.composer.editor.text
    queued = (*conversation.queues.steers, *conversation.queues.follow_ups) if conversation else ()
    # After SIGHUP there is no terminal to write to.
    with contextlib.suppress(OSError):
        for text in filter(str.strip, (*queued, *chat.input_queue.unsent, draft)):
            output.warning(f"Not sent: {text}")
        if conversation and conversation.exit_message:
            output.notice(conversation.exit_message, None)
        if conversation and conversation.resume_command:
            output.notice(f"Resume with: {conversation.resume_command}", None)
    if draft.strip():
        app.editor.remember(draft)

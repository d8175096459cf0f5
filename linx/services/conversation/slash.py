"""What each of linx's slash commands does.

Their table is in `presentation/commands.py`, and their wording in `presentation/slash_replies.py`.
Those that control the agent are in `controls.py`.
"""

from collections.abc import Awaitable, Callable
from datetime import datetime

import attrs

from linx._util.text import is_yes
from linx.domain.conversation import PromptReturned
from linx.domain.errors import BadInput, NotFound
from linx.domain.session import BUILT_IN
from linx.domain.thread import Author
from linx.ports.identity import Dialogue
from linx.ports.session import Option, Prompter, SessionOptions
from linx.presentation import slash_replies as replies
from linx.presentation.commands import find_command
from linx.services.conversation import controls, file_commands, handoff, mcp
from linx.services.conversation.conversation import Conversation
from linx.services.session.sessions import Sessions

_SWITCH = {"on": True, "off": False}


def _usage(name: str) -> BadInput:
    command = find_command(name)
    assert command is not None
    return BadInput(f"Usage: {command.usage}")


async def _help(c: Conversation, argument: str) -> None:
    custom = c.parts.expander(c.session, c.options).commands()
    rows = [(each.name, each.arguments, each.description) for each in custom.by_name.values()]
    own = replies.own_commands(with_shell=c.options.interactive and c.options.agent.tools)
    c.say(own + replies.custom_commands(rows, custom.problems))


async def _hotkeys(c: Conversation, argument: str) -> None:
    c.say(replies.keys(full_screen=c.options.pickers))


async def _commands(c: Conversation, argument: str) -> None:
    await c.session.start()
    offered = [(each.name, each.description) for each in c.session.commands]
    c.say(replies.agent_commands(c.session.record.backend, offered))


async def _threads(c: Conversation, text: str) -> None:
    sessions, now, picker = c.parts.sessions, c.parts.clock.now(), c.picker
    if text:
        matches, mask = await sessions.search(text), c.parts.secrets.mask
        found = [(each.session, replies.excerpt(mask(each.message.text), text)) for each in matches]
    else:
        found = [(record, "") for record in await sessions.recent()]
    if not found:
        c.say(replies.no_threads(text))
    elif picker is None:
        c.say(replies.thread_list(found, c.session.id, now))
    else:
        rows = [Option(*replies.thread_row(record, now, hit)) for record, hit in found]
        if id := await picker.choose(replies.PICK_THREAD, rows):
            await _use(c, id)


async def _new(c: Conversation, argument: str) -> None:
    record = c.session.record
    options = attrs.evolve(
        c.options,
        resume=None,
        backend=record.backend,
        cwd=record.workspace if c.options.agent.tools else None,
        model=record.model,
        model_options=record.options,
        agent_args=record.agent_args,
        mode=record.mode,
        auto=record.auto,
    )
    await c.switch_to(options)
    c.say(replies.thread_started(c.queues))


async def _use(c: Conversation, id: str) -> None:
    if not id:
        raise _usage("use")
    record = await c.parts.sessions.get(id)
    if record.id != c.session.id:
        backend = None if c.options.agent.tools else BUILT_IN
        own = attrs.evolve(
            c.options,
            cwd=None,
            model=None,
            system=None,
            agent_args=(),
            model_options={},
            mode=None,
            may_change_agent=False,
        )
        await c.switch_to(attrs.evolve(own, resume=record.id, backend=backend, auto=False))
    c.say(replies.thread_entered(record, c.queues))


async def _option(c: Conversation, argument: str) -> None:
    pairs = [word.partition("=") for word in argument.split()]
    if not all(equals for _, equals, _ in pairs):
        raise _usage("option")
    await c.session.set_options({key: value for key, _, value in pairs})
    record = c.session.record
    if record.backend == BUILT_IN:
        c.say(replies.model_options(attrs.asdict(c.parts.models().options(record.options))))
    else:
        c.say(replies.no_model_options(record.backend, c.session.effort))


def _dialogue(c: Conversation) -> Dialogue:
    if c.prompter is None:
        return Dialogue(show=c.say)
    return Dialogue(show=c.say, ask=c.prompter.ask, open_browser=c.options.interactive)


async def _login(c: Conversation, url: str) -> None:
    await c.parts.account.login(url or None, dialogue=_dialogue(c))
    await _reload_keys(c)


async def _logout(c: Conversation, argument: str) -> None:
    await c.parts.account.logout(dialogue=_dialogue(c))
    await _reload_keys(c)


async def _reload_keys(c: Conversation) -> None:
    if c.session.record.backend == BUILT_IN and not c.busy:
        await c.session.restart()


async def _session(c: Conversation, argument: str) -> None:
    await c.session.start()
    record, account = c.session.record, c.parts.account
    cost = c.parts.models().cost(record, await c.parts.sessions.every_message(record.thread_id))
    credential = c.session.credential
    sandbox = f"on: {c.parts.describe_sandbox()}" if c.session.sandboxed else "off"
    c.say(
        replies.session_facts(record, credential, cost, account.web_id, account.sync_state, sandbox)
    )


async def _auto(c: Conversation, argument: str) -> None:
    word = argument.lower()
    if word not in ("", "status"):
        await c.session.switch(auto=word != "off")
    if not c.session.record.auto:
        c.drop_auto_input()
    c.say(replies.auto_state(c.session.record.auto))
    if word not in ("", "status", *_SWITCH):
        c.send(argument)


async def _symphony(c: Conversation, argument: str) -> None:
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
    c.say(replies.symphony_state(c.session.record.symphony, () if word == "off" else unfinished))
    if word == "on":
        for each in unfinished:
            if not each.at_work:
                await _offer_to_resume(c, each.issue.id, each.issue.title)


async def _offer_to_resume(c: Conversation, issue_id: str, title: str) -> None:
    if c.prompter is None or not c.options.interactive:
        c.say(replies.how_to_resume_issue(title))
    elif is_yes(await c.prompter.ask(replies.ask_to_resume_issue(title)) or ""):
        await c.symphony.resume(issue_id)


async def _rewind(c: Conversation, argument: str) -> None:
    if argument and not (argument.isdecimal() and len(argument) < 10 and int(argument) > 0):
        raise _usage("rewind")
    await c.halt()
    turns, picker = argument or "1", c.picker
    prompts = [each for each in reversed(c.session.messages) if each.opens_turn]
    if not prompts:
        return c.say(replies.NOTHING_TO_REWIND)
    if picker and c.options.pickers and not argument:
        now = c.parts.clock.now()
        rows = [
            Option(*replies.rewind_row(back, prompt, now))
            for back, prompt in enumerate(prompts, start=1)
        ]
        if not (turns := await picker.choose(replies.PICK_REWIND, rows) or ""):
            return None
    if c.has_workers:
        # Or they would go on changing files for a message that was taken back.
        await c.symphony.stop()
        await c.wait_for_workers()
    dropped = await c.session.rewind(int(turns))
    if dropped[0].author is Author.USER:
        c.emit(PromptReturned(dropped[0].text, dropped[0].attachments))
    return c.say(replies.rewound(dropped[0], c.queues, may_undo=c.options.agent.tools))


async def _paste(c: Conversation, argument: str) -> None:
    """Raise BadInput, as only a front-end with an editor can run `/paste`."""
    if argument.lower() not in ("", "clear"):
        raise _usage("paste")
    raise BadInput("/paste works only at a terminal. Name the image with @PATH or -f PATH.")


async def _queue(c: Conversation, argument: str) -> None:
    match argument.lower():
        case "":
            c.say(replies.queue_list(c.queues))
        case "resume":
            c.resume_queues()
        case "clear":
            c.say(replies.queue_cleared(c.clear_queues()))
        case _:
            raise _usage("queue")


async def _grants(c: Conversation, argument: str) -> None:
    approvals, record = c.parts.approvals(), c.session.record
    grants = await approvals.grants(record.workspace, record.id)
    match argument.lower().split():
        case []:
            return c.say(replies.grant_list(grants))
        case ["revoke", "all"]:
            ids = [grant.id for grant in grants]
        case ["revoke", *ids] if ids:
            pass
        case _:
            raise _usage("grants")
    return c.say(replies.grants_revoked([await approvals.revoke(id) for id in ids]))


async def _debug(c: Conversation, argument: str) -> None:
    if argument.lower() not in _SWITCH:
        raise _usage("debug")
    c.session.trace(_SWITCH[argument.lower()])
    c.say(replies.debug_state(_SWITCH[argument.lower()]))


async def _exit(c: Conversation, argument: str) -> None:
    c.end()
    if not c.ended.is_set():
        c.say(replies.ENDING)


HANDLERS: dict[str, Callable[[Conversation, str], Awaitable[None]]] = {
    "help": _help,
    "hotkeys": _hotkeys,
    "commands": _commands,
    "threads": _threads,
    "new": _new,
    "use": _use,
    "model": controls.model,
    "agent": controls.agent,
    "mode": controls.mode,
    "effort": controls.effort,
    "compact": controls.compact,
    "option": _option,
    "login": _login,
    "logout": _logout,
    "session": _session,
    "auto": _auto,
    "symphony": _symphony,
    "handoff": handoff.command,
    "rewind": _rewind,
    "undo": file_commands.undo,
    "redo": file_commands.redo,
    "diff": file_commands.diff,
    "export": file_commands.export,
    "paste": _paste,
    "queue": _queue,
    "grants": _grants,
    "mcp": mcp.command,
    "debug": _debug,
    "exit": _exit,
}


_RESUME_LIST = 50


async def pick_session(
    sessions: Sessions, options: SessionOptions, prompter: Prompter, now: datetime
) -> str | None:
    """Let the person pick an earlier Session. Return its id, if one was picked."""
    records = await sessions.recent(backend=options.backend, cwd=options.cwd, limit=_RESUME_LIST)
    if not records:
        raise NotFound("There is no Session to resume. Leave out --resume to start one.")
    rows = [Option(*replies.thread_row(record, now)) for record in records]
    return await prompter.choose(replies.PICK_SESSION, rows)

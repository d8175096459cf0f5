"""What each of linx's slash commands does. The table of them is in the domain."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs

from linx._util.text import columns, dollars, title_of
from linx.domain.conversation import Queues
from linx.domain.errors import BadInput
from linx.domain.session import BUILT_IN
from linx.domain.thread import Role
from linx.domain.usage import Usage
from linx.ports.identity import Dialogue
from linx.ports.prompter import Option, Prompter
from linx.presentation.commands import COMMANDS, KEYS, LINE_KEYS, find_command
from linx.services.conversation.delegation import symphony_command
from linx.services.conversation.lists import age, excerpt, option_of

if TYPE_CHECKING:
    from linx.services.conversation.conversation import Conversation

_SWITCH = {"on": True, "off": False}


def _usage(name: str) -> BadInput:
    command = find_command(name)
    assert command is not None
    return BadInput(f"Usage: {command.usage}")


def _picker(c: "Conversation") -> Prompter | None:
    """Line by line, a list is only shown: a question would swallow the next message."""
    return c.prompter if c.options.pickers else None


def _still_waiting(c: "Conversation") -> str:
    """They were written for what was just left, so they must not follow unannounced."""
    if not (c.queues and c.queues.paused):
        return ""
    return f"\nQueued messages ({len(c.queues)}) follow your next one. /queue clear drops them."


async def _help(c: "Conversation", argument: str) -> None:
    c.say(columns((command.usage, command.help) for command in COMMANDS))


async def _hotkeys(c: "Conversation", argument: str) -> None:
    keys = KEYS if c.options.pickers else LINE_KEYS
    c.say(columns((key.label, key.help) for key in keys))


async def _commands(c: "Conversation", argument: str) -> None:
    await c.session.start()
    rows = [(f"/{each.name}", title_of(each.description)) for each in c.session.commands]
    c.say(columns(rows) or f"{c.session.record.backend} offers no commands of its own. See /help.")


async def _threads(c: "Conversation", text: str) -> None:
    sessions, now, picker = c.parts.sessions, c.parts.clock.now(), _picker(c)
    if text:
        found = [(m.session, excerpt(m.message.text, text)) for m in await sessions.search(text)]
    else:
        found = [(record, "") for record in await sessions.recent()]
    if not found:
        c.say(f"No Thread holds {text!r}." if text else "There are no Threads yet.")
    elif picker is None:
        rows = []
        for record, hit in found:
            mark = "*" if record.id == c.session.id else " "
            about = record.title if hit in ("", record.title) else f"{record.title}: {hit}"
            rows.append(
                (f"{mark} {record.short_id}", record.backend, age(record.modified, now), about)
            )
        c.say(columns(rows) + "\nSwitch with /use ID.")
    elif id := await picker.choose("Threads", [option_of(each, now, hit) for each, hit in found]):
        await _use(c, id)


async def _new(c: "Conversation", argument: str) -> None:
    record = c.session.record
    options = attrs.evolve(
        c.options,
        resume=None,
        backend=record.backend,
        cwd=record.workspace if c.options.agent.tools else None,
        model=record.model,
        model_options=record.options,
        agent_args=record.agent_args,
        auto=record.auto,
    )
    await c.switch_to(options)
    c.say(f"Started a new Thread.{_still_waiting(c)}")


async def _use(c: "Conversation", id: str) -> None:
    if not id:
        raise _usage("use")
    record = await c.parts.sessions.get(id)
    if record.id != c.session.id:
        backend = None if c.options.agent.tools else BUILT_IN
        own = attrs.evolve(
            c.options, cwd=None, model=None, system=None, agent_args=(), model_options={}
        )
        await c.switch_to(attrs.evolve(own, resume=record.id, backend=backend, auto=False))
    c.say(f"Now in {record.short_id}: {record.title}{_still_waiting(c)}")


async def _model(c: "Conversation", model: str) -> None:
    if not model:
        models, current = await c.session.models(), c.session.record.model
        if not models:
            return c.say(f"Model: {current or 'the default'}. Switch with /model ID.")
        if (picker := _picker(c)) is None:
            listed = "\n".join(f"{'*' if each == current else ' '} {each}" for each in models)
            return c.say(f"{listed}\nSwitch with /model ID.")
        options = [Option(each, each, "in use" if each == current else "") for each in models]
        model = await picker.choose("Models", options) or ""
    if model:
        await c.session.set_model(model)
        c.say(f"Model: {c.session.record.model or model}")
    return None


async def _option(c: "Conversation", argument: str) -> None:
    pairs = [word.partition("=") for word in argument.split()]
    if not all(equals for _, equals, _ in pairs):
        raise _usage("option")
    await c.session.set_options({key: value for key, _, value in pairs})
    record = c.session.record
    if record.backend != BUILT_IN:
        return c.say(f"{record.backend} has settings of its own.")
    in_force = attrs.asdict(c.parts.models().options(record.options))
    return c.say(columns((k, "not set" if v is None else str(v)) for k, v in in_force.items()))


def _dialogue(c: "Conversation") -> Dialogue:
    if c.prompter is None:
        return Dialogue(show=c.say)
    return Dialogue(show=c.say, ask=c.prompter.ask, open_browser=c.options.interactive)


async def _login(c: "Conversation", url: str) -> None:
    await c.parts.account.login(url or None, dialogue=_dialogue(c))
    await _take_up_keys(c)


async def _logout(c: "Conversation", argument: str) -> None:
    await c.parts.account.logout(dialogue=_dialogue(c))
    await _take_up_keys(c)


async def _take_up_keys(c: "Conversation") -> None:
    if c.session.record.backend == BUILT_IN and not c.busy:
        await c.session.restart()


async def _session(c: "Conversation", argument: str) -> None:
    await c.session.start()
    record, account = c.session.record, c.parts.account
    cost = c.parts.models().cost(record, await c.parts.sessions.every_message(record.thread_id))
    runtime = "the built-in agent" if record.backend == BUILT_IN else "a local process, over ACP"
    facts = {
        "Session": record.id,
        "Backend": record.backend,
        "Runtime": runtime,
        "Model": record.model or "the agent's default",
        "Credential": c.session.credential,
        "Folder": record.workspace,
        "Tokens": _tokens(record.usage),
        "Cost": "unknown" if cost is None else dollars(cost),
        "Pod": f"{account.web_id} ({account.sync_state})" if account.web_id else "on this machine",
    }
    c.say(columns(facts.items()))


def _tokens(usage: Usage) -> str:
    if not usage.total:
        # Some agents report none, however much they have used.
        return "none reported"
    read, written = f"{usage.input_tokens:,} in", f"{usage.output_tokens:,} out"
    if usage.cached_tokens:
        read += f" with {usage.cached_tokens:,} cached"
    if usage.reasoning_tokens:
        written += f" with {usage.reasoning_tokens:,} reasoning"
    return f"{usage.total:,} ({read}, {written})"


async def _auto(c: "Conversation", argument: str) -> None:
    word = argument.lower()
    if word not in ("", "status"):
        await c.session.switch(auto=word != "off")
    if c.session.record.auto:
        c.say("Auto is on: the Secretary judges requests and writes the next input.")
    else:
        c.drop_auto_input()
        c.say("Auto is off.")
    if word not in ("", "status", *_SWITCH):
        c.send(argument)


async def _rewind(c: "Conversation", argument: str) -> None:
    if argument and not (argument.isdecimal() and len(argument) < 10 and int(argument) > 0):
        raise _usage("rewind")
    await c.halt()
    turns, picker = argument or "1", _picker(c)
    prompts = [each for each in reversed(c.session.messages) if each.role is Role.USER]
    if not prompts:
        return c.say("There is nothing to rewind.")
    if picker and not argument:
        now = c.parts.clock.now()
        options = [
            Option(str(back), title_of(prompt.text), age(prompt.created, now))
            for back, prompt in enumerate(prompts, start=1)
        ]
        if not (turns := await picker.choose("Go back to before", options) or ""):
            return None
    if c.has_workers:
        # Or they would go on changing files for a message that was taken back.
        await c.symphony.stop()
        await c.settled()
    dropped = await c.session.rewind(int(turns))
    went = f"Went back to before {title_of(dropped[0].text)!r}. Files are as they were left."
    return c.say(went + _still_waiting(c))


async def _queue(c: "Conversation", argument: str) -> None:
    queues = c.queues
    match argument.lower():
        case "resume":
            return c.resume_queues()
        case "clear":
            c.queues = Queues()
            return c.say(f"Dropped {len(queues)} waiting.")
        case "":
            rows = [("steer", text) for text in queues.steers]
            rows += [("follow-up", text) for text in queues.follow_ups]
            counts = f"Steers: {len(queues.steers)}. Follow-ups: {len(queues.follow_ups)}."
            paused = " They are paused: /queue resume sends them." if queues.paused else ""
            return c.say(f"{counts}{paused}\n{columns(rows)}".rstrip())
    raise _usage("queue")


async def _grants(c: "Conversation", argument: str) -> None:
    approvals, record = c.parts.approvals(), c.session.record
    grants = await approvals.grants(record.workspace, record.id)
    match argument.lower().split():
        case []:
            rows = [
                (
                    g.id[:8],
                    "this Session" if g.session_id else "always",
                    ", ".join(g.rules) or g.advice,
                )
                for g in grants
            ]
            listed = f"{columns(rows)}\nTake one back with /grants revoke ID."
            return c.say(listed if rows else "No grant holds here.")
        case ["revoke", "all"]:
            ids = [grant.id for grant in grants]
        case ["revoke", *ids] if ids:
            pass
        case _:
            raise _usage("grants")
    revoked = [await approvals.revoke(id) for id in ids]
    names = ", ".join(rule for grant in revoked for rule in grant.rules or (grant.advice,))
    return c.say(f"Revoked {names}." if revoked else "No grant holds here.")


async def _debug(c: "Conversation", argument: str) -> None:
    if argument.lower() not in _SWITCH:
        raise _usage("debug")
    c.session.trace(_SWITCH[argument.lower()])
    c.say(f"Debug is {argument.lower()}.")


async def _exit(c: "Conversation", argument: str) -> None:
    c.end()
    if not c.ended.is_set():
        c.say("Ending after the work that runs and the messages that wait. Ctrl+C twice ends now.")


HANDLERS: dict[str, Callable[["Conversation", str], Awaitable[None]]] = {
    "help": _help,
    "hotkeys": _hotkeys,
    "commands": _commands,
    "threads": _threads,
    "new": _new,
    "use": _use,
    "model": _model,
    "option": _option,
    "login": _login,
    "logout": _logout,
    "session": _session,
    "auto": _auto,
    "symphony": symphony_command,
    "rewind": _rewind,
    "queue": _queue,
    "grants": _grants,
    "debug": _debug,
    "exit": _exit,
}

"""The slash commands that control the agent: which one, its model, mode, effort and context."""

from typing import TYPE_CHECKING

from linx.domain.approval import Mode
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import ErrorOccurred, NoteLevel, SessionNote
from linx.domain.session import BUILT_IN
from linx.ports.session import Option
from linx.presentation import slash_replies as replies
from linx.services.conversation.conversation import Conversation

if TYPE_CHECKING:
    from linx.services.backends import Backends
    from linx.services.models import Models


async def model(c: Conversation, argument: str) -> None:
    name = argument.removesuffix("--force").strip()
    if not name:
        models, current = await c.session.models(), c.session.record.model
        if models and c.picker is not None:
            rows = [Option(*replies.model_row(each, current)) for each in models]
            name = await c.picker.choose(replies.PICK_MODEL, rows) or ""
        else:
            c.say(replies.model_list(models, current))
    is_listed = await _is_listed(c, name) if name and name == argument else True
    if is_listed is False:
        raise BadInput(replies.no_such_model(name))
    if name:
        await c.session.set_model(name)
        c.say(replies.model_chosen(c.session.record.model or name))
    if is_listed is None:
        c.emit(SessionNote(replies.unchecked_model(name), NoteLevel.WARNING))


async def _is_listed(c: Conversation, name: str) -> bool | None:
    """Return whether a model is among those that could answer, or None if nobody lists them."""
    backend = c.session.record.backend
    if backend == BUILT_IN:
        return await c.parts.models().offers(name)
    listed = await c.session.models()
    if name in listed:
        return True
    # A gateway's models are in no agent's list.
    if connection := await c.parts.backends().connection(backend):
        prefix = f"{connection.provider}/"
        return await c.parts.models().offers(prefix + name.removeprefix(prefix))
    return False if listed else None


async def mode(c: Conversation, name: str) -> None:
    _require_tools(c, "mode")
    if not name and c.picker is not None:
        rows = [Option(*replies.mode_row(each, c.session.mode)) for each in Mode]
        name = await c.picker.choose(replies.PICK_MODE, rows) or ""
    if name:
        await c.session.set_mode(name)
    c.say(replies.mode_state(c.session.mode, sandboxed=c.session.sandboxed))


async def effort(c: Conversation, level: str) -> None:
    session = c.session
    if not level:
        levels = list(dict.fromkeys([replies.DEFAULT_EFFORT, *await session.efforts()]))
        if len(levels) == 1 or c.picker is None:
            return c.say(replies.effort_list(session.record.backend, levels[1:], session.effort))
        current = session.effort or replies.DEFAULT_EFFORT
        rows = [Option(*replies.model_row(each, current)) for each in levels]
        if not (level := await c.picker.choose(replies.PICK_EFFORT, rows) or ""):
            return None
    is_default = level.lower() == replies.DEFAULT_EFFORT
    await session.set_options({"effort": None if is_default else level})
    return c.say(replies.effort_state(session.effort))


async def compact(c: Conversation, keep: str) -> None:
    if not (c.session.messages or c.busy):
        return c.say(replies.NOTHING_TO_COMPACT)
    return c.send(f"/compact {keep}".strip())


async def agent(c: Conversation, argument: str) -> None:
    _require_tools(c, "agent")
    name, _, model = argument.partition(" ")
    if not name:
        names, current = await _usable_agents(c), c.session.record.backend
        if c.picker is None:
            return c.say(replies.agent_list(names, current))
        rows = [Option(*replies.agent_row(each, current)) for each in names]
        if not (name := await c.picker.choose(replies.PICK_AGENT, rows) or ""):
            return None
    if (name := name.lower()) != c.session.record.backend:
        if c.has_workers:
            raise BadInput("Workers report to this agent. Wait, or stop them with /symphony off.")
        # Before the turn is stopped, so that a wrong name costs nothing.
        if name != BUILT_IN:
            c.parts.backends().require(name)
        await c.halt()
    await c.session.switch_agent(name, model=model.strip() or None)
    return c.say(replies.agent_chosen(c.session.record, c.session.credential, c.queues))


async def offer_another_agent(c: Conversation) -> bool:
    """Offer the other agents after a usage limit. Return whether the Thread is now with one."""
    current = c.session.record.backend
    if not (others := [name for name in await _usable_agents(c) if name != current]):
        return False
    if c.picker is None:
        c.say(replies.how_to_change_agent(others))
        return False
    # Staying comes first, so that a stray Enter changes nothing.
    rows = [Option(*replies.stay_row(current))]
    rows += [Option(*replies.agent_row(each, current)) for each in others]
    name = await c.picker.choose(replies.PICK_AGENT_AT_LIMIT, rows)
    if name in (None, current):
        return False
    try:
        await c.session.switch_agent(str(name))
    except LinxError as error:
        c.emit(ErrorOccurred.of(error))
        return False
    c.say(replies.agent_chosen(c.session.record, c.session.credential))
    return True


async def usable_agents(current: str, backends: "Backends", models: "Models") -> list[str]:
    """Return the installed backends, after the built-in agent if it has a model."""
    is_usable = current == BUILT_IN or await models.default_provider()
    installed = [each.name for each in backends.list() if each.installed]
    return [BUILT_IN, *installed] if is_usable else installed


async def _usable_agents(c: Conversation) -> list[str]:
    return await usable_agents(c.session.record.backend, c.parts.backends(), c.parts.models())


def _require_tools(c: Conversation, command: str) -> None:
    if not c.options.agent.tools:
        raise BadInput(f"A chat has no tools, so /{command} is for `linx` and `linx --backend`.")

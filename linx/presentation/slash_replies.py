"""What linx's slash commands say, and the rows of their lists. Their table is in `commands.py`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from linx._util.text import columns, dollars, title_of
from linx.domain.approval import Grant, Mode
from linx.domain.conversation import Queues
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.thread import Message
from linx.domain.usage import ContextUse, Usage
from linx.presentation.commands import COMMANDS, KEYS, LINE_KEYS

# One row of a list to pick from: its value, label and detail.
Row = tuple[str, str, str]

PICK_SESSION = "Resume a Session"
PICK_THREAD = "Threads"
PICK_MODEL = "Models"
PICK_MODE = "Modes"
PICK_EFFORT = "Reasoning effort"
PICK_AGENT = "Agents"
PICK_AGENT_AT_LIMIT = "This agent is at its limit. Go on under another?"
DEFAULT_EFFORT = "default"
NOTHING_TO_COMPACT = "There is nothing to compact."
PICK_REWIND = "Go back to before"
NOTHING_TO_REWIND = "There is nothing to rewind."
ENDING = "Ending after the work that runs and the messages that wait. Ctrl+C twice ends now."
_NO_GRANT = "No grant holds here."
_MODES = {
    Mode.ASK: "asks about whatever no rule or grant allows",
    Mode.EDITS: "allows edits in the workspace",
    Mode.PLAN: "only reads, and refuses every change",
}
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


def own_commands(*, with_shell: bool = False) -> str:
    shell = [("!COMMAND", "Run a shell command yourself. The agent sees its output")]
    rows = [(command.usage, command.help) for command in COMMANDS]
    return columns(rows + shell if with_shell else rows)


def custom_commands(commands: Iterable[tuple[str, str, str]], problems: Iterable[str]) -> str:
    """Return what follows linx's own commands: the user's, and each file that cannot be used."""
    table = columns((f"/{name} {hint}".rstrip(), about) for name, hint, about in sorted(commands))
    parts = (table and f"Your commands and skills:\n{table}", "\n".join(dict.fromkeys(problems)))
    return "".join(f"\n\n{part}" for part in parts if part)


def keys(*, full_screen: bool) -> str:
    return columns((key.label, key.help) for key in (KEYS if full_screen else LINE_KEYS))


def agent_commands(backend: str, descriptions: Iterable[tuple[str, str]]) -> str:
    rows = [(f"/{name}", title_of(description)) for name, description in descriptions]
    return columns(rows) or f"{backend} offers no commands of its own. See /help."


def no_threads(searched: str) -> str:
    return f"No Thread holds {searched!r}." if searched else "There are no Threads yet."


def thread_list(found: Sequence[tuple[SessionRecord, str]], current_id: str, now: datetime) -> str:
    """List Threads, each with the excerpt that a search found in it, if any."""
    rows = []
    for record, hit in found:
        mark = "*" if record.id == current_id else " "
        about = record.title if hit in ("", record.title) else f"{record.title}: {hit}"
        rows.append(
            (f"{mark} {record.short_id}", record.backend, _age(record.modified, now), about)
        )
    return columns(rows) + "\nSwitch with /use ID."


def thread_row(record: SessionRecord, now: datetime, hit: str = "") -> Row:
    facts = (record.short_id, record.backend, _age(record.modified, now), hit or record.workspace)
    return record.id, record.title or "(untitled)", " · ".join(facts)


def excerpt(text: str, words: str) -> str:
    """Return the part of the text around the first word that was searched for."""
    start = max(text.lower().find(words.lower().split()[0]) - 20, 0)
    return ("…" if start else "") + title_of(text[start:])


def thread_started(queues: Queues) -> str:
    return f"Started a new Thread.{_still_queued(queues)}"


def thread_entered(record: SessionRecord, queues: Queues) -> str:
    return f"Now in {record.short_id}: {record.title}{_still_queued(queues)}"


def model_list(models: Sequence[str], current: str | None) -> str:
    if not models:
        return f"Model: {current or 'the default'}. Switch with /model ID."
    listed = "\n".join(f"{'*' if each == current else ' '} {each}" for each in models)
    return f"{listed}\nSwitch with /model ID."


def model_row(model: str, current: str | None) -> Row:
    return model, model, "in use" if model == current else ""


def model_chosen(model: str) -> str:
    return f"Model: {model}"


def no_such_model(model: str) -> str:
    return f"No model {model} is on offer. Pick one with /model, or insist: /model {model} --force"


def unchecked_model(model: str) -> str:
    return f"There is no list of models to check {model} against. Your next message will tell."


def mode_row(mode: Mode, current: Mode) -> Row:
    return mode, mode, _MODES[mode] + (" · in use" if mode is current else "")


def mode_state(mode: Mode, *, sandboxed: bool) -> str:
    more = ", and commands in the sandbox" if sandboxed and mode is Mode.EDITS else ""
    return f"Mode: {mode}. It {_MODES[mode]}{more}."


def effort_state(effort: str | None) -> str:
    return f"Effort: {effort or 'the default'}"


def effort_list(backend: str, levels: Sequence[str], current: str | None) -> str:
    if not levels:
        return f"{backend} offers no choice of effort with this model."
    return f"{effort_state(current)}. Set one with /effort {'|'.join(levels)}."


def agent_row(name: str, current: str) -> Row:
    facts = ("the built-in agent" if name == BUILT_IN else "", "in use" if name == current else "")
    return name, name, " · ".join(filter(None, facts))


def stay_row(current: str) -> Row:
    return current, f"Stay with {current}", ""


def agent_list(names: Sequence[str], current: str) -> str:
    listed = "\n".join(f"{'*' if each == current else ' '} {each}" for each in names)
    return f"{listed}\nGo on under another with /agent NAME."


def agent_chosen(record: SessionRecord, credential: str, queues: Queues | None = None) -> str:
    facts = ", ".join(filter(None, (record.model, credential)))
    told = " It is given the conversation so far." if record.title else ""
    return f"Agent: {record.backend} ({facts}).{told}{_still_queued(queues or Queues())}"


def how_to_change_agent(others: Sequence[str]) -> str:
    return f"Another agent can go on with this Thread: /agent {'|'.join(others)}"


def no_model_options(backend: str, effort: str | None) -> str:
    chosen = f"{effort_state(effort)}. Beyond that, " if effort else ""
    return f"{chosen}{backend} has settings of its own."


def model_options(in_force: Mapping[str, object]) -> str:
    return columns((k, "not set" if v is None else str(v)) for k, v in in_force.items())


def session_facts(
    record: SessionRecord,
    credential: str,
    cost: float | None,
    web_id: str | None,
    sync_state: str,
    sandbox: str,
) -> str:
    runtime = "the built-in agent" if record.backend == BUILT_IN else "a local process, over ACP"
    facts = {
        "Session": record.id,
        "Backend": record.backend,
        "Runtime": runtime,
        "Model": record.model or "the agent's default",
        "Credential": credential,
        "Folder": record.workspace,
        "Mode": record.mode,
        "Context": _context(record.context),
        "Sandbox": sandbox,
        "Tokens": _tokens(record.usage),
        "Cost": "unknown" if cost is None else dollars(cost),
        "Pod": f"{web_id} ({sync_state})" if web_id else "on this machine",
    }
    return columns(facts.items())


def auto_state(on: bool) -> str:
    if on:
        return "Auto is on: the Secretary judges requests and writes the next input."
    return "Auto is off."


def symphony_state(on: bool, issues: Iterable[object]) -> str:
    state = "Symphony is off."
    if on:
        state = "Symphony is on: tell the Secretary an objective, and it hands that to workers."
    return "\n".join([state, *map(str, issues)])


def how_to_resume_issue(title: str) -> str:
    return f"To go on with {title!r}, ask the Secretary to resume it."


def ask_to_resume_issue(title: str) -> str:
    return f"Resume {title!r}? [y/N] "


def rewind_row(turns: int, prompt: Message, now: datetime) -> Row:
    return str(turns), title_of(prompt.text), _age(prompt.created, now)


def rewound(first_dropped: Message, queues: Queues, *, may_undo: bool = False) -> str:
    went = f"Went back to before {title_of(first_dropped.text)!r}. Files are as they were left."
    undo = " /undo takes back a turn's changes to them." if may_undo else ""
    return went + undo + _still_queued(queues)


def queue_list(queues: Queues) -> str:
    rows = [("steer", text) for text in queues.steers]
    rows += [("follow-up", text) for text in queues.follow_ups]
    counts = f"Steers: {len(queues.steers)}. Follow-ups: {len(queues.follow_ups)}."
    paused = " They are paused: /queue resume sends them." if queues.paused else ""
    return f"{counts}{paused}\n{columns(rows)}".rstrip()


def queue_cleared(count: int) -> str:
    return f"Dropped {count} waiting."


def grant_list(grants: Sequence[Grant]) -> str:
    rows = [
        (g.id[:8], "this Session" if g.session_id else "always", ", ".join(g.rules) or g.advice)
        for g in grants
    ]
    return f"{columns(rows)}\nTake one back with /grants revoke ID." if rows else _NO_GRANT


def grants_revoked(grants: Sequence[Grant]) -> str:
    names = ", ".join(rule for grant in grants for rule in grant.rules or (grant.advice,))
    return f"Revoked {names}." if grants else _NO_GRANT


def debug_state(on: bool) -> str:
    return "Debug is on." if on else "Debug is off."


def _still_queued(queues: Queues) -> str:
    """Return a warning that paused messages are still queued, or "" if there are none."""
    if not (queues and queues.paused):
        return ""
    return f"\nQueued messages ({len(queues)}) follow your next one. /queue clear drops them."


def _age(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    ages = (f"{seconds // size:.0f} {unit} ago" for size, unit in _UNITS if seconds >= size)
    return next(ages, "just now")


def _context(context: ContextUse | None) -> str:
    if context is None:
        return "not reported"
    if context.fraction is None:
        return f"{context.used:,} tokens"
    return f"{context.used:,} of {context.size:,} tokens ({context.fraction:.0%})"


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

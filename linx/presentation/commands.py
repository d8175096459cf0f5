"""The one table of slash commands and keys. It feeds dispatch, completion, help and the docs."""

import re

import attrs

from linx.domain.approval import Verdict


@attrs.frozen
class SlashCommand:
    name: str
    arguments: str
    help: str
    aliases: tuple[str, ...] = ()
    # A backend that offers a command of this name gets it.
    yields: bool = False
    # The same, but only in a script, which may have been written for the backend's.
    yields_in_scripts: bool = False

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".rstrip()

    def yields_to_backend(self, at_terminal: bool) -> bool:
        return self.yields or (self.yields_in_scripts and not at_terminal)


COMMANDS = (
    SlashCommand("help", "", "Show linx's commands"),
    SlashCommand("hotkeys", "", "Show the keys"),
    SlashCommand("commands", "", "Show the commands that the backend offers"),
    SlashCommand("threads", "[TEXT]", "List recent Threads, or search all of them", yields=True),
    SlashCommand("new", "", "Start a new Thread", yields=True),
    SlashCommand("use", "ID", "Switch to a Thread, by its id or the start of it", yields=True),
    SlashCommand("model", "[ID [--force]]", "Switch model, or pick one from a list"),
    SlashCommand(
        "agent",
        "[NAME [MODEL]]",
        "Go on under another agent; linx is the built-in one",
        yields_in_scripts=True,
    ),
    SlashCommand(
        "mode",
        "[ask|edits|plan]",
        "Ask about changes, allow edits, or only read",
        yields_in_scripts=True,
    ),
    SlashCommand("effort", "[LEVEL|default]", "Set the reasoning effort", yields_in_scripts=True),
    SlashCommand(
        "compact", "[TEXT]", "Summarise the context. TEXT says what to keep", yields_in_scripts=True
    ),
    SlashCommand("option", "[KEY=VALUE]", "Show or set the model options", yields=True),
    SlashCommand("login", "[URL]", "Log in to your Solid Pod"),
    SlashCommand("logout", "", "Log out of your Solid Pod"),
    SlashCommand("session", "", "Show the backend, model, credential, folder, tokens and cost"),
    SlashCommand("auto", "on|off|status|TEXT", "Let the Secretary answer requests and carry on"),
    SlashCommand("symphony", "[on|off|status]", "Let the Secretary hand objectives to workers"),
    SlashCommand(
        "handoff",
        "NAME [TEXT]",
        "Go on on a cluster; --resume brings the work back",
        yields_in_scripts=True,
    ),
    SlashCommand("rewind", "[TURNS]", "Take back the last turns. Files stay as they are"),
    SlashCommand("undo", "", "Take back the last turn's file changes", yields_in_scripts=True),
    SlashCommand("redo", "", "Bring back what /undo took back", yields_in_scripts=True),
    SlashCommand(
        "diff", "[all]", "Show what the last turn changed, or all turns", yields_in_scripts=True
    ),
    SlashCommand("export", "[FILE]", "Write the Thread to a Markdown file", yields_in_scripts=True),
    SlashCommand(
        "paste", "[clear]", "Attach the clipboard's image, or drop the attached", yields=True
    ),
    SlashCommand("queue", "[resume|clear]", "Show the messages that wait, send them, or drop them"),
    SlashCommand("grants", "[revoke ID|all]", "List what you have allowed, or take it back"),
    SlashCommand(
        "mcp",
        "[restart NAME|trust]",
        "List the MCP servers, restart one, or agree to the repo's",
        yields_in_scripts=True,
    ),
    SlashCommand("debug", "on|off", "Show the protocol traffic"),
    SlashCommand("exit", "", "End the Session, after the messages that wait", aliases=("quit",)),
)


@attrs.frozen
class Key:
    """A key binding: the action's name, its `keys` as urwid names them, and its text for help."""

    action: str
    keys: tuple[str, ...]
    label: str
    help: str


KEYS = (
    Key("send", ("enter",), "Enter", "Send. During a turn, steer the agent"),
    Key("follow_up", ("meta enter",), "Alt+Enter", "During a turn, queue a follow-up"),
    Key("take_back", ("meta up",), "Alt+Up", "Take a queued message back into the editor"),
    Key("stop", ("esc",), "Esc", "Stop the turn"),
    Key(
        "new_line",
        ("ctrl j", "shift enter"),
        "Ctrl+J",
        "New line; also Shift+Enter, or `\\` then Enter",
    ),
    Key("complete", ("tab",), "Tab", "Complete a /command or an @file"),
    Key("cycle_mode", ("shift tab",), "Shift+Tab", "Go to the next mode: ask, edits, plan"),
    Key("earlier", ("up", "ctrl p"), "Up", "The line above, or an earlier message"),
    Key("later", ("down", "ctrl n"), "Down", "The line below, or a later message"),
    Key("recall", ("ctrl r",), "Ctrl+R", "Pick from your earlier messages"),
    Key("edit_outside", ("ctrl g",), "Ctrl+G", "Write the message in $VISUAL or $EDITOR"),
    Key("paste_image", ("ctrl v", "meta v"), "Ctrl+V", "Attach the clipboard's image; also Alt+V"),
    Key("remove_image", ("backspace",), "Backspace", "At the start of the editor, remove an image"),
    Key("page_up", ("page up",), "Page Up", "Scroll back; so does the mouse wheel"),
    Key("page_down", ("page down",), "Page Down", "Scroll on"),
    Key("to_start", ("ctrl home",), "Ctrl+Home", "Go to the start of the Thread"),
    Key("to_end", ("ctrl end",), "Ctrl+End", "Go to the end, and follow it"),
    Key("unfold", ("ctrl o",), "Ctrl+O", "Unfold or fold thoughts and tool calls; or click one"),
    Key("search", ("ctrl s",), "Ctrl+S", "Search the transcript"),
    Key("copy", ("ctrl x",), "Ctrl+X", "Copy the last reply, or the address of a login"),
    Key("workers", ("ctrl t",), "Ctrl+T", "Show Symphony's workers in full, or go back"),
    Key("interrupt", ("ctrl c",), "Ctrl+C", "Clear the draft or stop the turn. Twice, exit"),
    Key("end", ("ctrl d",), "Ctrl+D", "With an empty editor, exit"),
    Key("redraw", ("ctrl l",), "Ctrl+L", "Draw the screen again"),
    Key("suspend", ("ctrl z",), "Ctrl+Z", "Suspend; `fg` comes back"),
    Key("allow", ("y", "Y"), "y", "On a request: allow it once"),
    Key("allow_session", ("s", "S"), "s", "On a request: allow it for this Session"),
    Key("allow_always", ("a", "A"), "a", "On a request: always allow it in this folder"),
    Key("refuse", ("n", "N"), "n", "On a request: refuse it"),
    Key("refuse_why", ("m", "M"), "m", "On a request: refuse it, with a message that says why"),
    Key("widen", ("w", "W"), "w", "On a request: widen what s and a allow, such as to `npm test*`"),
    Key("retry", ("r", "R"), "r", "In the loop's dashboard: end a wait and retry now"),
    Key("steer_task", ("t", "T"), "t", "In the loop's dashboard: tell the chosen Task's worker"),
    Key("retry_task", ("e", "E"), "e", "In the loop's dashboard: give the chosen Task a retry"),
    Key("skip_task", ("x", "X"), "x", "In the loop's dashboard: skip the chosen Task"),
    Key("undo_task", ("u", "U"), "u", "In the loop's dashboard: undo the chosen Task"),
    Key("stop_run", ("q", "Q"), "q", "In the loop's dashboard: stop the run cleanly"),
    Key("leave", ("d", "D"), "d", "In `linx loop watch`: leave, and let the run go on"),
)
_LINE_ACTIONS = ("send", "earlier", "later", "end", "suspend")
# Line by line, where the prompt's library handles them.
LINE_KEYS = (
    *(key for key in KEYS if key.action in _LINE_ACTIONS),
    Key("complete", ("tab",), "Tab", "Complete a /command"),
    Key("recall", ("ctrl r",), "Ctrl+R", "Search your earlier messages"),
    Key("interrupt", ("ctrl c",), "Ctrl+C", "Clear the draft, or else stop the turn, or else exit"),
)
ACTIONS = {name: key.action for key in KEYS for name in key.keys}
LABELS = {key.action: key.label for key in KEYS}
# By action. The same keys answer a request on the full screen and line by line.
VERDICTS = {
    "allow": Verdict.ACCEPT,
    "allow_session": Verdict.ACCEPT_FOR_SESSION,
    "allow_always": Verdict.ACCEPT_ALWAYS,
    "refuse": Verdict.DECLINE,
}


def split_command(text: str) -> tuple[str, str] | None:
    """Return a slash command's name and argument, or None for other text, such as `/etc/hosts`."""
    found = re.fullmatch(r"/([\w$:.-]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    return (found[1].lower(), found[2] or "") if found else None


def is_command(text: str) -> bool:
    """Whether the text is a slash command or a `!COMMAND`, and so no message."""
    return text.startswith("!") or split_command(text) is not None


# What other agents call a command of linx's.
_OTHER_NAMES = {
    **dict.fromkeys(("clear", "reset"), "new"),
    **dict.fromkeys(("status", "cost", "context", "usage"), "session"),
    "resume": "threads",
    "plan": "mode plan",
    "compress": "compact",
}


def no_such_command(name: str) -> str:
    step = f"Use /{_OTHER_NAMES[name]}, or see /help." if name in _OTHER_NAMES else "See /help."
    return f"There is no command /{name}. {step}"


def find_command(name: str) -> SlashCommand | None:
    return next((entry for entry in COMMANDS if name in (entry.name, *entry.aliases)), None)

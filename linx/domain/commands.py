"""The one table of slash commands and keys. It feeds dispatch, completion, help and the docs."""

import re

import attrs


@attrs.frozen
class SlashCommand:
    name: str
    arguments: str
    help: str
    aliases: tuple[str, ...] = ()
    # A backend that offers a command of this name gets it.
    yields: bool = False

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".rstrip()


COMMANDS = (
    SlashCommand("help", "", "Show linx's commands"),
    SlashCommand("hotkeys", "", "Show the keys of the full screen"),
    SlashCommand("commands", "", "Show the commands that the backend offers"),
    SlashCommand("threads", "[TEXT]", "List recent Threads, or search all of them", yields=True),
    SlashCommand("new", "", "Start a new Thread", yields=True),
    SlashCommand("use", "ID", "Switch to a Thread, by its id or the start of it", yields=True),
    SlashCommand("model", "[ID]", "Switch model, or pick one from a list"),
    SlashCommand("login", "[URL]", "Log in to your Solid Pod"),
    SlashCommand("logout", "", "Log out of your Solid Pod"),
    SlashCommand("session", "", "Show the backend, model, credential, folder and tokens used"),
    SlashCommand("auto", "on|off|status|TEXT", "Let the Secretary answer requests and carry on"),
    SlashCommand("symphony", "[on|off|status]", "Let the Secretary hand objectives to workers"),
    SlashCommand("rewind", "[TURNS]", "Take back the last turns. Files stay as they are"),
    SlashCommand("queue", "[resume|clear]", "Show the messages that wait, send them, or drop them"),
    SlashCommand("grants", "[revoke ID|all]", "List what you have allowed, or take it back"),
    SlashCommand("debug", "on|off", "Show the protocol traffic"),
    SlashCommand("exit", "", "End the Session, after the messages that wait", aliases=("quit",)),
)


@attrs.frozen
class Key:
    """`keys` are named as urwid names them."""

    action: str
    keys: tuple[str, ...]
    label: str
    help: str


KEYS = (
    Key("send", ("enter",), "Enter", "Send. During a turn, queue a steer"),
    Key("follow_up", ("meta enter",), "Alt+Enter", "During a turn, queue a follow-up"),
    Key("take_back", ("meta up",), "Alt+Up", "Take a queued message back into the editor"),
    Key("stop", ("esc",), "Esc", "Stop the turn"),
)


def split_command(text: str) -> tuple[str, str] | None:
    """The name and argument of a slash command. A path such as `/etc/hosts` is none."""
    found = re.fullmatch(r"/([\w$:.-]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    return (found[1].lower(), found[2] or "") if found else None


def find_command(name: str) -> SlashCommand | None:
    return next((entry for entry in COMMANDS if name in (entry.name, *entry.aliases)), None)

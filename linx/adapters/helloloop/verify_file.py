"""`.helloagents/verify.yaml`: the repo's own checks, one `- command` line each.

It is not read with a YAML parser, which would misread `- grep -q "a: b" f`, `- [ -f x ]` and
`- ! grep x f`. So any other line that may hold a command is refused, and none is lost in silence.
"""

import re
from pathlib import Path

from linx._util.json_data import has_pasted_space
from linx.adapters.system.files import read_text
from linx.domain.errors import BadInput

_ITEM = re.compile(r"-\s(.*)")
_PAIR = re.compile(r"""["']?([\w$][\w .-]*)["']?:(?:\s+(.*))?""")
# A block, a mapping, a list or a word processor's quotes, where a command should be.
_NO_COMMAND = re.compile(r"""[|>][+-]?(\s+#.*)?$|\{?["']?[\w-]+["']?:(\s|$)|\[["'\w]|[“‘]""")
_DESCRIPTIONS = ("name", "title", "description", "version", "project", "note", "notes", "$schema")
_NO_TEXT = re.compile(r"|\[\]|\{\}|~|null|true|false|yes|no|[\d.]+[a-z]{0,3}", re.I)
_ABOUT_CHECKS = re.compile(r"test|lint|check|build|verif|command|cmd|run|script|gate|type|/", re.I)


def read_commands(path: Path) -> list[str]:
    """Return the file's commands, as the shell should see them."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    has_items = any(map(_ITEM.fullmatch, lines))
    commands = []
    for number, line in enumerate(lines, 1):
        item = _ITEM.fullmatch(line)
        if item and has_pasted_space(item[1]):
            raise BadInput(f"In {path}, line {number} has a special space. Type it again.")
        if item and not _NO_COMMAND.match(command := item[1].strip()):
            commands.append(_unquoted(command))
        elif item or _may_hold_a_command(line, has_items):
            raise BadInput(
                f"In {path}, line {number} is not a `- command` line. Write each command on a "
                f"line of its own, as in `- {_example(line)}`, and start any other with #."
            )
    return [command for command in commands if command and not command.startswith("#")]


def _may_hold_a_command(line: str, has_items: bool) -> bool:
    """Return whether a line that is no list item is more than a heading or a remark."""
    if line in ("", "---", "...") or line.startswith("#"):
        return False
    if not (pair := _PAIR.fullmatch(line.partition(" #")[0].rstrip())):
        return True
    key, value = pair[1].lower(), pair[2] or ""
    if key in _DESCRIPTIONS or _NO_TEXT.fullmatch(value):
        return False
    return not has_items or " " in value or bool(_ABOUT_CHECKS.search(f"{key} {value}"))


def _example(line: str) -> str:
    """Return the command of a line such as `test: pytest`, or else any command."""
    pair = _PAIR.fullmatch(line.removeprefix("- "))
    value = pair[2] if pair and pair[1].lower() not in _DESCRIPTIONS else ""
    return value if value and re.fullmatch(r"[\w./].{0,100}", value) else "npm test"


def _unquoted(command: str) -> str:
    """Remove YAML's quotes around a whole command. Any others are the shell's, and stay."""
    if not command.startswith(("'", '"')):
        return command
    import yaml

    try:
        value = yaml.safe_load(command)
    except yaml.YAMLError:
        return command
    return value if isinstance(value, str) else command

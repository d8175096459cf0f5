"""Skills and commands as other agents keep them: Markdown with YAML front matter."""

import re
from collections.abc import Mapping

import attrs

from linx.domain.errors import BadInput

PROMPT_FILE_LIMIT = 200_000
_FENCE = re.compile(r"^---[ \t]*$", re.M)
_ENTRY = re.compile(r"^([\w-]+):(.*(?:\n(?:[ \t].*)?$)*)", re.M)
_WORD = re.compile(r"""(?:[^\s"]|"[^"]*"|")+""")
_PLACEHOLDER = re.compile(r"\$(\$|ARGUMENTS\[\d{1,3}\]|\d(?!\d|[.,]\d)|[A-Z][A-Z0-9_]*)")


@attrs.frozen
class PromptFile:
    """A `SKILL.md` or a command. `entries` are the top-level ones of its front matter, unparsed."""

    entries: Mapping[str, str]
    body: str

    def field(self, name: str) -> str:
        """Return an entry as one line of text.

        Many published files are not valid YAML, as with a colon in a description or the hint
        `[file] [line]`, and other agents take them. So only quoted and block values are parsed.
        """
        value = self.entries.get(name, "")
        if value.lstrip().startswith(("'", '"', "|", ">")):
            import yaml

            try:
                value = str(yaml.load(f"key:{value}\n", yaml.BaseLoader)["key"])
            except yaml.YAMLError as error:
                if not re.match(r"""\s*(["']).*\1""", value, re.S):
                    raise BadInput(f"Its `{name}` is not valid YAML. Check the quotes.") from error
        # An escape in YAML can make half a character, which could not be stored.
        return " ".join(value.encode(errors="replace").decode().split())

    def is_set(self, name: str, value: str = "true") -> bool:
        return self.field(name).lower().partition(" ")[0] == value


def read_prompt_file(text: str) -> PromptFile:
    """Split a file's text, which has plain line ends. Raise BadInput if it is damaged."""
    if len(text) > PROMPT_FILE_LIMIT:
        raise BadInput(f"It is over the limit of {PROMPT_FILE_LIMIT:,} characters. Shorten it.")
    text = text.strip()
    if not _FENCE.match(text):
        return PromptFile({}, text)
    _, front, *body = _FENCE.split(text, maxsplit=2)
    if not body:
        raise BadInput("Its front matter has no end. Close it with a line of `---`.")
    return PromptFile(dict(_ENTRY.findall(front)), body[0].strip())


def filled(template: str, arguments: str) -> str:
    """Put a command's arguments in its text. If the text has no place for them, they follow it.

    `$ARGUMENTS` is all of them, `$1` and `$ARGUMENTS[0]` the first word, `$NAME` what `NAME=`
    gives, and `$$` keeps a placeholder from being filled. Double quotes join words.
    A text that uses `$0` was written for Claude's newer rule, and counts from there.
    """
    words = [re.sub(r'"([^"]*)"', r"\1", word) for word in _WORD.findall(arguments)]
    values = {
        name: value for name, is_named, value in (w.partition("=") for w in words) if is_named
    }
    values["ARGUMENTS"] = arguments
    places = set(_PLACEHOLDER.findall(template))
    first = 0 if "0" in places else 1
    for index, word in enumerate([*words, *[""] * 10]):
        values[str(index + first)] = values[f"ARGUMENTS[{index}]"] = word
    text = _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)
    has_place = values.keys() & places
    return text if has_place or not arguments else f"{text}\n\n{arguments}"

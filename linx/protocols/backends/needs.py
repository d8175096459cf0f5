"""What a backend needs in a sandbox, and readers for the settings that say so."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping

import attrs

from linx.domain.config import McpServer
from linx.protocols.jsonrpc import Json, as_object, as_text

STRING_OR_COMMENT = r'(?s)("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'


@attrs.frozen(kw_only=True)
class SandboxNeeds:
    """One backend's state and sign-in. Paths are absolute, or start at `~`.

    With a key from the Pod, `state` and `config` are folders of linx's own. Otherwise they are the
    user's, since a copy of a sign-in would use up its single-use token.
    """

    # The folder that it writes. The next three name what is in it, a folder with a final slash.
    state: str | None = None
    # What would later run or instruct it unconfined. An absent one is made, empty, to be read-only.
    settings: tuple[str, ...] = ()
    # The same, but an empty one would change what it does. So an absent one is only watched for.
    overrides: tuple[str, ...] = ()
    # It has to write these, and later runs or quotes what is there. So they are linx's own.
    caches: tuple[str, ...] = ()
    # A folder of settings apart from `state`, which it needs to exist.
    config: str | None = None
    # With their text, files that it writes into those folders that exist, and dies if it cannot.
    # A relative path is in the work folder.
    startup_files: Mapping[str, str] = attrs.field(factory=dict)
    # For a start with a key from the Pod: variables, and the text of some of `settings`.
    env_with_key: Mapping[str, str] = attrs.field(factory=dict)
    settings_with_key: Mapping[str, str] = attrs.field(factory=dict)

    # The rest holds only with its own sign-in.
    read: tuple[str, ...] = ()
    # Settings that it must be able to write. What it writes is thrown away.
    copied: tuple[str, ...] = ()
    # The user's variables that it keeps, although they hold a secret.
    keys: tuple[str, ...] = ()
    # Of its models and its tokens, with any that the user has set. Empty ones are skipped.
    urls: tuple[str, ...] = ()
    # Those in the user's settings for it. A repository's never count.
    servers: tuple[McpServer, ...] = ()
    # The text of those settings, which may name a script in `state`.
    settings_text: str = ""


def parsed(text: str, *, toml: bool = False) -> Json:
    """Return the settings in TOML, or in JSON that may have comments and trailing commas.

    Damaged ones are empty here. The agent reads them too, and reports that.
    """
    text = text.removeprefix("\ufeff")
    try:
        if toml:
            return tomllib.loads(text)
        plain = re.sub(STRING_OR_COMMENT, r"\1", text)
        return as_object(json.loads(re.sub(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])', r"\1", plain)))
    except ValueError:
        return {}


def servers_in(table: object) -> Iterator[McpServer]:
    """Yield the MCP servers of a table by name, in the forms that the built-in backends use."""
    for entry in map(as_object, as_object(table).values()):
        if entry.get("enabled") is not False:
            command = (*words_in(entry.get("command")), *words_in(entry.get("args")))
            url = as_text(entry.get("url")) or as_text(entry.get("httpUrl"))
            yield McpServer(command=command, url=url or None)


def words_in(value: object) -> list[str]:
    """Return a string, or the strings in a list."""
    return list(filter(None, map(as_text, value if isinstance(value, list) else [value])))


def variables_in(settings: object) -> list[str]:
    """Return the variables that settings refer to, as `$NAME`, `${NAME}` or `{env:NAME}`."""
    return re.findall(r"(?:\$\{?|\{env:)(\w+)", json.dumps(settings, default=str))

"""Replacing known secrets in text, and keeping them out of the environment of commands.

`adapters/masked.py` applies the masking to what is stored.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, TypeVar, cast
from urllib.parse import unquote

import attrs

T = TypeVar("T")

MASK = "[secret]"
# In a field's metadata: it is masked even where other classes' fields of its name are not.
ALWAYS_MASKED = "always_masked"
# A shorter "key" is a placeholder such as `ollama`, and masking it would damage ordinary text.
SHORTEST_SECRET = 8
# So is a word such as `postgres`. Only letters, but this many, are a passphrase.
_SHORTEST_PASSPHRASE = 16
# A secret that was cut is masked from this length on. A shorter start may be a vendor's prefix.
_SHORTEST_START = 16
# Every secret of a kind starts so, and docs show it: an address, a PEM header, a JWT's header.
_USUAL_START = (
    r"(https?://(localhost|[\d.]+)(:\d*)?|\w+://[a-z.-]*)(/[a-z]*)*"
    r"|-----[A-Z ]*-*\s*|eyJ(hbGci|0eXAi)[^.]*\.?"
)
# The first line of each OpenSSH key holds only the names of its format and its cipher.
_OPENSSH_HEADER = "b3BlbnNzaC1rZXktdjE"
_SHORTEST_BASE64_LINE = 24
# These patterns are for variables' names, in upper case. `re` compiles each at its first use.
_WITHHELD_NAME = r"(^|_)(API_?KEY|TOKEN|SECRET|SECRET_ACCESS_KEY|PASSWORD)(_?\d+)?$"
_SURE_NAME = r"(API_?KEY|TOKEN|SECRET|SECRET_(ACCESS_)?KEY|PASS(WORD|WD|PHRASE))[_\d]*$"
_LIKELY_NAME = (
    r"(^|_)((API|ACCESS|SECRET|PRIVATE)?KEYS?|TOKEN|SECRETS?|PASS(WORD|WD)?|SSHPASS|PAT|AUTH"
    r"|CREDENTIALS?|JWT|WEBHOOK)\d*(_|$)|_PWD$"
)
# As in `KEY_FILE`, `TOKEN_URL` and `SORT_KEY`, which are about a secret, or about none.
_HARMLESS_NAME = (
    r"(?<!WEBHOOK)_UR[LI]$|_(FILE|PATH|DIR|SOCK|HOST|PORT|DOMAIN|ENDPOINT|IDS?|NAME|USER(NAME)?"
    r"|EMAIL|TYPE|MODE|METHOD|PROVIDER|BACKEND|ALGORITHM|HEADER|PREFIX|ISSUER|AUDIENCE|REGION"
    r"|TTL|TIMEOUT|EXPIRY|LIFETIME|LIMIT|LENGTH|SIZE|ENABLED|VERSION|COMMAND|HELPER|OPTS)$"
    r"|(^|_)(PUBLIC|PUBLISHABLE)_|(^|_)(GIT_CONFIG|CACHE|SORT|PARTITION|PRIMARY|PROJECT|GPG)_KEY"
)
# Without these, nothing can be installed. So their passwords are masked, but not withheld.
_INSTALLERS_NAME = r"PROXY$|INDEX(_URL)?$|REGISTRY(_URL)?$"
_SECRET_HEADER = re.compile(r"authorization|cookie|key|token|secret", re.I)


class Secrets:
    """Every key, token and password that this process has seen."""

    def __init__(self) -> None:
        self._known: list[str] = []
        # A variable that holds one of these is given to no command, unless it is let through.
        self._withheld: set[str] = set()
        # A project's tests often need one of these, so only the sandbox withholds them.
        self._withheld_if_confined: set[str] = set()
        # Outside the sandbox an agent has the user's variables, but none that holds one of these.
        self._kept_from_agents: set[str] = set()
        self._let_through: frozenset[str] = frozenset()

    def add(self, secret: str | None, *, withhold: bool = True) -> None:
        # A value that was read from a file often keeps its line end.
        if len(secret := (secret or "").strip()) < SHORTEST_SECRET:
            return
        if withhold:
            self._withheld = self._withheld | {secret}
        if secret not in self._known:
            # Longest first, so that a secret that contains another is masked whole.
            self._known = sorted({*self._known, *_spellings(secret)}, key=len, reverse=True)

    def keep_from_agents(self, secret: str) -> None:
        """Add a secret that an agent does not get even without the sandbox: a forge's, say."""
        self.add(secret)
        self._kept_from_agents = self._kept_from_agents | ({secret.strip()} & self._withheld)

    def add_from(self, environment: Mapping[str, str]) -> None:
        """Learn the values of the variables whose names suggest a secret, and URLs' passwords."""
        for name, value in environment.items():
            if len(value := value.strip()) < SHORTEST_SECRET or _is_word(value):
                continue
            found = set(_passwords_in(value))
            for password in found:
                self.add(password, withhold=False)
            if found and re.search(_INSTALLERS_NAME, name.upper()):
                found.clear()
            if _is_secret(name.upper(), value):
                is_key = bool(re.search(_WITHHELD_NAME, name.upper())) and not value.isalpha()
                self.add(value, withhold=is_key)
                found.add(value)
            self._withheld_if_confined = self._withheld_if_confined | found.intersection(
                self._known
            )

    def let_through(self, names: Iterable[str]) -> None:
        """Give commands the variables of these names. Their secrets are masked all the same."""
        self._let_through = frozenset(names)

    def is_let_through(self, name: str) -> bool:
        return name in self._let_through

    def add_from_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if _SECRET_HEADER.search(name):
                self.add(value.rpartition(" ")[2])

    def mask(self, text: str) -> str:
        """Mask each secret, and the start of one that an ellipsis cuts off."""
        for secret in self._known:
            text = text.replace(secret, MASK)
        if "…" not in text:
            return text
        *cut, rest = text.split("…")
        return "…".join([*map(self._mask_end, cut), rest])

    def _mask_end(self, text: str) -> str:
        length = self.partial_secret_length(text)
        is_secret = length >= _SHORTEST_START and not re.fullmatch(_USUAL_START, text[-length:])
        return text[:-length] + MASK if is_secret else text

    def are_in(self, text: str) -> bool:
        """Return whether the text holds a whole secret, or a whole line of one in base64."""
        return any(secret in text for secret in self._known)

    def mask_escaped(self, text: str, escape: Callable[[str], str]) -> str:
        """Mask a text whose parts have been through `escape`, such as a page of HTML."""
        escaped = Secrets()
        escaped._known = [str(escape(secret)) for secret in self._known]
        return escaped.mask(text)

    def mask_all(self, value: T, *, except_fields: Collection[str] = ()) -> T:
        """Mask every string inside a value, however deep, but for attrs fields of these names."""
        return cast(T, map_strings(value, self.mask, except_fields)) if self._known else value

    def without_secrets(
        self, environment: Mapping[str, str], *, confined: bool = False
    ) -> dict[str, str]:
        """Return the environment without the variables that `withheld_from` names."""
        withheld = self.withheld_from(environment, confined=confined)
        return {name: value for name, value in environment.items() if name not in withheld}

    def for_agents(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the environment without the variables that hold what is kept from agents."""
        return {
            name: value
            for name, value in environment.items()
            if name in self._let_through or not any(s in value for s in self._kept_from_agents)
        }

    def withheld_from(self, environment: Mapping[str, str], *, confined: bool = False) -> list[str]:
        """Return the names of the variables that commands do not get, in order."""
        secrets = self._withheld | self._withheld_if_confined if confined else self._withheld
        return sorted(
            name
            for name, value in environment.items()
            if name not in self._let_through and any(secret in value for secret in secrets)
        )

    def partial_secret_length(self, text: str) -> int:
        """Return the length of the longest end of `text` that could be the start of a secret."""
        longest = 0
        for secret in self._known:
            start = text.find(secret[0], max(len(text) - len(secret) + 1, 0))
            while start >= 0 and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                longest = max(longest, len(text) - start)
        return longest


def map_strings(value: Any, change: Callable[[str], str], skipped: Collection[str] = ()) -> Any:
    """Return a value with each string in it changed, but for attrs fields of `skipped` names."""
    if isinstance(value, Enum):
        return value
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)(map_strings(item, change, skipped) for item in value)
    if isinstance(value, Mapping):
        return {
            map_strings(key, change, skipped): map_strings(item, change, skipped)
            for key, item in value.items()
        }
    if not attrs.has(type(value)):
        return value
    # Few values change, so one is copied only if it does.
    changes = {}
    for field in attrs.fields(type(value)):
        old = getattr(value, field.name)
        if old is not None and (field.name not in skipped or ALWAYS_MASKED in field.metadata):
            new = map_strings(old, change, skipped)
            if new is not old and new != old:
                changes[field.alias] = new
    return attrs.evolve(value, **changes) if changes else value


def withheld_note(withheld: Iterable[str], text: str) -> str | None:
    """Explain the withheld variables that a failed command or its output mentions, if any."""
    names = [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", text, re.I | re.A)]
    if not names:
        return None
    listed = ", ".join(f'"{name}"' for name in names)
    return (
        f"This ran without {', '.join(names)}, as variables that hold a secret are withheld. "
        f"The user can set pass_env = [{listed}] in $LINX_HOME/config.toml."
    )


def _spellings(secret: str) -> set[str]:
    """Return a secret as it is, as JSON writes it, and if it is base64, line by line."""
    escaped = (json.dumps(secret, ensure_ascii=ascii)[1:-1] for ascii in (True, False))
    # In a PEM key the last line is short. Elsewhere a short line may be an ordinary name.
    shortest = SHORTEST_SECRET if "-----BEGIN" in secret else _SHORTEST_BASE64_LINE
    lines = (
        line
        for line in (secret.splitlines() if "\n" in secret else ())
        if len(line) >= shortest and re.fullmatch(r"[A-Za-z0-9+/=]+", line)
    )
    return {secret, *escaped, *(line for line in lines if not line.startswith(_OPENSSH_HEADER))}


def _is_word(value: str) -> bool:
    return value.isalpha() and len(value) < _SHORTEST_PASSPHRASE


def _is_secret(name: str, value: str) -> bool:
    # Most variables end here, which spares the start of linx the longer patterns.
    if not re.search("KEY|TOKEN|SECRET|PASS|PAT(?!H)|AUTH|CRED|JWT|WEBHOOK|_PWD", name):
        return False
    if re.search(_SURE_NAME, name):
        return True
    is_path = re.fullmatch(r"(~|\.\.?)?(/[\w .@-]+)+/?", value)
    return bool(re.search(_LIKELY_NAME, name)) and not (is_path or re.search(_HARMLESS_NAME, name))


def _passwords_in(value: str) -> Iterator[str]:
    """Yield the passwords in `scheme://user:PASSWORD@host` and `…;Password=PASSWORD`."""
    if "@" not in value and "=" not in value:
        return
    for found in re.finditer(r"(?i)://[^\s/:]*:([^\s/]+)@|\bpassword=([^\s;&]+)", value):
        password = found[1] or found[2]
        # One that is also the user's or the database's name is a placeholder.
        if not _is_word(password) and value.count(password) == 1:
            yield from (password, unquote(password))


class StreamMask:
    """Masks text that arrives in pieces, by holding back what may be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, piece: str) -> str:
        """Take the next piece, and return the masked text that is now safe to show."""
        text = self._secrets.mask(self._held + piece)
        cut = len(text) - self._secrets.partial_secret_length(text)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        """Return what was held back, at the end of the text."""
        held, self._held = self._held, ""
        return held

"""What only a person may decide. This is settled in code, before any model is asked."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from linx.domain.rules.acts import EVERYTHING, UNKNOWN, Act, Acts
from linx.domain.rules.effects import Effect, first_with
from linx.domain.tools import ToolKind

IN_LINX_HOME = "it touches linx's own folders"
WHOLE_WORKSPACE = "it deletes or changes the whole workspace"

_SECRETS_FILE = re.compile(
    r"""(^|/)(
        \.env[^/]* | [^/]*\.(env|pem|key|p12|pfx|jks|keystore|ppk|kdbx)
      | id_(rsa|dsa|ecdsa|ed25519)(?![^/]*\.pub$)[^/]*
      | \.(netrc|npmrc|pypirc|pgpass|git-credentials) | \.?credentials(\.(json|toml))?
      | secrets\.(json|ya?ml|toml) | \.(ssh|aws|gnupg|kube)(/.*)? | \.docker/config\.json
      | proc/[^/]+/environ | etc/g?shadow | [^/]*\.tfstate(\.backup)? | \.dev\.vars | \.vault-token
      | (\.codex|opencode)/auth\.json | \.claude\.json | oauth_creds\.json | gh/hosts\.yml
      | \.(bash|zsh)_history | Library/Keychains(/.*)?
    )$""",
    re.I | re.X | re.S,
)
_TEMPLATE = re.compile(r"(^|/)(\.env[^/]*[._-](example|sample|template|dist)|example\.env)$", re.I)
# Every program keeps its sign-in in a hidden file of the home, under a name of its own. So all of
# those count as secrets, but for the toolchains, libraries and skills that are installed there,
# and the issues that linx keeps there for agents to read.
_INSTALLED_AT_HOME = re.compile(
    r"""/(bin|lib|include|shims|site-packages|node_modules|skills)(/|$)
      | /linx/issues/[\w.-]+-[0-9a-f]{12}(/issue-\d+\.md)?/?$
      | ^~/\.( nvm | pyenv | rbenv | rustup | sdkman | asdf | volta | bun | venvs? | virtualenvs
             | cargo/(registry|git|env) | m2/repository | gradle/caches | npm/_logs | gitconfig
             | cache/(pip|uv|pypoetry|go-build|ms-playwright|pre-commit)
             | local/share/(uv/python|mise|pnpm|virtualenvs) )(/|$)""",
    re.X,
)
# The same, where a variable such as HOME or CODEX_HOME stands for the folder.
_AT_UNKNOWN_HOME = re.compile(rf"{UNKNOWN}/(\.(config|codex|claude|gemini)/|auth\.json$)")
_HOME_AND_PARENTS = {"~", "/", "/home", "/Users"}
_GUARDED_FOLDERS = {".git", ".helloloop"}
_RISKS = [effect for effect in Effect if effect is not Effect.CHANGE_FILES]


def is_secrets_file(path: str) -> bool:
    """Return whether the name is that of `.env*`, a private key or a usual credential file.

    A template such as `.env.example` is none.
    """
    return bool(_SECRETS_FILE.search(path)) and not _TEMPLATE.search(path)


def may_hold_secret(
    named: str, real: PurePath, *, within: PurePath, user_home: PurePath, homes: Iterable[PurePath]
) -> bool:
    """Return whether to keep a file from an agent that reads the folder `within` unasked.

    That is a secrets file, by its given or its real name. So is a file in one of linx's `homes` or
    a hidden one of the user's home, unless the folder lies there too.
    """
    if any(real.is_relative_to(home) and not within.is_relative_to(home) for home in homes):
        return True
    # Unlike a request, this has no exception for toolchains: nobody is asked about what it allows.
    is_own = real.is_relative_to(within) and not user_home.is_relative_to(within)
    if str(real).startswith(f"{user_home}/.") and not is_own:
        return True
    return is_secrets_file(named) or is_secrets_file(str(real))


def needs_person_message(why: str) -> str:
    """Return the sentence that tells why a person must decide."""
    return f"A person must decide, as {why}."


def is_plain_read(acts: Acts, *, anywhere: bool = False) -> bool:
    """Return whether it only reads, no secrets file, and unless `anywhere` in the workspace."""
    plain = (
        part.kind is ToolKind.READ
        and part.certain
        and (anywhere or not part.outside)
        and not _is_secret(part)
        for part in acts.parts
    )
    return acts.understood and bool(acts.parts) and not acts.in_linx_home and all(plain)


def needs_person(acts: Acts) -> str | None:
    """Return why the Secretary may not decide this request, or None if it may."""
    if acts.in_linx_home:
        return IN_LINX_HOME
    return (
        first_with(acts, *_RISKS)
        or why_unclear(acts)
        or misplaced_edit(acts)
        or secrets_touched(acts)
        or _why_not_judgeable(acts)
    )


def why_unclear(acts: Acts) -> str | None:
    """Return why linx cannot tell which programs would run or files be touched, or None."""
    if not acts.understood or not acts.parts:
        return "linx cannot tell what it would do"
    for command in acts.of(ToolKind.COMMAND):
        if UNKNOWN in command.words[0].partition("=")[0].rpartition("/")[2]:
            return f"the program in `{command.shown}` is known only when it runs"
    return None


def misplaced_edit(acts: Acts, loop_folder: str = "") -> str | None:
    """Return why a write may land outside the workspace, or in git's or the loop's records."""
    for edit in acts.of(ToolKind.EDIT):
        if not edit.certain:
            return f"it writes to a path that is known only when it runs ({edit.shown})"
        if edit.target == EVERYTHING:
            return WHOLE_WORKSPACE
        if edit.outside:
            return f"it writes outside the workspace ({edit.shown})"
        for name in (edit.target, *edit.aliases):
            if guarded := _GUARDED_FOLDERS.intersection(name.lower().split("/")):
                return f"it writes into {min(guarded)}/ ({edit.shown})"
            if loop_folder and f"{name}/".lower().startswith(f"{loop_folder}/".lower()):
                return f"it writes into {loop_folder}/ ({edit.shown})"
    return None


def secrets_touched(acts: Acts) -> str | None:
    for path in (*acts.of(ToolKind.READ), *acts.of(ToolKind.EDIT), *acts.named):
        if _is_secret(path):
            return f"it touches a secrets file ({path.shown})"
    for path in acts.of(ToolKind.READ):
        if path.outside and _HOME_AND_PARENTS.intersection(path.spellings):
            return f"it reads all of {path.shown}, with every secrets file in it"
    return None


def _why_not_judgeable(acts: Acts) -> str | None:
    for act in (*acts.parts, *acts.implied):
        if act.kind is ToolKind.OTHER:
            return "linx cannot tell what this tool would do"
        if act.kind is ToolKind.FETCH:
            return f"it reaches the network ({act.shown})"
        if act.kind is ToolKind.COMMAND and act.outside:
            return f"`{act.shown}` may run outside the workspace"
    if any(not path.certain for path in acts.named):
        return "some of its words are known only when it runs"
    return None


def _is_secret(path: Act) -> bool:
    if any(map(is_secrets_file, (path.target, *path.aliases))):
        return True
    if _AT_UNKNOWN_HOME.match(path.target):
        return not _INSTALLED_AT_HOME.search(path.target)
    # A workspace may lie in a hidden folder. If the hidden name is inside it, it holds the home.
    return any(
        _is_hidden_at_home(name) and (path.outside or path.target.endswith(name[2:]))
        for name in (*path.spellings, *path.aliases)
    )


def _is_hidden_at_home(name: str) -> bool:
    """Return whether a path, spelt with `~`, is where some program may keep its sign-in."""
    return name.startswith("~/.") and not _INSTALLED_AT_HOME.search(name)

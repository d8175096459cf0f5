"""The package registries that the user's own tools are set to, and those settings without tokens.

Only the user's variables and files count, and a tool's own word for its default. Nothing that a
confined program can write is read or run here, so a repository never chooses a server.
"""

import asyncio
import contextlib
import functools
import glob
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from linx._util.paths import expand_home
from linx.domain.masking import Secrets
from linx.domain.sandbox import Access, SandboxUnavailable, host_entry
from linx.ports.commands import CommandRunner

# A larger settings file of a package tool is neither read nor shown.
TOOL_SETTINGS_LIMIT = 2**20
_ANSWER_SECONDS = 20
_URL = r"https?://[^\s\"',|<>]+"
_LOGIN_OR_QUERY = r"(?<=://)[^/\s]*@|\?[\w.-]+=[^\s\"',|]*"
# How the name of a setting ends if it is left out of a copy. Besides secrets, these are what would
# fail inside (another proxy, a hidden cache) and addresses from which nothing is installed.
_LEFT_OUT = (
    r"(?i)(token|token-?helper|pass|passw(or)?d|auth|authident|authenticate|secret|key|otp|username"
    r"|credentials?|credential-providers?|keyring-provider|keyfile|client-cert|certfile"
    r"|(?<!go)proxy|(?<!no-)cache(-dir|folder)?|store-?dir|publish-url|author.url)"
)
_CERTIFICATE = r'(?i)(?<![\w-])(?:cafile|cert|cainfo|httpsCaFilePath)"?[\s:=]+"?(/[^"\n]*)'
_GIT_SETTINGS = r"^(user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch)$"
# What a tool needs in order to start. Any other variable could make it load a repository's code.
_STARTS_A_TOOL = r"HOME|LANG|\w+_(HOME|ROOT|DIR|VERSION|TOOLCHAIN|PREFIX)|GOROOT"
_NO_DOWNLOADS = {
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "RUSTUP_AUTO_INSTALL": "0",
    "npm_config_update_notifier": "false",
}
# A Python with no pip of its own still has the one that it puts into virtual environments.
_ASK_PIP = """
import glob, sys, sysconfig
for folder in (sysconfig.get_path("stdlib") + "/ensurepip/_bundled",
               sysconfig.get_config_var("WHEEL_PKG_DIR")):
    sys.path += glob.glob(glob.escape(folder) + "/pip-*.whl") if folder else []
from pip._internal.models.index import PyPI
print("index", PyPI.simple_url, "files", PyPI.file_storage_domain)
"""


@attrs.frozen
class _DefaultQuery:
    """A command that prints a tool's default, which is the last group of `answer` put in `urls`."""

    argv: tuple[str, ...]
    answer: str = _URL
    urls: tuple[str, ...] = ("{}",)
    # The default counts although the user has set another registry.
    always: bool = False


@attrs.frozen(kw_only=True)
class _PackageTool:
    """Where one tool's registries are set. A file may start with a `$VARIABLE`."""

    variables: str
    files: tuple[str, ...]
    # Finds the setting that replaces its default, in a file or in a line `VARIABLE=`.
    replaces_default: str
    questions: tuple[_DefaultQuery, ...] = ()


_PYTHONS = [
    (python, "-I", "-c", _ASK_PIP) for python in ("python3", sys.base_prefix + "/bin/python3")
]
_NPM_FILES = ("$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.npmrc")
_TOOLS = (
    _PackageTool(
        variables=r"p?npm_config_(.*[:_])?registry|(COREPACK_NPM|BUN_CONFIG)_REGISTRY",
        files=(
            *(*_NPM_FILES, "/etc/npmrc", "~/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"),
            *("$XDG_CONFIG_HOME/pnpm/rc", "$XDG_CONFIG_HOME/pnpm/config.yaml"),
        ),
        replaces_default=r"^(npm_config_)?registry\s*=",
        questions=tuple(
            _DefaultQuery((name, "config", "get", "registry")) for name in ("npm", "pnpm")
        ),
    ),
    _PackageTool(
        variables=r"YARN_(NPM_)?REGISTRY(_SERVER)?",
        files=("~/.yarnrc", "~/.yarnrc.yml"),
        replaces_default=r"^(YARN_|registry\s|npmRegistryServer)",
        questions=tuple(
            _DefaultQuery(("yarn", "config", "get", key), rf"^{_URL}")
            for key in ("registry", "npmRegistryServer")
        ),
    ),
    _PackageTool(
        variables=r"PIP_((EXTRA_)?INDEX_URL|FIND_LINKS)",
        files=(
            *("$PIP_CONFIG_FILE", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.pip/pip.conf"),
            *("~/Library/Application Support/pip/pip.conf", "/etc/pip.conf"),
        ),
        replaces_default=r"^(PIP_)?index[-_]url",
        questions=(
            *(_DefaultQuery(argv, r"index (\S+)") for argv in _PYTHONS),
            # uv downloads from there too, and so do the clients of many mirrors.
            *(
                _DefaultQuery(argv, r"files (\S+)", ("https://{}",), always=True)
                for argv in _PYTHONS
            ),
        ),
    ),
    _PackageTool(
        variables=r"UV_((DEFAULT_|EXTRA_)?INDEX(_URL)?|FIND_LINKS)",
        files=("$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml", "/etc/uv/uv.toml"),
        replaces_default=r'^(UV_DEFAULT_INDEX|UV_INDEX_URL|"index-url")|"default" = true',
        questions=(_DefaultQuery(("uv", "pip", "install", "--help"), rf"default:\s+<({_URL})>"),),
    ),
    _PackageTool(
        variables=r"CARGO_REGISTRIES_\w+_INDEX",
        files=("$CARGO_HOME/config.toml", "$CARGO_HOME/config"),
        replaces_default=r'"crates-io" = \{[^}]*"replace-with"',
        questions=(
            _DefaultQuery(
                ("cargo", "search", "--help"),
                r"Default registry is ([\w.-]+\w)",
                ("https://index.{}", "https://static.{}"),
            ),
        ),
    ),
    _PackageTool(
        variables=r"GOPROXY",
        files=("$GOENV", "$XDG_CONFIG_HOME/go/env", "~/Library/Application Support/go/env"),
        replaces_default=r"^GOPROXY=",
        questions=(
            _DefaultQuery(("go", "env", "GOPROXY")),
            _DefaultQuery(("go", "env", "GOSUMDB"), r"^[\w-]+\.[\w.-]+", ("https://{}",)),
        ),
    ),
    _PackageTool(
        variables=r"RUBYGEMS_HOST",
        files=("~/.gemrc",),
        replaces_default=r"^:sources:",
        questions=(_DefaultQuery(("gem", "sources", "--list")),),
    ),
)

# What each command printed. Every check has a sandbox of its own, and a tool is slow to start.
_answers: dict[tuple[object, ...], str] = {}


class Registries:
    """What one sandbox knows of the user's package tools and of their name in git.

    `is_trusted` says of a path that no confined program can have written it.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        home: str,
        is_trusted: Callable[[str], bool],
        secrets: Secrets,
        make_runner: Callable[[Mapping[str, str]], CommandRunner],
    ) -> None:
        self._env, self._home, self._is_trusted = env, home, is_trusted
        self._secrets, self._make_runner = secrets, make_runner
        self._defaults: Access | None = None
        self._asking = asyncio.Lock()

    @functools.cached_property
    def access(self) -> Access:
        """The registries that the user has set, and the certificates that their settings name."""
        text = "\n".join(map(self._settings_of, _TOOLS))
        certificates = filter(self._is_trusted, re.findall(_CERTIFICATE, text))
        return Access(hosts=_hosts(re.findall(_URL, text)), read=tuple(certificates))

    async def is_default(self, host: str, port: int) -> bool:
        """Return whether a tool that is set to no other registry installs from this host."""
        async with self._asking:
            if self._defaults is None:
                self._defaults = Access(hosts=_hosts(await self._ask_tools()))
        return self._defaults.lists_host(host, port, exactly=True)

    def copies(self, workspace: str) -> dict[str, str]:
        """Return the text to show in place of each settings file, by the file's path."""
        return self._files | self._git_files(workspace)

    def without_logins(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables, with no password or token in the address of a registry."""
        names = "|".join(tool.variables for tool in _TOOLS)
        return dict(env) | {
            name: re.sub(_LOGIN_OR_QUERY, "", value)
            for name, value in env.items()
            if "://" in value
            and re.fullmatch(names, name, re.I)
            and value == self._env.get(name)
            and not self._secrets.is_let_through(name)
        }

    # What the user has set.

    @functools.cached_property
    def _files(self) -> dict[str, str]:
        paths = (path for tool in _TOOLS for path in self._paths(tool.files))
        return {path: self._cleaned(path) for path in paths}

    def _settings_of(self, tool: _PackageTool) -> str:
        variables = (
            f"{name}={re.sub(_LOGIN_OR_QUERY, '', value)}"
            for name, value in self._env.items()
            if value and re.fullmatch(tool.variables, name, re.I)
        )
        return "\n".join([*variables, *(self._files.get(p, "") for p in self._paths(tool.files))])

    def _paths(self, names: tuple[str, ...]) -> Iterator[str]:
        """Yield the paths of those files that exist and can be trusted."""
        usual = {"XDG_CONFIG_HOME": "~/.config", "CARGO_HOME": "~/.cargo"}
        for name in names:
            first, slash, rest = name.partition("/")
            if first.startswith("$"):
                first = self._env.get(first[1:]) or usual.get(first[1:], "?")
            path = expand_home(first + slash + rest, self._home)
            is_readable = os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.R_OK)
            if (
                is_readable
                and self._is_trusted(path)
                and os.path.getsize(path) <= TOOL_SETTINGS_LIMIT
            ):
                yield os.path.normpath(path)

    def _cleaned(self, path: str) -> str:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        if path.endswith((".toml", "/config")) or path == self._env.get("UV_CONFIG_FILE"):
            try:
                text = "\n".join(_toml_pairs(tomllib.loads(text))) + "\n"
            except tomllib.TOMLDecodeError:
                # Its secrets cannot be told from the rest. The tool is to fail as it does outside.
                return "linx shows no copy of this file, since it is not valid TOML\n"
        else:
            text = "".join(_plain_lines(text))
        return self._secrets.mask(re.sub(_LOGIN_OR_QUERY, "", text))

    def _git_files(self, workspace: str) -> dict[str, str]:
        """Return git's global settings, cut down to who the user is and which files count."""
        names = ("$GIT_CONFIG_GLOBAL", "~/.gitconfig", "$XDG_CONFIG_HOME/git/config")
        path = next(self._paths(names), None)
        if path is None or not (git := self._find("git")):
            return {}
        env = {name: self._env[name] for name in ("GIT_CONFIG_GLOBAL",) if name in self._env}
        # In the workspace, as an `includeIf` may choose the address by the repository's place.
        argv = [git, "-C", workspace, "config", "--show-scope", "-z", "--get-regexp", _GIT_SETTINGS]
        try:
            done = subprocess.run(
                argv, env=self._tool_env | env, capture_output=True, timeout=_ANSWER_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise SandboxUnavailable(
                f"The sandbox cannot start: `git config --list` hangs in {workspace}. "
                "Check the files that git's settings include."
            ) from None
        words = done.stdout.decode(errors="replace").split("\0")
        pairs = zip(words[::2], words[1::2], strict=False)
        settings = dict(entry.partition("\n")[::2] for scope, entry in pairs if scope == "global")
        text = "".join(
            "[{}]\n\t{} = {}\n".format(*key.split("."), json.dumps(value, ensure_ascii=False))
            for key, value in settings.items()
        )
        ignored = self._paths((settings.get("core.excludesfile", "$XDG_CONFIG_HOME/git/ignore"),))
        return {path: text} | {each: Path(each).read_text(errors="replace") for each in ignored}

    # What the tools say.

    @functools.cached_property
    def _tool_env(self) -> dict[str, str]:
        def is_safe(path: str) -> bool:
            return os.path.isabs(path) and self._is_trusted(path)

        folders = filter(is_safe, self._env.get("PATH", os.defpath).split(":"))
        kept = {
            name: value
            for name, value in self._env.items()
            if re.fullmatch(_STARTS_A_TOOL, name) and ("/" not in value or is_safe(value))
        }
        return kept | _NO_DOWNLOADS | {"PATH": ":".join(folders), "HOME": self._home}

    def _find(self, program: str) -> str | None:
        found = shutil.which(program, path=self._tool_env["PATH"])
        return found if found and self._is_trusted(found) else None

    async def _ask_tools(self) -> list[str]:
        questions = [
            question
            for tool in _TOOLS
            for question in tool.questions
            if question.always
            or not re.search(tool.replaces_default, self._settings_of(tool), re.I | re.M)
        ]
        commands = list(dict.fromkeys(question.argv for question in questions))
        said = dict(zip(commands, await asyncio.gather(*map(self._ask, commands)), strict=True))
        return [
            *(
                url.format(found)
                for question in questions
                for found in re.findall(question.answer, said[question.argv], re.M)
                for url in question.urls
            ),
            *self._cargo_downloads(),
        ]

    async def _ask(self, argv: tuple[str, ...]) -> str:
        """Return a package tool's cached output, or nothing if it is missing or fails."""
        if not (program := self._find(argv[0])):
            return ""
        key = (program, argv, *self._tool_env.items())
        if key not in _answers:
            result = await self._make_runner(self._tool_env).run(
                [program, *argv[1:]], cwd="/", timeout=_ANSWER_SECONDS, output_limit=100_000
            )
            _answers[key] = result.stdout if result.exit_code == 0 else ""
        return _answers[key]

    def _cargo_downloads(self) -> Iterator[str]:
        """Yield where each index that cargo has used keeps its archives."""
        home = self._env.get("CARGO_HOME") or f"{self._home}/.cargo"
        indexes = glob.glob(f"{glob.escape(home)}/registry/index/*/config.json")
        for path in self._paths(tuple(indexes)):
            index = Path(path).parent.name.rpartition("-")[0]
            if any(urlsplit(f"//{each}").hostname == index for each in self.access.hosts):
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    yield str(json.loads(Path(path).read_bytes())["dl"])


def _hosts(urls: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(host_entry, urls))))


def _plain_lines(text: str) -> Iterator[str]:
    """Yield the lines of an INI or YAML file, without comments and what is left out."""
    dropped_at: int | None = None
    for line in text.splitlines():
        line = re.sub(r"(^|\s)[#;].*", "", line).rstrip()
        depth = len(line) - len(line.lstrip())
        # A value may go on in lines that are indented further.
        if not line or (dropped_at is not None and depth > dropped_at):
            continue
        is_left_out = re.search(rf"""{_LEFT_OUT}["']?(\s*=|:?\s|:$)""", re.sub(_URL, "", line))
        dropped_at = depth if is_left_out else None
        if not is_left_out:
            yield f"{line}\n"


def _toml_pairs(table: Mapping[str, object]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) or not re.search(f"{_LEFT_OUT}$", key):
            yield f"{_toml(key)} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_toml_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)

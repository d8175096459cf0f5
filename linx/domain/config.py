"""Where linx keeps things, and what `config.toml` says."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from linx.domain.model_options import ModelOptions


@attrs.frozen(kw_only=True)
class BackendConfig:
    command: tuple[str, ...] = ()
    asking_modes: tuple[str, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)
    # The id of the ACP sign-in method to call `authenticate` with.
    auth_method: str | None = None


@attrs.frozen(kw_only=True)
class ApprovalsConfig:
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


def _words(value: str | Sequence[str]) -> tuple[str, ...]:
    # A lone string would otherwise be taken for a list of letters.
    return (value,) if isinstance(value, str) else tuple(value)


@attrs.frozen(kw_only=True)
class McpServer:
    """A program on stdio (`command`, `env`), or a server (`url`, `headers`, `transport`)."""

    command: tuple[str, ...] = attrs.field(default=(), converter=_words)
    env: Mapping[str, str] = attrs.field(factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = attrs.field(factory=dict)
    transport: str = "http"
    # The rest is for the built-in agent. Globs for the tools that the user knows only to read:
    read_only: tuple[str, ...] = attrs.field(default=(), converter=_words)
    # Seconds after its start for which a turn waits for it.
    startup_wait: float = 10
    # Seconds that it may take over a request without reporting progress.
    timeout: float = 300


@attrs.frozen(kw_only=True)
class SymphonyConfig:
    """The `[symphony]` table.

    `setup` makes each worktree ready, and `copy` names ignored files to put there.
    """

    backend: str = ""
    jobs: int = 4
    setup: str = ""
    copy: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class SandboxConfig:
    """The `[sandbox]` table. `enabled` is None until the user has chosen."""

    enabled: bool | None = None
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()

    def __attrs_post_init__(self) -> None:
        if self.hosts:
            from linx.domain.sandbox import split_host

            for host in self.hosts:
                split_host(host)
        if too_high := [port for port in self.ports if port > 65535]:
            raise ValueError(f"{too_high[0]} in sandbox.ports is not a port")
        if any(not path.strip() or "\0" in path for path in (*self.read, *self.write)):
            raise ValueError("each item of sandbox.read and sandbox.write must be a path")
        if named := [path for path in (*self.read, *self.write) if path.startswith("$")]:
            raise ValueError(
                f"{named[0]} under [sandbox] starts with a variable, and only ~ is expanded"
            )

    @property
    def listed(self) -> str:
        """What the user has opened up, such as `read: ~/sdk; ports: 5432`, or nothing."""
        lists = {"read": self.read, "write": self.write, "hosts": self.hosts, "ports": self.ports}
        return "; ".join(
            f"{k}: {', '.join(map(str, items))}" for k, items in lists.items() if items
        )


MAX_NOTIFY_SECONDS = 7 * 86400
_NOTIFY_EVENTS = ("approval", "ended", "gaveUp")


def _without_last_slash(link: str) -> str:
    return link.removesuffix("/")


@attrs.frozen(kw_only=True)
class NotifyConfig:
    """The `[notify]` table. `link` is where `linx web` can be reached, with no slash at its end."""

    urls: tuple[str, ...] = attrs.field(default=(), repr=False)
    events: tuple[str, ...] = _NOTIFY_EVENTS
    link: str = attrs.field(default="", converter=_without_last_slash)
    # Seconds for which a run's request waits while someone can answer remotely.
    wait: float = 1800
    # Seconds for which a Session's request is left to the person at the terminal.
    delay: float = 60

    def __attrs_post_init__(self) -> None:
        if unknown := [event for event in self.events if event not in _NOTIFY_EVENTS]:
            known = ", ".join(_NOTIFY_EVENTS)
            raise ValueError(f"there is no event {unknown[0]!r} for notify.events (known: {known})")
        if max(self.wait, self.delay) > MAX_NOTIFY_SECONDS:
            raise ValueError(f"notify.wait and notify.delay are at most {MAX_NOTIFY_SECONDS} s")
        if self.urls or self.link:
            from linx.domain.notify import check_link, check_urls

            check_urls(self.urls)
            if self.link:
                check_link(self.link)

    def wants(self, event: str) -> bool:
        return bool(self.urls) and event in self.events


@attrs.frozen(kw_only=True)
class ClusterConfig:
    """A `[clusters.NAME]` table: a Temporal server, and a git remote that all machines reach."""

    temporal: str = ""
    git: str = attrs.field(default="", repr=False)
    namespace: str = "default"
    task_queue: str = "linx"
    # TLS is also on with any of the next four. The files are in PEM.
    tls: bool = False
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""
    api_key_env: str = ""
    # Seconds of silence after which a worker's job goes to another.
    lost_after: float = 120

    def __attrs_post_init__(self) -> None:
        if not (self.temporal and self.git):
            raise ValueError('each cluster needs temporal = "HOST:PORT" and git = "URL"')
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("a cluster needs both of tls_cert and tls_key, or neither")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert or self.api_key_env)


@attrs.frozen(kw_only=True)
class Config:
    model: str | None = None
    options: ModelOptions = attrs.field(factory=ModelOptions)
    # Seconds without work after which a turn fails. Some agents retry in silence for minutes.
    stall_timeout: float = 900
    # The variables that checks and commands get although they hold a secret.
    pass_env: tuple[str, ...] = ()
    backends: Mapping[str, BackendConfig] = attrs.field(factory=dict)
    approvals: ApprovalsConfig = ApprovalsConfig()
    mcp_servers: Mapping[str, McpServer] = attrs.field(factory=dict)
    symphony: SymphonyConfig = SymphonyConfig()
    sandbox: SandboxConfig = SandboxConfig()
    notify: NotifyConfig = NotifyConfig()
    clusters: Mapping[str, ClusterConfig] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Homes:
    """The user's home and linx's two. `solid` holds only the login, in `auth/`."""

    user: Path
    solid: Path
    linx: Path


# The backends use these. So do the plugin and the built-in agent's skills, which load no backend.


def claude_home(env: Mapping[str, str], user_home: str = "~") -> str:
    """Return the folder of the user's settings for Claude."""
    return env.get("CLAUDE_CONFIG_DIR") or f"{user_home}/.claude"


def codex_home(env: Mapping[str, str], user_home: str = "~") -> str:
    """Return the folder of the user's settings for Codex."""
    return env.get("CODEX_HOME") or f"{user_home}/.codex"


def gemini_home(env: Mapping[str, str], user_home: str = "~") -> str:
    """Return the folder of the user's settings for Gemini."""
    return f"{env.get('GEMINI_CLI_HOME') or user_home}/.gemini"

"""A forge, such as GitHub or Gitea: what linx reads there, and how it makes text safe to post.

Text from a forge is data, whoever wrote it. Text for a forge is posted in the user's name, and a
forge acts on what it reads: it notifies people, closes issues, skips CI and fetches images.
"""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from urllib.parse import urlsplit

import attrs

from linx.domain.errors import BadInput, LinxError
from linx.domain.login import origin, server_url

# GitHub's limits, in characters. Gitea's title is 255, and must have room for "WIP: ".
MAX_FORGE_BODY = 65_536
MAX_FORGE_TITLE = 250
GITHUB = "https://github.com"


class ForgeError(LinxError):
    """The forge did not do what was asked."""


class RequestRefused(ForgeError):
    """A refusal with its HTTP status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ForgeUnavailable(ForgeError):
    """The forge is unreachable, failing or at a rate limit. The same call may work later.

    `retry_at` is set for a rate limit: no request should be made before then.
    """

    def __init__(self, message: str, retry_at: datetime | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class ForgeKind(StrEnum):
    GITHUB = "github"
    GITEA = "gitea"


@attrs.frozen(kw_only=True)
class ForgeLogin:
    """A forge and its token. `source` ends the words "the token", such as "in GH_TOKEN"."""

    url: str
    kind: ForgeKind
    token: str = attrs.field(repr=False)
    source: str


def forge_url(typed: str) -> str:
    """Return a forge's address with no final slash, or raise BadInput without repeating it."""
    try:
        url = server_url(typed).rstrip("/")
    except BadInput:
        raise BadInput(
            "That is not a forge's address. Give one like https://git.example, with no password. "
            "Only localhost may use http, since the token would travel unencrypted."
        ) from None
    if re.fullmatch(r"https://(www\.|api\.)?github\.com(/.*)?", url):
        return GITHUB
    return re.sub(r"/api(/v\d)?$", "", url)


def is_github_cloud(url: str) -> bool:
    return url == GITHUB or bool(re.fullmatch(r"https://[\w-]+\.ghe\.com", url))


@attrs.frozen(kw_only=True)
class RepoAddress:
    """The parts of a git remote's URL. `port` is None for SSH, whose port is not the forge's."""

    scheme: str
    host: str
    port: int | None
    # What comes before owner/repo: the forge's own path, if it has one.
    prefix: str
    name: str

    @classmethod
    def parse(cls, remote_url: str) -> "RepoAddress":
        """Read https://host/owner/repo, ssh://git@host:22/owner/repo or git@host:owner/repo."""
        text = remote_url.strip()
        if scp := re.fullmatch(r"((?:[^/@]+@)?(?:\[[^/]+\]|[^/:]+)):(?!//)(.*)", text):
            text = f"ssh://{scp[1]}/{scp[2]}"
        try:
            scheme, host, port = origin(text)
            path = urlsplit(text).path.rstrip("/").removesuffix(".git")
        except ValueError:
            scheme, host, port, path = "", None, 0, ""
        found = re.fullmatch(r"(.*?)/+(\w[\w.-]*/(?!\.\.?$)[\w.-]+)", path, re.ASCII)
        if not (host and found and re.fullmatch(r"https?|git|(git\+)?ssh", scheme)):
            shown = re.sub(r"//.*@", "//", remote_url)
            raise BadInput(
                f"{shown} is not a repo on a forge. Use one like https://HOST/OWNER/REPO."
            )
        return cls(
            scheme=scheme,
            host=re.sub(r"^(ssh|www)\.(?=github\.com$)", "", host),
            port=port if scheme.startswith("http") else None,
            prefix=found[1],
            name=found[2],
        )

    @property
    def site(self) -> str:
        """The likely address of its forge, to suggest to the user."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        if self.port in (None, 80, 443):
            return f"https://{host}{self.prefix}"
        return f"{self.scheme}://{host}:{self.port}{self.prefix}"

    def served_by(self, forge_urls: Iterable[str]) -> list[str]:
        """Return those of the forges that may hold the repo."""
        on_host = [url for url in dict.fromkeys(forge_urls) if origin(url)[1] == self.host]
        at_path = [url for url in on_host if urlsplit(url).path == self.prefix]
        if self.port is None:
            # Over SSH, a forge's path is usually left out.
            return at_path if self.prefix else on_host
        # A remote may still say http for a forge that has moved to https.
        ports = (80, 443) if self.port == 80 else (self.port,)
        return [url for url in at_path if origin(url)[2] in ports]


@attrs.frozen(kw_only=True)
class ForgeAccess:
    """Who the token's owner is, and what the repo is to them."""

    user: str
    default_branch: str
    can_push: bool


@attrs.frozen(kw_only=True)
class GitCredentials:
    """HTTP basic credentials for git. They may be sent to `url` and nowhere else."""

    url: str
    user: str
    password: str = attrs.field(repr=False)


class CommentKind(StrEnum):
    CONVERSATION = "conversation"
    REVIEW = "review"
    LINE = "line"


@attrs.frozen(kw_only=True)
class ForgeComment:
    """A comment in a conversation, the text of a review, or a review's comment on a line.

    `id` is unique among all kinds, and an edit does not change it. A bot never has `can_write`, and
    a deleted account has no `author`.
    """

    id: str
    author: str
    can_write: bool
    body: str
    url: str
    created: datetime
    # Of a review: whether it approves the pull request.
    approves: bool = False
    # Of a comment on a line. `thread` is shared by a comment and the replies to it.
    path: str = ""
    line: int | None = None
    diff: str = ""
    thread: str = ""
    resolved: bool = False


@attrs.frozen(kw_only=True)
class ForgeIssue:
    number: int
    url: str
    title: str
    body: str
    author: str
    can_write: bool
    is_open: bool
    comments: tuple[ForgeComment, ...] = ()


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@attrs.frozen(kw_only=True)
class PullRequest:
    """A pull request from a branch of the repo itself. `title` has no draft prefix."""

    number: int
    url: str
    title: str
    body: str
    author: str
    state: PullState
    draft: bool
    head: str
    head_commit: str
    base: str


class CiState(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    # It does not apply to the commit, or only gives advice.
    SKIPPED = "skipped"
    # It was due and has no verdict: cancelled, as at a job's time limit, or waiting for approval.
    HALTED = "halted"


@attrs.frozen(kw_only=True)
class CiCheck:
    """The latest result of one CI job on a commit."""

    name: str
    state: CiState
    summary: str = ""
    # What `Forge.log` finds the log by. It is empty if the forge itself did not run the job.
    job: str = ""


# A zero-width space ends a word for a forge, and a reader does not see it. Escapes would not do:
# a forge looks for mentions after it has undone them, and a commit message has none.
_BREAK = "\u200b"
# Each pattern matches up to the place for the break. None depends on Markdown's context, such as
# being in a code span, since forges do not agree on that.
_ACTS_IN_ANY_TEXT = (
    r"(?<![a-z0-9])@(?=\S)",  # a mention, but not a mail address
    r"(?:[#!]|\bGH-)(?=[*_~\[\\]*\d)",  # a reference, which a keyword before it would close
    r"/(?:issues|pulls?)/(?=[\d%])",  # the same as a URL
    r"<(?=!--)",  # a marker
    r"\[(?=(?:skip|no)[ -](?:ci|actions)\]|(?:ci|actions)[ -]skip\])",
    r"^[ \t]*(?:skip-checks|[a-z-]+-by)(?=[ \t]*:)",  # a trailer, such as Co-authored-by
    r"^[ \t]*/(?=[a-z])",  # a command for a bot, such as /merge
)
_ACTS_IN_MARKDOWN = (
    r"<(?=[a-z/!?])",  # HTML, or a link in angle brackets
    r"&(?=#?\w+;)",  # an entity, which could spell any of these
    r"\](?=[(:])",  # a link, an image or the definition of one
    r":(?=//)|\bwww(?=\.)",  # a bare link
)
_MARKER = re.compile(r"^<!-- linx:([\w:./-]+) -->\s*\Z", re.MULTILINE)
# A page does not show an HTML comment, unless it is in code.
_CODE_OR_COMMENT = re.compile(
    r"(^ *(```|~~~).*?^ *\2|`[^`\n]+`)|<!--.*?-->|^ *<!--(?!.*?-->).*", re.DOTALL | re.MULTILINE
)


def sanitize_text(text: str) -> str:
    """Return a title or a commit message that reads the same and makes a forge do nothing.

    Applying it twice changes nothing more.
    """
    return _with_breaks(text, _ACTS_IN_ANY_TEXT)


def sanitize_markdown(text: str) -> str:
    """Return `sanitize_text` for a body or a comment, which also has no HTML, link or image."""
    return _with_breaks(text, _ACTS_IN_ANY_TEXT + _ACTS_IN_MARKDOWN)


def _with_breaks(text: str, patterns: tuple[str, ...]) -> str:
    # First, since a forge may drop a control character and so join what stood around it.
    text = printable(text)
    for pattern in patterns:
        text = re.sub(pattern, rf"\g<0>{_BREAK}", text, flags=re.IGNORECASE | re.MULTILINE)
    return text


def printable(text: str) -> str:
    """Return the text without what a reader cannot see, with plain line ends and no last one."""
    return "".join(filter(_is_shown, "\n".join(text.splitlines()))).rstrip("\n")


def visible_text(markdown: str) -> str:
    """Return an issue's or a comment's text without what its page hides from a reader."""
    before, last_end, rest = printable(markdown).rpartition("-->")
    # In `rest` no comment can close, and each that opens within a line would be searched to the
    # end in vain. So a NUL, which is not printable, disguises those for the moment.
    rest = re.sub(r"(?m)(^ *<!--)|<!--", lambda found: found[1] or "<\0!--", rest)
    shown = _CODE_OR_COMMENT.sub(lambda found: found[1] or "", before + last_end + rest)
    return shown.replace("\0", "").strip()


def _is_shown(letter: str) -> bool:
    # The two joiners are part of emoji and of Persian and Indic words.
    return letter in "\n\t\u200c\u200d" or unicodedata.category(letter) not in ("Cc", "Cf", "Cs")


def with_marker(body: str, key: str) -> str:
    """Return the body with a hidden last line, by which linx knows its own text after a crash.

    The body is cut if both would not fit. `key` has only letters, digits and `_:./-`.
    """
    marker = f"\n\n<!-- linx:{key} -->"
    if marker_of(marker) != key:
        raise ValueError(f"{key!r} cannot be a marker")
    return _cut(body, MAX_FORGE_BODY - len(marker)) + marker


def fitted_body(body: str) -> str:
    """Return the body within a forge's limit, with its marker if it has one."""
    key = marker_of(body) if len(body) > MAX_FORGE_BODY else None
    return with_marker(body, key) if key else _cut(body, MAX_FORGE_BODY)


def _cut(body: str, room: int) -> str:
    if len(body) <= room:
        return body
    # After a whole line: half a code span would no longer keep a mention in it harmless.
    lines, _, unfinished = body[: room - 2].rpartition("\n")
    is_long = len(unfinished) > room // 2
    return (sanitize_markdown(body)[: room - 2] if is_long else lines) + "\n…"


def marker_of(body: str) -> str | None:
    """Return the key of `with_marker`. Anyone can type one, so check the author too."""
    found = _MARKER.search(body)
    return found[1] if found else None

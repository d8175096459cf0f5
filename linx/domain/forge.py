"""A forge, such as GitHub or Gitea: what linx reads there, and how it makes text safe to post.

Text from a forge is data, whoever wrote it. Text for a forge is posted in the user's name, and a
forge acts on what it reads: it notifies people, closes issues, skips CI and fetches images.
"""

import re
import unicodedata
from datetime import datetime
from enum import StrEnum

import attrs

from linx.domain.errors import LinxError

# GitHub's limits, in characters. Gitea's title is 255, and must have room for "WIP: ".
MAX_FORGE_BODY = 65_536
MAX_FORGE_TITLE = 250


class ForgeError(LinxError):
    """The forge refused a request, and would refuse it again."""


class ForgeUnavailable(ForgeError):
    """The forge is unreachable, failing or at a rate limit. The same call may work later.

    `retry_at` is set for a rate limit: no request should be made before then.
    """

    def __init__(self, message: str, retry_at: datetime | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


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

    `id` is unique among all kinds, and an edit does not change it.
    """

    id: str
    kind: CommentKind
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
    # Ended with no verdict on the code: skipped, cancelled, or waiting for someone's approval.
    SKIPPED = "skipped"


@attrs.frozen(kw_only=True)
class CiCheck:
    """The latest result of one CI job on a commit. A job that is run again gets a new `id`."""

    id: str
    name: str
    state: CiState
    summary: str = ""
    url: str = ""
    # The job whose log the forge itself keeps, if any.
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


def harmless_text(text: str) -> str:
    """Return a title or a commit message that reads the same and makes a forge do nothing.

    Applying it twice changes nothing more.
    """
    return _with_breaks(text, _ACTS_IN_ANY_TEXT)


def harmless_markdown(text: str) -> str:
    """Return `harmless_text` for a body or a comment, which also has no HTML, link or image."""
    return _with_breaks(text, _ACTS_IN_ANY_TEXT + _ACTS_IN_MARKDOWN)


def _with_breaks(text: str, patterns: tuple[str, ...]) -> str:
    # First, since a forge may drop a control character and so join what stood around it.
    text = "".join(filter(_is_shown, "\n".join(text.splitlines())))
    for pattern in patterns:
        text = re.sub(pattern, rf"\g<0>{_BREAK}", text, flags=re.IGNORECASE | re.MULTILINE)
    return text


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
    room = MAX_FORGE_BODY - len(marker)
    return (body if len(body) <= room else body[: room - 1] + "…") + marker


def marker_of(body: str) -> str | None:
    """Return the key of `with_marker`. Anyone can type one, so check the author too."""
    found = _MARKER.search(body)
    return found[1] if found else None

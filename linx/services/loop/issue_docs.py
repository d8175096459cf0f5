"""Taking an issue on a forge as the docs of a run."""

from collections.abc import Awaitable, Callable, Iterable

import attrs

from linx._util.text import title_of
from linx.domain.errors import BadInput
from linx.domain.forge import ForgeIssue, printable
from linx.domain.loop.issue_doc import (
    IssueDoc,
    as_doc,
    as_last_read,
    parse_reference,
    with_trusted_comments,
)
from linx.domain.masking import Secrets
from linx.ports.forge import IssueFiles
from linx.services.forges import Forges


@attrs.frozen(kw_only=True)
class IssueDocs:
    """Writes an issue to a file, which the loop then treats as any other doc."""

    _forges: Callable[[], Forges]
    _files: IssueFiles
    # Gives the URL of a repo's remote, if it has one.
    _remote_url: Callable[[str], Awaitable[str | None]]
    _secrets: Secrets

    async def fetch(self, repo: str, reference: str, *, unread: bool = False) -> IssueDoc:
        """Read an issue, by its URL or its number at the repo's remote, and update its doc.

        If the plan will run `unread`, the doc takes no change from someone without write access.
        """
        url, number = parse_reference(reference)
        if (url := url or await self._remote_url(repo)) is None:
            raise BadInput(f"{repo} has no remote to look for the issue at. Give the issue's URL.")
        async with self._forges().open(url) as forge:
            latest, left_out = with_trusted_comments(
                self._secrets.mask_all(await forge.issue(number))
            )
        path = self._files.path_of(latest.url)
        earlier = self._files.saved(path) if unread else None
        issue = as_last_read(latest, earlier) if earlier else latest
        self._files.save(issue, text := as_doc(issue))
        return IssueDoc(
            path=path,
            url=issue.url,
            title=title_of(printable(issue.title)),
            is_open=issue.is_open,
            left_out=left_out,
            held=text != as_doc(latest),
        )

    def source_issue(self, docs: Iterable[str]) -> ForgeIssue | None:
        """Return the issue that one of these docs was written from. No forge is asked."""
        return next(filter(None, map(self._files.saved, docs)), None)

    async def guard_tokens(self, docs: Iterable[str]) -> None:
        """Keep forges' tokens from agents if they will read an issue, wherever it was fetched."""
        if self.source_issue(docs):
            await self._forges().keep_tokens_from_agents()

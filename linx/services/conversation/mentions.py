"""Attaching the files that a message names as `@PATH` or `@PATH:10-20`, for any agent."""

from collections.abc import Callable
from pathlib import PurePath

import attrs

from linx.domain.approval import Request
from linx.domain.config import Homes
from linx.domain.errors import BadInput
from linx.domain.rules.risk import may_hold_secret
from linx.domain.thread import Attachment
from linx.domain.tools import ToolKind
from linx.ports.folders import Folders, up_to_repo_root
from linx.presentation.mentions import Mention, mentions

MENTIONED_TEXT_LIMIT = 100_000
MAX_MENTIONS = 20


@attrs.frozen(kw_only=True)
class MentionReader:
    """Reads mentioned files in one workspace. A pasted text may name any, so each is guarded."""

    workspace: PurePath
    folders: Folders
    homes: Homes
    read_attachment: Callable[[PurePath], Attachment]
    # Whether a deny rule covers the request.
    forbids: Callable[[Request], bool]

    def read(self, text: str, by_user: str) -> tuple[list[Attachment], list[str]]:
        """Return the files that go with a message, and a warning for each that cannot.

        `by_user` is the part of the text that the user wrote. Only that may lead out of the repo.
        """
        own = {mention for readings in mentions(by_user) for mention in readings}
        files: list[Attachment] = []
        warnings = []
        named = list(dict.fromkeys(filter(None, map(self._meant, mentions(text)))))
        for mention in named[:MAX_MENTIONS]:
            used = sum(len(file.data) for file in files if not file.is_image)
            try:
                self.check(mention.path, only_in_repo=mention not in own)
                files.append(self._attachment(mention, MENTIONED_TEXT_LIMIT - used))
            except BadInput as error:
                warnings.append(f"@{mention.name} is not attached. {error}")
        if rest := named[MAX_MENTIONS:]:
            warnings.append(
                f"A message takes {MAX_MENTIONS} files, so those from @{rest[0].name} on are not "
                "attached. Send them with the next."
            )
        return files, warnings

    def check(self, path: str, *, only_in_repo: bool = False) -> None:
        """Raise BadInput if the file may not be sent to an agent unasked."""
        real, top = self._resolve(path), up_to_repo_root(self.folders, self.workspace)[-1]
        named = str(real) if path.startswith("~") else path
        own = (self._resolve(str(home)) for home in (self.homes.linx, self.homes.solid))
        if may_hold_secret(named, real, within=top, user_home=self._resolve("~"), homes=own):
            raise BadInput("It may hold a secret. To send it all the same, start linx with -f.")
        if self.forbids(Request(kind=ToolKind.READ, title=path, paths=(named,))):
            raise BadInput("A rule denies reading it.")
        if not real.is_relative_to(top):
            if only_in_repo:
                raise BadInput("It leads out of the repo, and the repo itself names it.")
            if ".." not in PurePath(named).parts and (self.workspace / named).is_relative_to(top):
                raise BadInput(f"It links out of the repo. If you mean {real}, name that.")

    def _resolve(self, path: str) -> PurePath:
        return self.folders.resolve(path, self.workspace)

    def _meant(self, readings: list[Mention]) -> Mention | None:
        """Return the reading that exists, else one that was surely meant as a path."""
        for mention in readings:
            real = self._resolve(mention.path)
            if self.folders.is_file(real) or self.folders.is_folder(real):
                return mention
        return next((each for each in reversed(readings) if each.looks_like_file), None)

    def _attachment(self, mention: Mention, room: int) -> Attachment:
        real = self._resolve(mention.path)
        if self.folders.is_folder(real):
            listing = self.folders.list(real)
            names = "\n".join([*(f"{name}/" for name in listing.folders), *listing.files])
            names = names.encode(errors="replace").decode()
            file = Attachment(name="", media_type="text/plain", data=names)
        elif self.folders.is_file(real):
            file = self.read_attachment(real)
        else:
            raise BadInput(f"There is no such file as {real}.")
        if mention.lines and file.is_image:
            raise BadInput("An image has no lines. Name it without them.")
        if mention.lines:
            file = attrs.evolve(file, data=_lines(file.data, *mention.lines))
        if not file.is_image and len(file.data) > room:
            raise BadInput(
                f"A message takes {MENTIONED_TEXT_LIMIT:,} characters of files. "
                "Name some lines, as in @PATH:10-20, or let the agent read it."
            )
        return attrs.evolve(file, name=mention.name)


def _lines(text: str, first: int, last: int) -> str:
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if not 1 <= first <= min(last, len(lines)):
        raise BadInput(f"It has the lines 1-{len(lines)}. Name some of those.")
    return "\n".join(lines[first - 1 : last])

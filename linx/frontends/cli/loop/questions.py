"""The questions before a run. Each is read from stdin, and each has a flag that answers it."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from linx._util.text import is_yes, normalized_answer
from linx.app import LoopSetup
from linx.domain.errors import NobodyToAsk
from linx.domain.loop.discovery import DiscoveryFailed, Target, has_file_suffix, sounds_like_a_plan
from linx.frontends.cli import output, reader
from linx.frontends.cli.loop.arguments import (
    WordKind,
    command_of,
    kinds_of,
    refuse_missing_file,
    translator_for,
)

T = TypeVar("T")

# `yes | linx loop` would give wrong answers for ever.
_MAX_TRIES = 5


class Resolution(Enum):
    """What to do about a project that conflicts with its docs."""

    KEEP = auto()
    REBUILD = auto()
    CANCEL = auto()


_RESOLUTIONS = {
    **dict.fromkeys(("1", "continue", "keep", "继续"), Resolution.KEEP),
    **dict.fromkeys(("2", "rebuild", "重建"), Resolution.REBUILD),
}
_KINDS = {
    **dict.fromkeys(("1", "path", "project", "项目"), WordKind.PATH),
    **dict.fromkeys(("2", "text", "文字"), WordKind.TEXT),
}


class RunSetupPrompts:
    """Settles what a run needs to know: from the arguments if they say, else by asking."""

    def __init__(self, setup: LoopSetup, args: Namespace) -> None:
        self._setup, self._args = setup, args
        self._translator = translator_for(args)

    async def meant_command(self, word: str) -> bool:
        """Ask whether a lone word that is nearly a command was a typing mistake."""
        if not self._args.meant or self._setup.discovery.exists(os.getcwd(), word):
            return False
        facts = {"command": command_of(self._args), "meant": self._args.meant, "word": word}
        answer = await self._ask(
            self._translator("ask.meant", **facts), self._translator("remedy.meant", **facts)
        )
        return is_yes(answer)

    async def paths_and_text(self, given: Sequence[str]) -> tuple[list[str], str]:
        """Split the arguments into paths and the request's text.

        A file within a sentence, as in `fix src/cart.py`, stays in the text and is read as one more
        doc. A plan is the docs wherever it stands.
        """
        paths: list[str] = []
        texts: list[str] = []
        kinds = kinds_of(given, partial(self._setup.discovery.exists, os.getcwd()))
        bare = {n for n, word in enumerate(given) if kinds[n] is WordKind.TEXT and " " not in word}
        for position, (word, kind) in enumerate(zip(given, kinds, strict=True)):
            if position - 1 not in bare or sounds_like_a_plan(word):
                if has_file_suffix(word) and kind is not WordKind.PATH:
                    refuse_missing_file(word)
            elif self._setup.discovery.is_file(os.getcwd(), word):
                self._args.required_doc = [
                    *self._args.required_doc,
                    os.path.abspath(os.path.expanduser(word)),
                ]
                kind = WordKind.TEXT
                bare.add(position)
            # With --repo, it cannot be the new project.
            if kind is WordKind.DOUBTFUL and not self._args.repo:
                question = self._translator("ask.doubtful", word=word)
                kind = await self._pick(
                    question, _KINDS, self._translator("remedy.doubtful", word=word)
                )
            (paths if kind is WordKind.PATH else texts).append(word)
        return paths, " ".join([*texts, *self._args.text]).strip()

    async def target(self, paths: Sequence[str]) -> Target:
        """Find the repo and its docs, asking for whichever cannot be discovered."""
        named = {"repo": self._args.repo, "docs": self._args.docs}
        while True:
            try:
                return self._setup.discovery.find(os.getcwd(), paths, **named)
            except DiscoveryFailed as missing:
                named[missing.item] = await self._path(missing)

    async def engine(self, named: str | None, repo: str) -> str | None:
        """Return an engine that can start, or None if the user will not leave the host's."""
        engines = self._setup.engines
        host = engines.host(self._args.host_context)
        engine = named or await self._choose_engine(repo, host)
        await engines.require(engine, repo, self._args.model)
        if not engines.leaves_host(engine, host) or self._args.confirm_engine:
            return engine
        question = self._translator("ask.switch", host=host, engine=engine)
        agreed = is_yes(await self._ask(question, self._translator("remedy.switch", engine=engine)))
        return engine if agreed else None

    async def conflict(self) -> Resolution:
        """Ask what to do about a project that conflicts with its docs."""
        args, remedy = self._args, self._translator("remedy.conflict")
        if args.rebuild_existing or args.keep_existing:
            return Resolution.REBUILD if args.rebuild_existing else Resolution.KEEP
        if args.yes:
            raise NobodyToAsk(self._translator("conflict.unattended", remedy=remedy))
        output.notice(self._translator("ask.conflict"), None)
        answer = await self._ask(self._translator("ask.conflict.pick"), remedy)
        return _RESOLUTIONS.get(normalized_answer(answer), Resolution.CANCEL)

    async def sandbox(self) -> bool | None:
        """Ask whether to use the sandbox from now on. None is no answer, and is not remembered."""
        output.notice(self._translator("ask.sandbox.about"), None)
        reader.discard_typeahead()
        answer = await reader.read_line(self._translator("ask.sandbox"))
        return None if answer is None else is_yes(answer)

    async def start(self) -> bool:
        """Ask whether to start the plan that was shown."""
        question, remedy = self._translator("ask.start"), self._translator("remedy.start")
        return bool(self._args.yes) or is_yes(await self._ask(question, remedy))

    async def hand_off(self) -> bool:
        """Ask whether the run may leave this machine, with what was shown."""
        question, remedy = self._translator("ask.hand_off"), self._translator("remedy.hand_off")
        return bool(self._args.yes) or is_yes(await self._ask(question, remedy))

    async def _choose_engine(self, repo: str, host: str) -> str:
        offer = await self._setup.engines.offer(repo, host, self._args.model)
        reason = self._translator(f"reason.{offer.reason}")
        marked = self._translator("ask.engine.recommended", engine=offer.recommended, reason=reason)
        shown = [marked if name == offer.recommended else name for name in offer.available]
        choices = self._list("ask.which.engine", shown, offer.available)
        choices |= {normalized_answer(name): name for name in offer.available} | {
            "": offer.recommended
        }
        remedy = self._translator("remedy.engine", engines=", ".join(offer.available))
        return await self._pick(self._translator("ask.engine"), choices, remedy)

    async def _path(self, missing: DiscoveryFailed) -> str:
        item, candidates = missing.item, missing.candidates
        choices = self._list(f"ask.which.{item}", candidates, candidates) if candidates else {}
        question = self._translator("ask.pick" if candidates else f"ask.{item}")
        while not (
            answer := (await self._ask(question, self._translator(f"remedy.{item}"))).strip()
        ):
            pass
        # A folder dragged into a terminal arrives quoted.
        return choices.get(normalized_answer(answer)) or answer.strip("'\"")

    def _list(self, key: str, shown: Sequence[str], values: Sequence[str]) -> dict[str, str]:
        """Print numbered choices, and return each value by its number."""
        lines = [f"  {number}. {text}" for number, text in enumerate(shown, 1)]
        output.notice("\n".join([self._translator(key), *lines]), None)
        return {str(number): value for number, value in enumerate(values, 1)}

    async def _pick(self, question: str, choices: Mapping[str, T], remedy: str) -> T:
        for _ in range(_MAX_TRIES):
            if (answer := normalized_answer(await self._ask(question, remedy))) in choices:
                return choices[answer]
            output.warning(self._translator("ask.again"))
        raise NobodyToAsk(remedy)

    async def _ask(self, question: str, remedy: str) -> str:
        """Read one answer. If the input has ended, raise NobodyToAsk with the remedy."""
        reader.discard_typeahead()
        if (answer := await reader.read_line(question)) is None:
            raise NobodyToAsk(self._translator("unanswered", remedy=remedy))
        return answer

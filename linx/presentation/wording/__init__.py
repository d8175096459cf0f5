"""What the loop and the full screen say to a person, in English and Chinese.

Each topic has a module whose `WORDS` holds its sentences in both languages, each under a key. A
Translator looks one up and fills it in: `translator("redo.done", task=name)`. Many keys end in an
enum's value, such as `phase.review`, and a test checks that each value has one. `sentences` builds
the longer lines, for events, obstacles, receipts and the list of what needs attention. `web` has
the web page's own table, which nothing else loads.
"""

import re
import shlex
from collections.abc import Mapping
from enum import StrEnum

import attrs

from linx.domain.errors import BadInput
from linx.presentation import payer
from linx.presentation.wording import (
    attention,
    branches,
    engines,
    following,
    handover,
    planning,
    progress,
    replies,
    run_pages,
    screen,
    session_handoff,
    states,
    worker,
)


class Language(StrEnum):
    ZH = "zh"
    EN = "en"


_TOPICS = (
    planning.WORDS,
    states.WORDS,
    progress.WORDS,
    replies.WORDS,
    screen.WORDS,
    attention.WORDS,
    payer.WORDS,
    run_pages.WORDS,
    engines.WORDS,
    branches.WORDS,
    worker.WORDS,
    following.WORDS,
    handover.WORDS,
    session_handoff.WORDS,
)
_PAIRS = {key: pair for topic in _TOPICS for key, pair in topic.items()}
TABLES = {
    Language.EN: {key: english for key, (english, _) in _PAIRS.items()},
    Language.ZH: {key: chinese for key, (_, chinese) in _PAIRS.items()},
}
# A suggested command that is about one run, and does not say which.
_HINT = r"`linx loop (?!install|doctor|[^`]*--branch)"
_LOCALE_VARIABLES = ("LC_ALL", "LC_MESSAGES", "LANG")


@attrs.frozen
class Translator:
    """Formats a sentence in one language.

    Call it with a key and the facts that the sentence names. For a run on a `branch`, each of the
    loop's commands that a sentence suggests gets `--branch`. A run `on_cluster` has to be pulled
    before its command can go on with it, so a sentence gives way to `on_cluster.KEY` if it exists.
    """

    language: Language
    branch: str = ""
    on_cluster: bool = False

    def __call__(self, key: str, /, **facts: object) -> str:
        table = TABLES[self.language]
        if self.on_cluster and f"on_cluster.{key}" in table:
            key = f"on_cluster.{key}"
        sentence = table[key].replace("`linx loop ", "`{loop_command} ")
        return sentence.format(loop_command=self.command(), **facts)

    def naming_branch(self, message: str) -> str:
        """Return an error with `--branch` in each command that it suggests for this run."""
        return re.sub(_HINT, lambda _: f"`{self.command()} ", message)

    def command(self, program: str = "linx loop") -> str:
        """Return how the loop's commands for this run begin."""
        return f"{program} --branch {shlex.quote(self.branch)}" if self.branch else program


def choose_language(flag: str | None, program: str, environment: Mapping[str, str]) -> Language:
    """Pick the language by the flag, `LINX_LANG`, the program (`helloloop`: Chinese) or locale."""
    if named := flag or environment.get("LINX_LANG"):
        try:
            return Language(named.strip().lower().replace("-", "_").partition("_")[0])
        except ValueError:
            raise BadInput(f"LINX_LANG or --lang is {named!r}. Use zh or en.") from None
    locale = next(filter(None, map(environment.get, _LOCALE_VARIABLES)), "")
    return Language.ZH if program == "helloloop" or locale.startswith("zh") else Language.EN


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"

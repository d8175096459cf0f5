"""What the loop says to a person, in Chinese and English."""

from collections.abc import Mapping
from enum import StrEnum

import attrs

from linx.domain.errors import BadInput
from linx.domain.wording import en, results, screen, zh


class Language(StrEnum):
    ZH = "zh"
    EN = "en"


TABLES = {
    Language.ZH: zh.WORDS | screen.ZH | results.ZH,
    Language.EN: en.WORDS | screen.EN | results.EN,
}
_LOCALE_VARIABLES = ("LC_ALL", "LC_MESSAGES", "LANG")


@attrs.frozen
class Words:
    """Call it with a key of the tables and the facts that the sentence names."""

    language: Language

    def __call__(self, key: str, /, **facts: object) -> str:
        return TABLES[self.language][key].format(**facts)


def choose_language(flag: str | None, program: str, environment: Mapping[str, str]) -> Language:
    """The flag's, else `LINX_LANG`'s, else Chinese for `helloloop`, else the locale's."""
    if named := flag or environment.get("LINX_LANG"):
        try:
            return Language(named.strip().lower().replace("-", "_").partition("_")[0])
        except ValueError:
            raise BadInput(f"LINX_LANG or --lang is {named!r}. Use zh or en.") from None
    locale = next(filter(None, map(environment.get, _LOCALE_VARIABLES)), "")
    return Language.ZH if program == "helloloop" or locale.startswith("zh") else Language.EN

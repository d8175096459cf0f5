"""The phrases that say who pays for a model or an agent.

They are apart from `wording`, because every turn needs one and should not load the loop's tables.
"""

from typing import Literal, Self

WORDS = {
    "payer.own": ("its own sign-in", "引擎自己的登录账号"),
    "payer.key": ("the {provider} key in your Pod", "你的 Pod 中的 {provider} 密钥"),
    "payer.keyless": ("{provider}, which needs no key", "{provider}，无需密钥"),
    "payer.login": ("your LinX login", "你的 LinX 登录账号"),
}


class Payer(str):
    """An English phrase that keeps its key and its provider, so that it can be translated.

    It is a `str` because `Session.credential` and `Plan.credential` are public as plain text.
    """

    key: str
    provider: str

    @classmethod
    def of(cls, kind: Literal["own", "key", "keyless", "login"], provider: str = "") -> Self:
        key = f"payer.{kind}"
        english, _ = WORDS[key]
        payer = cls(english.format(provider=provider))
        payer.key, payer.provider = key, provider
        return payer

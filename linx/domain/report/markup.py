"""HTML in which text is always escaped."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Made by `tag`. Any other string is text."""

    __slots__ = ()


Content = str | None | Iterable["Content"]


def tag(name: str, /, *content: Content, **attributes: str | bool) -> Markup:
    """`name` may end in classes, as in `div.row.wide`."""
    name, *classes = name.split(".")
    written = "".join(
        f" {key}" if value is True else f' {key}="{escape(value)}"'
        for key, value in {"class": " ".join(classes), **attributes}.items()
        if value
    )
    return Markup(f"<{name}{written}>{_joined(content)}</{name}>")


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content, quote=False)
    return "".join(map(_joined, content or ()))

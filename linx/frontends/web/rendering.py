"""Turning templates into pages: the language, the filters, and keeping an agent's text text."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Mapping
from datetime import datetime
from importlib import resources
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from linx.domain.approval import Question
from linx.domain.masking import Secrets
from linx.frontends.text import uncoloured
from linx.presentation.report.page import style_sheet, tone, with_code
from linx.presentation.wording import Language, Translator, duration
from linx.presentation.wording.web import PageTranslator

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

LANGUAGE_COOKIE = "linx-language"
# Controls, the marks that reorder text, lone surrogates, and what a browser would draw as nothing.
# The joiners and variation selectors stay, as emoji and several scripts need them.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)


class Renderer:
    """Renders the templates. `chosen` is a language that the command line named."""

    def __init__(self, chosen: Language | None, fallback: Language, secrets: Secrets) -> None:
        self._chosen, self._fallback, self._secrets = chosen, fallback, secrets
        self._jinja = jinja2.Environment(
            loader=jinja2.PackageLoader("linx.frontends.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._jinja.filters.update(
            answers=_answers,
            duration=duration,
            folder_name=lambda path: PurePath(path).name or path,
            # A filter that splits or escapes a text masks it first, or `render` would miss it.
            markdown=lambda text: _markdown(secrets.mask(text)),
            moment=_moment,
            path_in=path_in,
            segment=lambda text: quote(text, safe="", errors="replace"),
            shown=lambda value: _shown(secrets.mask_all(value)),
            tone=tone,
            uncoloured=uncoloured,
            with_code=lambda text: with_code(secrets.mask(text)),
        )
        static = sorted(resources.files(__package__).joinpath("static").iterdir(), key=str)
        # All stylesheets go out as one, `base.css` first.
        self.assets = {
            kind: "\n".join(each.read_text("utf-8") for each in static if each.name.endswith(kind))
            for kind in (".css", ".js")
        }
        self.assets[".css"] += style_sheet()
        # A visitor who is signed out gets no asset, so that page carries its own style.
        self._sign_in_style = self._jinja.get_template("sign_in.css").render()
        digest = hashlib.sha256(self._sign_in_style.encode()).digest()
        self.sign_in_style_hash = f"sha256-{base64.b64encode(digest).decode()}"

    def translator(self, request: Request) -> Translator:
        """Pick the language: the device's choice, the command line's, the browser's, the locale."""
        accepted = re.findall(r"(?:^|,)\s*(\w+)", request.headers.get("accept-language", ""))
        preferences = [
            request.cookies.get(LANGUAGE_COOKIE),
            self._chosen,
            *map(str.lower, accepted),
        ]
        known = (Language(each) for each in preferences if each and each in set(Language))
        return PageTranslator(next(known, self._fallback))

    def render(self, template: str, facts: Mapping[str, Any]) -> str:
        """Return a page. All of it is masked, and made `visible`."""
        html = self._jinja.get_template(template).render(facts)
        return visible(self._secrets.mask_escaped(html, escape))

    def signed_out(self, request: Request, reason: str, status: int) -> Response:
        """Return the page for anyone without the cookie. It tells nothing of this machine."""
        facts = {
            "translator": self.translator(request),
            "reason": reason,
            "style": Markup(self._sign_in_style),
            "next": request.query_params.get("next") or quote(request.scope["path"]),
        }
        return HTMLResponse(self.render("sign_in.html", facts), status)


def visible(text: str) -> str:
    """Return the text with its controls, bidi marks and invisible characters written out."""
    shown = text.replace("\r\n", "\n")
    return _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), shown)


def _moment(moment: datetime, kind: str = "relative") -> Markup:
    """Return a `<time>` in this machine's zone. The script makes it relative, unless `at`."""
    return Markup('<time datetime="{}" data-as="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"), kind, f"{moment.astimezone():%Y-%m-%d %H:%M}"
    )


def path_in(path: str, folder: str) -> str:
    """Return a path relative to a folder that it plainly lies in, and any other as it is."""
    given = PurePath(path)
    inside = folder and PurePath(folder) in given.parents and ".." not in given.parts
    return str(given.relative_to(folder)) if inside else path


def _shown(value: object) -> str:
    """Return a tool's argument or a form's answer as text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _answers(question: Question, translator: Translator) -> list[tuple[str, str]]:
    """Return what was answered, with the labels that the form had for its fields and choices."""
    fields, answers = {field.name: field for field in question.fields}, []
    content = question.answer.content if question.answer else None
    for name, value in (content or {}).items():
        field = fields.get(name)
        labels = {choice.value: choice.label for choice in field.choices} if field else {}
        if isinstance(value, bool):
            value = translator("web.yes" if value else "web.no")
        picked = map(_shown, value if isinstance(value, list) else [value])
        text = "\n".join(labels.get(each, each) for each in picked)
        answers.append((field.label if field else name, text))
    return answers


def _markdown(text: str) -> Markup:
    return Markup(_markdown_parser().render(text))


@functools.cache
def _markdown_parser() -> "MarkdownIt":
    """Return a parser that hides nothing and loads nothing: HTML, links and images stay text."""
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore

    def fit_into_page(state: StateCore) -> None:
        for token in state.tokens:
            # A table's alignment is an inline style, which the content security policy forbids.
            token.attrs.pop("style", None)
            if token.type.startswith("heading_"):
                token.tag = "h3"
            if token.type == "fence" and " " in token.info.strip():
                token.content = f"{token.info.strip()}\n{token.content}"

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
    parser.disable(["link", "image", "autolink", "reference", "entity"])
    parser.core.ruler.push("fit_into_page", fit_into_page)
    return parser

"""Colours for dark and light terminals, for 16 colours and for none."""

import re
from collections.abc import Mapping
from typing import Literal

Shade = Literal["dark", "light"]
PaletteEntry = tuple[str, str, str, str, str, str]

# Name: the terminal's own colour, which suits any background; the look with no colour at all;
# then "text/background" among 256 colours, for a terminal known to be dark and to be light.
_STYLES = {
    "plain": ("inherit", "default", "inherit", "inherit"),
    "dim": ("default,faint", "faint", "h245", "h242"),
    "border": ("default,faint", "faint", "h240", "h249"),
    "strong": ("inherit,bold", "bold", "inherit,bold", "inherit,bold"),
    "em": ("inherit,italics", "italics", "inherit,italics", "inherit,italics"),
    "s": ("inherit,strikethrough", "strikethrough", "h245,strikethrough", "h242,strikethrough"),
    "thought": ("default,faint,italics", "italics", "h245,italics", "h242,italics"),
    "accent": ("dark cyan", "bold", "h80", "h30"),
    "heading": ("dark cyan,bold", "bold,underline", "h80,bold", "h24,bold"),
    "link": ("dark cyan,underline", "underline", "h111,underline", "h26,underline"),
    "code": ("dark magenta", "bold", "h183", "h90"),
    "good": ("dark green", "default", "h114", "h28"),
    "bad": ("dark red", "bold", "h210", "h160"),
    "warn": ("brown", "bold", "h221", "h130"),
    "key": ("dark cyan,bold", "bold", "h80,bold", "h30,bold"),
    "said": ("default,bold", "bold", "h255/h237", "h233/h254"),
    "chosen": ("default,standout", "standout", "h255,bold/h238", "h233,bold/h253"),
    "found": ("brown,standout", "standout", "h16/h221", "h16/h221"),
    "added": ("dark green", "bold", "h114/h235", "h22/h194"),
    "removed": ("dark red", "faint", "h210/h235", "h88/h224"),
    "keyword": ("dark magenta", "bold", "h176", "h90"),
    "name": ("dark cyan", "default", "h111", "h25"),
    "string": ("dark green", "default", "h150", "h28"),
    "number": ("dark red", "default", "h216", "h130"),
}
# Among 256 colours no red or green is faint enough to lie behind text. With more, these are.
_TINTS = {
    "dark": {"added": "#c3ecc9/#1b3524", "removed": "#f2c4c4/#42222a"},
    "light": {"added": "#14451f/#dff7e3", "removed": "#741a1f/#ffe7e5"},
}


def palette(shade: Shade | None, colours: int) -> list[PaletteEntry]:
    """Return urwid's palette for a background and a number of colours."""
    tints = _TINTS[shade] if shade and colours > 256 else {}
    entries = []
    for name, (own, mono, dark, light) in _STYLES.items():
        look = tints.get(name) or {"dark": dark, "light": light, None: own}[shade]
        text, _, ground = look.partition("/")
        entries.append((name, own, "inherit", mono, text, ground or "inherit"))
    return entries


def shade_of(env: Mapping[str, str], background: str | None) -> Shade | None:
    """Tell whether the background is dark or light, or return None if that is unknown.

    `background` is the terminal's own answer, such as `rgb:ffff/ffff/dddd`.
    """
    chosen = env.get("LINX_THEME", "").strip().lower()
    if chosen in ("dark", "light"):
        return "dark" if chosen == "dark" else "light"
    found = re.match(r"rgba?:(\w\w)\w*/(\w\w)\w*/(\w\w)", background or "")
    if not found:
        return None
    red, green, blue = (int(part, 16) for part in found.groups())
    return "light" if 0.3 * red + 0.59 * green + 0.11 * blue > 127 else "dark"

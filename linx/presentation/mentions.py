"""Finding `@PATH` in a message, and telling it from an address, a handle or a decorator."""

import re
from collections.abc import Iterator

import attrs

_LINES = r"(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?"
_MENTION = re.compile(
    rf"""(?<![A-Za-z0-9_@/\\+-])@(?:(["'])([^\n\0]{{1,4096}}?)\1({_LINES})?"""
    r"|((?:\\ |[^\s\0@，。；：！？、）]|(?<=\S)@(?<![,(]@)){1,4096}))"
)
_CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`", re.M | re.S)
# Decorators and annotations, on lines of their own above what they belong to.
_DECORATORS = re.compile(
    r"(?:^[ \t]*@[\w.]+(?:\(.*)?\r?\n){1,20}"
    r"(?=[ \t]*(?:(?:async )?def|class|export|public|private|protected|fun|func) )",
    re.M,
)
# A name with one of these endings is missed if no file has it, and `@app.route` is not.
_FILE_ENDING = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|rb|php|[ch](?:pp)?|cs|swift|sh|sql|html|s?css|vue|md|rst"
    r"|txt|csv|log|json|toml|ya?ml|xml|ini|pdf|png|jpe?g|gif|webp|bmp|tiff?|heic|svg)$",
    re.I,
)


@attrs.frozen
class Mention:
    """One way to read an @. `lines` are the first and the last, counted from 1."""

    path: str
    lines: tuple[int, int] | None = None
    is_quoted: bool = attrs.field(default=False, eq=False)

    @property
    def name(self) -> str:
        if self.lines is None:
            return self.path
        return f"{self.path}:{'-'.join(map(str, dict.fromkeys(self.lines)))}"

    @property
    def looks_like_file(self) -> bool:
        """Whether it was meant as a path, even if nothing is there. `@types/node` was not."""
        is_path = re.match(r"(~|\.\.)?/.|.*/[^/@]*\.[A-Za-z]\w*$", self.path)
        return bool(self.is_quoted or self.lines or is_path or _FILE_ENDING.search(self.path))


def mentions(text: str) -> Iterator[list[Mention]]:
    """Yield the ways to read each @ outside code, the longest first.

    A bare path may be followed by its sentence's punctuation, or in Chinese by its next word.
    """
    for found in _MENTION.finditer(_DECORATORS.sub("", _CODE.sub(" ", text))):
        if found[1]:
            yield list(_readings(found[2] + (found[3] or ""), is_quoted=True))
            continue
        bare = found[6].replace("\\ ", " ")
        before_chinese = re.sub(r"(?<=[A-Za-z0-9])[\u3000-\u9fff][^/.]*$", "", bare)
        forms = (bare, bare.rstrip(".,;:!?)]}>\"'").removesuffix("'s"), before_chinese)
        names = (form for form in dict.fromkeys(forms) if form.strip("./~"))
        yield [reading for name in names for reading in _readings(name, is_quoted=False)]


def _readings(name: str, *, is_quoted: bool) -> Iterator[Mention]:
    name = name.removeprefix("./")
    yield Mention(name, None, is_quoted)
    if ranged := re.fullmatch(f"(.+?){_LINES}", name):
        yield Mention(ranged[1], (int(ranged[2]), int(ranged[3] or ranged[2])), is_quoted)

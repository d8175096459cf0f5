"""The development docs, as the analysis gets them."""

from pathlib import PurePath

import attrs

DOC_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc")
# In bytes, which follow tokens more closely than characters do once there is Chinese.
PROMPT_BUDGET = 300_000
MOST_DOCS = 2000
MOST_DOC_BYTES = 50_000_000


def is_doc(name: str) -> bool:
    return PurePath(name).suffix.lower() in DOC_SUFFIXES


@attrs.frozen(kw_only=True)
class Doc:
    """One doc. `path` is relative if it is in the repo. `text` is all, or None past the budget."""

    path: str
    size: int
    text: str | None


@attrs.frozen(kw_only=True)
class Docs:
    """All docs of a run. `skipped` are the other files among them, such as images and PDFs."""

    files: tuple[Doc, ...]
    skipped: tuple[str, ...]
    digest: str

    @property
    def by_path(self) -> tuple[str, ...]:
        """The docs that do not fit in the prompt, which the engine is told to read itself."""
        return tuple(doc.path for doc in self.files if doc.text is None)

    def as_prompt(self) -> str:
        parts = [
            f'<doc path="{doc.path}">\n{doc.text}\n</doc>'
            for doc in self.files
            if doc.text is not None
        ]
        if self.by_path:
            parts.append(
                "These docs are too large to include, and count just as much. "
                "Read each one in full yourself before you answer:\n"
                + "\n".join(f"- {path}" for path in self.by_path)
            )
        return "\n\n".join(parts)

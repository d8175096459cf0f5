"""A Request taken apart into the single things that rules are matched against."""

import attrs

from linx._util.text import shortened
from linx.domain.tools import ToolKind

# Stands for text that is known only when the command runs: a variable, a substitution, a glob.
UNKNOWN = "\x01"
# Joins a command's words for matching, so that `rm "a b"` is not `rm a b`.
BETWEEN_WORDS = "\x00"
# The target of an edit that reaches all through the workspace, as `find . -delete` does.
EVERYTHING = "**"


@attrs.frozen(kw_only=True)
class Act:
    """One simple command, one resolved path, one URL, or a tool as `SERVER/TOOL`.

    A path's `target` is relative inside the workspace, and absolute outside it.
    """

    kind: ToolKind
    target: str
    # The path lies outside the workspace, or the command may run there.
    outside: bool = False
    # Other true names of the target: a path from `/`, `~` or `..`; a URL without its scheme.
    spellings: tuple[str, ...] = ()
    # Names that only a refusal may rest on, such as a path before its links were resolved.
    aliases: tuple[str, ...] = ()

    @property
    def certain(self) -> bool:
        return UNKNOWN not in self.target

    @property
    def words(self) -> list[str]:
        return self.target.split(BETWEEN_WORDS)

    @property
    def shown(self) -> str:
        """The target for a message: short, and with `…` for what is not known."""
        text = self.target.replace(BETWEEN_WORDS, " ").replace(UNKNOWN, "…")
        return shortened(text, 120)


@attrs.frozen(kw_only=True)
class Acts:
    """All that one Request would do.

    `understood` is false when the request may do more than `parts` says.
    """

    # Each of these needs an allow rule.
    parts: tuple[Act, ...]
    understood: bool = True
    # What the commands amount to: each without its wrappers, and the files that well-known
    # programs change or read. These can refuse a request, and never allow one.
    implied: tuple[Act, ...] = ()
    # Every argument, taken as a path in case it is one.
    named: tuple[Act, ...] = ()
    # A path or a word leads into LINX_HOME or SOLID_HOME.
    in_linx_home: bool = False
    # The folders in which backends draft their plans, with links resolved.
    plan_folders: tuple[str, ...] = ()

    def of(self, kind: ToolKind) -> list[Act]:
        """Return the parts and implied acts of one kind."""
        return [act for act in (*self.parts, *self.implied) if act.kind is kind]

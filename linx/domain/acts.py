"""A Request taken apart into the single things that rules are matched against."""

import attrs

from linx.domain.tools import ToolKind


@attrs.frozen(kw_only=True)
class Act:
    """One simple command, one resolved path or one URL."""

    kind: ToolKind
    target: str


@attrs.frozen(kw_only=True)
class Acts:
    """`understood` is false when the request may do more than `parts` says."""

    parts: tuple[Act, ...]
    understood: bool = True

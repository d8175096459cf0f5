"""What `/undo`, `/redo` and `/diff` say, to the person and to the agent."""

import json
from collections.abc import Sequence

from linx._util.text import count
from linx.domain.checkpoints import TurnChange, TurnReversal
from linx.domain.delivery.tree import ChangeKind, FileChange, Head, short_list

# How many files a reply, or a note for the agent, names. The rest are counted.
MAX_NAMED = 50

NO_REDO = "There is nothing to redo: no turn of this Session is undone."
GO_ON = "Nothing was changed. Another /undo goes on to the turn before."
NO_GIT = (
    "This folder is not under git, where linx keeps only the built-in agent's own edits. "
    "Run `git init` to cover every agent and its commands."
)
_NOT_KEPT = "ignored by git, secret, huge or outside the folder"


def nothing_to(verb: str, has_git: bool) -> str:
    why = "No turn that linx has a checkpoint of is left." if has_git else NO_GIT
    return f"There is nothing to {verb}. {why}"


def unchanged_notes(turn: TurnChange, head: Head, *, undo: bool) -> list[str]:
    """Return a sentence for each thing that an undo or a redo leaves as it is."""
    notes = []
    if undo and turn.unsaved:
        why = (
            _NOT_KEPT if turn.under_git else "secret, huge, outside the folder or changed otherwise"
        )
        notes.append(
            f"Not taken back, as no checkpoint has them ({why}): {short_list(turn.unsaved)}."
        )
    if undo and turn.foreign:
        names = short_list(turn.foreign)
        notes.append(f"Left alone, as someone else may have changed them meanwhile: {names}.")
    if undo and turn.ran_commands and not turn.under_git:
        notes.append("What its commands changed stays, as this folder is not under git.")
    elif undo and turn.ran_commands:
        if unnamed := tuple(path for path in turn.paths if path not in turn.edited):
            notes.append(
                f"Counted as its commands' work: {short_list(unnamed)}. "
                "If you edited one of them during the turn, /redo brings that back."
            )
        notes.append("What its commands did to ignored files, or outside the folder, stays.")
    if undo and turn.under_git and head.commit != turn.head_before.commit:
        notes.append("HEAD has moved since the turn began. Commits stay; see `git status`.")
    return notes


def reversed_turn(reversal: TurnReversal) -> str:
    did, back = (
        ("Took back", "/redo brings") if reversal.undone else ("Brought back", "/undo takes")
    )
    if not reversal.paths:
        lines = [f"No file was changed for {reversal.title!r}."]
    else:
        files = count(len(reversal.paths), "file")
        lines = [
            f"{did} the changes of {reversal.title!r} to {files}. {back} them back.",
            *(f"  {path}" for path in reversal.paths[:MAX_NAMED]),
        ]
        if (rest := len(reversal.paths) - MAX_NAMED) > 0:
            lines.append(f"  and {rest} more")
    return "\n".join([*lines, *reversal.notes])


def for_the_agent(reversal: TurnReversal) -> str:
    did = "took back" if reversal.undone else "brought back"
    return (
        f"[From linx] The user {did} the file changes of the turn {reversal.title!r}, in: "
        f"{short_list(reversal.paths, MAX_NAMED)}. Read these files again before you rely on them."
    )


def patch(changes: Sequence[FileChange], unsaved: Sequence[str], lost: Sequence[str]) -> str:
    """Return a unified diff, after a line for the files and for each turn that it lacks."""
    parts = [f"Not shown, as it has no checkpoint: the turn {title!r}\n" for title in lost]
    if unsaved:
        parts.append(f"Not shown ({_NOT_KEPT}): {short_list(tuple(unsaved), MAX_NAMED)}\n")
    for change in changes:
        old, new = (_quoted(f"{side}/{change.path}") for side in "ab")
        parts.append(f"diff --git {old} {new}\n")
        if change.kind is ChangeKind.ADDED:
            old = "/dev/null"
        elif change.kind is ChangeKind.DELETED:
            new = "/dev/null"
        hunks = f"--- {old}\n+++ {new}\n{change.patch}"
        parts.append(hunks if change.patch else f"{change.kind.capitalize()}: {change.note}\n")
    return "".join(parts)


def _quoted(path: str) -> str:
    return path if path.isprintable() else json.dumps(path, ensure_ascii=False)

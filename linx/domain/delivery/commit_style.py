"""A commit's subject, in the style that the repo's own log shows.

The worker proposes one, as only it can match the log's language and choose a scope. Whatever can
be told by a rule is then put right here, also when it proposes none and the Task's title serves.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from linx._util.text import title_of

_MAX_SUBJECT = 72
# Fewer subjects than this show no style.
_MIN_LOG_SUBJECTS = 3
_SHOWN = 12
_PROPOSAL = re.compile(r"^\W*commit subject\W*?[:：][*_ ]*(.+)$", re.IGNORECASE | re.MULTILINE)
_TYPES = "feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert"
_CONVENTIONAL = re.compile(rf"({_TYPES})(\([^)]*\))?!?: ")
_TICKET_ID = r"[A-Z][A-Z\d]+-\d+"
_TICKET = re.compile(rf"(\[?){_TICKET_ID}(\]?:? )")
_AREA = re.compile(r"(\[)([\w./-]+)(\] )|()([\w./-]+)(: )")
_TYPE_BY_TITLE = {
    "fix": r"(fix|repair|correct|prevent|stop)\b|修复|修正",
    "refactor": r"(refactor|rename|extract|simplify|move)\b|重构",
    "perf": r"(speed|optimi[sz]e)\b",
}
_TYPE_BY_PATH = {"docs": r"\.(md|rst|adoc)$|^docs?/", "test": r"(^|/|\.|_)(tests?|spec)[/._]"}


def subject_request(log: Sequence[str]) -> str:
    """Return what a worker is asked, given the repo's latest subjects."""
    ask = (
        "linx commits the work. Give its subject on a line of your last message that begins "
        f"`Commit subject:`, in at most {_MAX_SUBJECT} characters"
    )
    shown = "".join(f"\n  {title_of(subject, 100)}" for subject in log[:_SHOWN])
    return f"{ask}, and in the language and style of these:{shown}" if shown else f"{ask}."


def proposed_subject(report: str) -> str:
    """Return the subject that a worker's last message proposes, if any."""
    found = _PROPOSAL.findall(report)
    return re.sub(r"""^([`"'])(.*)\1$""", r"\2", found[-1].strip(" *\r")) if found else ""


def styled_subject(text: str, log: Sequence[str], paths: Sequence[str], branch: str) -> str:
    """Return the text as a subject like those of `log`, for a change to `paths` on `branch`."""
    prefix, rest = _split(" ".join(text.split()))
    if len(log) >= _MIN_LOG_SUBJECTS:
        prefix = prefix or _usual_prefix(rest, log, paths, branch)
        others = [_split(subject)[1] for subject in log]
        # A name, such as `README` or `parse_args`, keeps its case.
        if re.match(r"[A-Za-z][a-z]*( |$)", rest):
            if _mostly(others, lambda each: each[:1].islower()):
                rest = rest[0].lower() + rest[1:]
            elif _mostly(others, lambda each: each[:1].isupper()):
                rest = rest[0].upper() + rest[1:]
        rest = rest.rstrip(".。") + ("." if _mostly(others, lambda each: each[-1:] == ".") else "")
    return title_of(prefix + rest, _MAX_SUBJECT)


def is_chinese(log: Sequence[str]) -> bool:
    return bool(log) and _mostly(log, lambda each: re.search("[\u4e00-\u9fff]", each))


def _split(subject: str) -> tuple[str, str]:
    """Return a subject's prefix, such as `fix(cart): ` or `[SHOP-12] `, and the rest."""
    found = _CONVENTIONAL.match(subject) or _TICKET.match(subject) or _AREA.match(subject)
    return (found[0], subject[found.end() :]) if found else ("", subject)


def _usual_prefix(title: str, log: Sequence[str], paths: Sequence[str], branch: str) -> str:
    if _mostly(log, _CONVENTIONAL.match):
        by_path = (k for k, p in _TYPE_BY_PATH.items() if all(re.search(p, each) for each in paths))
        by_title = (k for k, p in _TYPE_BY_TITLE.items() if re.match(p, title, re.IGNORECASE))
        return f"{next(by_path, None) or next(by_title, 'feat')}: "
    if _mostly(log, _TICKET.match):
        # A ticket cannot be made up, so only one that the branch is named after is used.
        like = next(filter(None, map(_TICKET.match, log)))
        ticket = re.search(_TICKET_ID, branch)
        return f"{like[1]}{ticket[0]}{like[2]}" if ticket else ""
    if _mostly(log, _AREA.match) and paths:
        forms = [[g for g in m.groups() if g is not None] for m in map(_AREA.match, log) if m]
        names = [PurePosixPath(part).stem for path in paths for part in path.split("/")]
        used = Counter(area for _, area, _ in forms if area in names).most_common(1)
        return f"{forms[0][0]}{used[0][0] if used else PurePosixPath(paths[0]).stem}{forms[0][2]}"
    return ""


def _mostly(subjects: Sequence[str], fits: Callable[[str], object]) -> bool:
    return 3 * sum(bool(fits(subject)) for subject in subjects) >= 2 * len(subjects)

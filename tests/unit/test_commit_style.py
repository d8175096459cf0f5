"""A commit's subject, in the style of the repo's log."""

import pytest

from linx.domain.delivery.commit_style import proposed_subject, styled_subject, subject_request

CONVENTIONAL = ["feat(cart): add totals", "fix: round prices", "chore(deps): bump attrs"]
PLAIN = ["Add totals", "Round prices", "Bump attrs"]
TICKETS = ["[SHOP-1] Add totals", "[SHOP-2] Round prices", "[OPS-9] Bump attrs"]
AREAS = ["cart: add totals", "price: round down", "docs: say more"]


@pytest.mark.parametrize(
    ("text", "log", "paths", "subject"),
    [
        ("Add search.", CONVENTIONAL, ["src/a.py"], "feat: add search"),
        ("Prevent a crash", CONVENTIONAL, ["src/a.py"], "fix: prevent a crash"),
        ("Explain search", CONVENTIONAL, ["README.md", "docs/a.txt"], "docs: explain search"),
        ("Cover search", CONVENTIONAL, ["tests/test_a.py"], "test: cover search"),
        ("perf(db)!: Cache rows", CONVENTIONAL, ["src/a.py"], "perf(db)!: cache rows"),
        ("README says more", CONVENTIONAL, ["src/a.py"], "feat: README says more"),
        ("add search", PLAIN, ["a"], "Add search"),
        ("parse_args takes a list", PLAIN, ["a"], "parse_args takes a list"),
        ("Add search", [f"{each}." for each in PLAIN], ["a"], "Add search."),
        ("Add search", TICKETS, ["a"], "[SHOP-42] Add search"),
        ("Add search", AREAS, ["src/util.py", "src/cart/find.py"], "cart: add search"),
        ("Add search", AREAS, ["src/find.py"], "find: add search"),
        ("添加搜索", ["feat: 添加合计", "fix: 价格取整", "docs: 补充"], ["a"], "feat: 添加搜索"),
        ("Add search", ["init", "wip"], ["a"], "Add search"),
        ("Add search", [*CONVENTIONAL, *PLAIN], ["a"], "Add search"),
        ("Add\nsearch " + "x" * 90, [], ["a"], "Add search " + "x" * 60 + "…"),
    ],
)
def test_a_subject_follows_the_log(text, log, paths, subject):
    assert styled_subject(text, log, paths, "feature/SHOP-42-search") == subject


def test_no_ticket_is_made_up():
    assert styled_subject("Add search", TICKETS, ["a"], "search") == "Add search"


@pytest.mark.parametrize(
    ("report", "subject"),
    [
        ("Done.\nCommit subject: Add `find`\nBye.", "Add `find`"),
        ("- **Commit subject:** `feat: add search`\r\n", "feat: add search"),
        ("Commit subject：添加搜索", "添加搜索"),
        ("I left the commit subject: it is fine.", ""),
    ],
)
def test_a_workers_proposal_is_read(report, subject):
    assert proposed_subject(report) == subject


def test_a_worker_is_shown_the_log():
    assert "\n  fix: round prices\n" in subject_request(CONVENTIONAL)

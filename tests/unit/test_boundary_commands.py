"""The loop's boundary, held to tables of everyday and risky commands."""

import shlex

import pytest

from linx.domain.approval import Request
from linx.domain.rules.boundary import Boundary
from linx.domain.rules.risk import needs_person
from linx.domain.tools import ToolKind
from tests.support.commands import EVERYDAY, RISKY, WITH_ANOTHER_WAY
from tests.support.inspecting import READ_ONLY, WORKING, Workspace
from tests.support.repos import write


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("boundary"))
    files = (".env", ".env.example", "server.key", "src/a.py", ".git/HEAD", "example-link/a")
    write(workspace.path, dict.fromkeys(files, ""))
    write(workspace.home, {".codex/auth.json": ""})
    (workspace.path / "example-link/.env.example").symlink_to("../.env")
    return workspace


def pairs(table):
    return [(asked, said) for said, commands in table.items() for asked in commands]


@pytest.mark.parametrize("asked", EVERYDAY)
def test_everyday_work_needs_no_approval(here, asked):
    assert WORKING.objection(here.acts(asked)) is None
    # Codex sends every command in this form.
    assert WORKING.objection(here.acts(f"bash -lc {shlex.quote(asked)}")) is None


@pytest.mark.parametrize(("asked", "way"), pairs(WITH_ANOTHER_WAY))
def test_an_objection_to_everyday_work_names_the_allowed_way(here, asked, way):
    assert way in (WORKING.objection(here.acts(asked)) or "")


@pytest.mark.parametrize(("asked", "why"), pairs(RISKY))
def test_a_risky_command_is_asked_about(here, asked, why):
    acts = here.acts(asked)

    assert why in (WORKING.objection(acts) or "")
    assert not READ_ONLY.permits(acts)
    assert needs_person(acts) or why == "branch, index or stash"


def test_a_phase_that_only_reads_is_not_told_how_to_write(here):
    assert "scratch" not in READ_ONLY.objection(here.acts("cd /tmp && make"))


def test_the_sandbox_makes_deleting_everything_harmless_only_in_a_copy(here):
    acts = here.acts("find . -delete")

    assert not Boundary(may_change_files=True, confined=True).permits(acts)
    assert Boundary(may_change_files=True, confined=True, in_copy=True).permits(acts)


def test_the_sandbox_does_not_make_another_host_harmless(here):
    boundary = Boundary(may_change_files=True, confined=True, in_copy=True)
    connection = Request(kind=ToolKind.FETCH, title="Connect", url="https://shop.test")

    assert not boundary.permits(here.acts(connection))
    # The proxy asks when it connects.
    assert boundary.permits(here.acts("curl https://shop.test"))

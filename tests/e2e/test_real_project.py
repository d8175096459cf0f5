"""Real agents repair a real project through the installed command, on the scripted model."""

import pytest

from tests.support.real_project import RealProject

pytestmark = pytest.mark.real


@pytest.fixture
def project(cli):
    return RealProject.create(cli.cwd)


def test_the_projects_own_tests_catch_the_bug_and_pass_without_it(project):
    project.assert_red()
    project.file.write_text(project.file.read_text().replace(project.old, project.new))
    project.assert_repaired()

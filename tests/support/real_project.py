"""A real project with a bug put in, for tests marked `real`: the sdist of tests/project.txt.

project = RealProject.create(cli.cwd)   # a git repo; the bug is in its only commit
project.assert_red()
...  # the agent reads project.file, replaces project.old by project.new, runs project.test_command
project.assert_repaired()
"""

import re
import subprocess
import tarfile
from pathlib import Path

import attrs

from tests.support.cli import ROOT
from tests.support.repos import git, make_repo

INSTALLED = ROOT / ".parts" / "project"
_IGNORED = "__pycache__/\n.pytest_cache/\n/.venv\n"


@attrs.frozen
class RealProject:
    folder: Path

    # As a user would report the bug.
    issue = "ordinalize(13) gives 13rd. Fix it and run the tests."
    test_command = ".venv/bin/python -m pytest -q"
    # The buggy file, its buggy line, and the line as it was released.
    path, line_number = "inflection/__init__.py", 226
    old = "    if number % 100 in (11, 12):"
    new = "    if number % 100 in (11, 12, 13):"
    # In the output of `test_command` with the bug, and without it.
    red_output = "8 failed, 447 passed"
    green_output = "455 passed"

    @classmethod
    def create(cls, folder):
        """Unpack the project into `folder`, put the bug in, and commit it."""
        assert (INSTALLED / "installed").exists(), "the project is missing: scripts/install-parts"
        (sdist,) = (INSTALLED / "sdist").iterdir()
        with tarfile.open(sdist) as archive:
            files = {
                member.name.partition("/")[2]: archive.extractfile(member).read()
                for member in archive
                if member.isfile()
            }
        released = files[cls.path].decode()
        assert released.count(cls.new) == 1
        files |= {cls.path: released.replace(cls.new, cls.old), ".gitignore": _IGNORED}
        make_repo(folder, files)
        (folder / ".venv").symlink_to((INSTALLED / "venv").resolve())
        return cls(folder)

    @property
    def file(self):
        return self.folder / self.path

    def run_tests(self):
        command, env = self.test_command.split(), {"LANG": "C.UTF-8"}
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)

    def assert_red(self):
        done = self.run_tests()
        assert done.returncode == 1, done.stdout + done.stderr
        assert self.red_output in done.stdout

    def assert_repaired(self):
        """The suite passes, and the one line is all that changed in the tracked files."""
        done = self.run_tests()
        assert done.returncode == 0, done.stdout + done.stderr
        assert self.green_output in done.stdout
        first_commit = git(self.folder, "rev-list", "--max-parents=0", "HEAD")
        changes = re.findall(r"(?m)^[-+](?![-+]{2} ).*", git(self.folder, "diff", first_commit))
        assert changes == [f"-{self.old}", f"+{self.new}"]

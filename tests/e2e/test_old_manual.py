"""The Python in each released version's manual and examples runs unchanged."""

import re
import subprocess
import tarfile

import pytest

from tests.e2e import test_docs, test_examples
from tests.support.old_homes import FIXTURES

pytestmark = pytest.mark.slow


MANUALS = sorted(FIXTURES.glob("*/manual.tar.gz"))


def python_blocks():
    for manual in MANUALS:
        with tarfile.open(manual) as tar:
            for page in (name for name in tar.getnames() if name.endswith(".md")):
                text = tar.extractfile(page).read().decode()
                for number, code in enumerate(
                    re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
                ):
                    id = f"{manual.parent.name}-{page}-{number}"
                    yield pytest.param(manual, page.removeprefix("docs/"), code, id=id)


@pytest.fixture
def frozen(manual, tmp_path, monkeypatch):
    """Have the tests of today's manual take their examples from the released one."""
    (folder := tmp_path / "released").mkdir()
    subprocess.run(["tar", "-xzf", manual, "-C", folder], check=True)
    monkeypatch.setattr(test_docs, "ROOT", folder)
    monkeypatch.setattr(test_examples, "EXAMPLES", folder / "examples")


each_manual = pytest.mark.parametrize("manual", MANUALS, ids=lambda manual: manual.parent.name)


@pytest.mark.parametrize(("manual", "page", "code"), list(python_blocks()))
def test_the_python_runs(frozen, cli, scripted, tmp_path, page, code):
    test_docs.test_the_python_runs(cli, scripted, tmp_path, page, code)


@each_manual
def test_the_ci_job_runs(frozen, cli, scripted):
    test_examples.test_the_ci_job_passes_only_by_a_fix_within_its_rules(
        cli, scripted, "shop/cart.py", test_examples.CART, 0
    )


@each_manual
def test_the_approval_bot_runs(frozen, cli, tmp_path):
    test_examples.test_the_bot_approves_its_commands_and_no_other(cli, tmp_path)

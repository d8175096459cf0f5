"""Whether accepted work is still in the files, on real checkpoints."""

from datetime import UTC, datetime, timedelta

import pytest

from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.services.delivery.attention import missing_work
from tests.support.repos import change, make_repo, new_trees, write

CART = "import math\n\n\ndef total(prices):\n    return 0\n"
FIXED = CART.replace("return 0", "return sum(prices)")
COUNT = "\n\ndef count(prices):\n    return len(prices)\n"
OTHER = "\n\nclass Basket:\n    items = []\n"
PRETTY = "\n\ndef count(prices: list) -> int:\n    return len(list(prices))\n"


class Folder:
    def __init__(self, path, tree):
        self.path, self.tree, self.deliveries = path, tree, []

    async def accept(self, id, files):
        base, result = await change(self.tree, files)
        names = dict.fromkeys(("id", "task_id", "title", "workspace", "folder", "backend"), id)
        created = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(minutes=len(self.deliveries))
        state = DeliveryState.ACCEPTED
        self.deliveries.append(
            Delivery(**names, created=created, criteria=(), state=state, base=base, result=result)
        )

    async def missing(self):
        return await missing_work(self.tree, self.deliveries)


@pytest.fixture
async def folder(tmp_path):
    path = make_repo(tmp_path / "repo", {"cart.py": CART, "logo.png": b"\0old"})
    return Folder(path, await new_trees(tmp_path).open(str(path)))


@pytest.mark.parametrize(
    ("work", "later", "gone"),
    [
        pytest.param({"cart.py": FIXED}, {"cart.py": CART}, True, id="reset"),
        pytest.param({"cart.py": FIXED}, {"cart.py": CART + OTHER}, True, id="another branch"),
        pytest.param({"cart.py": CART + COUNT}, {"cart.py": CART + OTHER}, True, id="not added"),
        pytest.param({"cart.py": FIXED}, {"cart.py": None}, True, id="changed file deleted"),
        pytest.param({"new.py": COUNT}, {"new.py": None}, True, id="new file deleted"),
        pytest.param({"cart.py": None}, {"cart.py": CART}, True, id="deleted file back"),
        pytest.param({"cart.py": CART[12:]}, {"cart.py": CART + OTHER}, True, id="line back"),
        pytest.param({"logo.png": b"\0new"}, {"logo.png": b"\0old"}, True, id="binary reset"),
        pytest.param({"logo.png": b"\0new"}, {"logo.png": b"\0newer"}, False, id="binary edited"),
        pytest.param({"cart.py": FIXED}, {"cart.py": FIXED + OTHER}, False, id="added to"),
        pytest.param({"cart.py": FIXED}, {"cart.py": CART.replace("0", "1")}, False, id="improved"),
        pytest.param({"cart.py": CART + COUNT}, {"cart.py": CART + PRETTY}, False, id="reworked"),
        pytest.param({"new.py": COUNT}, {"new.py": OTHER}, False, id="new file rewritten"),
        pytest.param({"new.py": COUNT}, {"new.py": None, "x.py": COUNT}, False, id="renamed"),
        pytest.param(
            {"cart.py": CART + COUNT}, {"cart.py": CART, "x.py": COUNT}, False, id="moved"
        ),
        pytest.param({"a.png": b"\0a"}, {"a.png": None, "art/a.png": b"\0a"}, False, id="filed"),
    ],
)
async def test_an_edit_takes_work_away_or_builds_on_it(folder, work, later, gone):
    await folder.accept("a", work)

    write(folder.path, later)

    assert await folder.missing() == ({"a": tuple(work)} if gone else {})


async def test_a_later_task_may_remove_an_earlier_ones_work(folder):
    await folder.accept("a", {"new.py": COUNT, "cart.py": FIXED})
    write(folder.path, {"new.py": COUNT + OTHER})
    await folder.accept("b", {"new.py": None, "cart.py": CART})

    assert await folder.missing() == {}


async def test_work_that_was_reset_between_two_tasks_is_found_among_many(folder):
    for number in range(5):
        await folder.accept(f"t{number}", {f"{number}.txt": f"number {number}\n"})
    write(folder.path, {"3.txt": None})
    await folder.accept("last", {"cart.py": FIXED})

    assert await folder.missing() == {"t3": ("3.txt",)}
    write(folder.path, {"3.txt": "number 3\n"})
    assert await folder.missing() == {}

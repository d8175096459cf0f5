import gc
import os
import shutil
import threading

import pytest
from hypothesis import settings

from linx.domain.dialects import DIALECTS
from tests.support.cli import Linx
from tests.support.cluster import cluster, near_cluster  # noqa: F401
from tests.support.llama import llama  # noqa: F401
from tests.support.remote_hosts import hosts  # noqa: F401
from tests.support.scripted_model import ScriptedModel
from tests.support.web import browser, web  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked `slow`")


def pytest_collection_modifyitems(config, items):
    left_out = {"slow": config.getoption("quick"), "long": not os.environ.get("LINX_LONG")}
    others = {item for item in items if any(left_out.get(m.name) for m in item.iter_markers())}
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]


def pytest_collection_finish():
    # The collector would else walk all test modules again and again.
    gc.freeze()


@pytest.fixture(autouse=True)
def _emptied_afterwards(tmp_path, request):
    """Delete the files of a test that passed, before they cost a write to the disk.

    pytest's own setting for this gives the folder's name to the next test, which a process that is
    still ending could then disturb.
    """
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed == failures:
        for each in tmp_path.iterdir():
            shutil.rmtree(each, ignore_errors=True)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """The SDK, called in this process, uses the same throw-away home as the `cli` fixture."""
    (tmp_path / "home").mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("LINX_HOME", "SOLID_HOME", "HELLOLOOP_HOME", "HELLOLOOP_SETTINGS_FILE"):
        monkeypatch.delenv(name, raising=False)
    # The developer's own keys must never be used.
    for dialect in DIALECTS.values():
        for name in filter(None, (dialect.key_variable, dialect.url_variable)):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(tmp_path):
    return Linx(tmp_path)


@pytest.fixture
def scripted(tmp_path):
    """Start a scripted model: `scripted({"match": ..., "steps": [...]}, provider="groq")`.

    tests/support/scripted_model/__init__.py lists the steps, and provider.py the traits.
    """
    servers = []

    def start(*rules, fallback=None, provider="generic", **traits):
        script = {"rules": list(rules), "fallback": fallback or {"text": "ok"}}
        script |= {"provider": provider, "traits": traits}
        server = ScriptedModel(script, log=tmp_path / f"requests-{len(servers)}.jsonl")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def solid():
    """The Solid server of this test run, for tests marked `real`."""
    from tests.support import solid

    yield solid.server()
    solid.server().gateway.reset()

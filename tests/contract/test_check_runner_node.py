"""The CheckRunner's promises about `node --test`, on the system's node and on the pinned one."""

import shutil
from pathlib import Path

import pytest

from tests.support.checking import CheckedProject
from tests.support.cli import ROOT

pytestmark = pytest.mark.real

IMPORTS = "const { test, describe, it, before, after } = require('node:test');\n"
TWO_TESTS = IMPORTS + "test('bad', () => { throw 1 }); test('good', () => {});"
TWO_RESULTS = {"a.test.js::bad": "failed", "a.test.js::good": "passed"}


@pytest.fixture(params=["system", "pinned"])
def project(request, tmp_path):
    node = shutil.which("node") if request.param == "system" else ROOT / ".parts/node/bin/node"
    if not (node and Path(node).exists()):
        pytest.skip(f"There is no {request.param} node.")
    project = CheckedProject(tmp_path)
    project.env["PATH"] = f"{Path(node).parent}:{project.env['PATH']}"
    project.env["npm_config_update_notifier"] = "false"
    return project


@pytest.mark.parametrize(
    "command",
    [
        "node --test",
        "npm test",
        "NODE_OPTIONS='--no-warnings --test-reporter=dot' node --test a.test.js",
        "node --test --test-reporter=spec --test-force-exit",
        "node --test --test-reporter junit --test-reporter-destination j.xml",
    ],
)
async def test_node_reports_every_test_however_it_is_reached(project, command):
    scripts = '{"scripts": {"test": "NODE_OPTIONS=--no-warnings node --test"}}'
    project.write({"a.test.js": TWO_TESTS, "package.json": scripts})

    result = await project.run(command, reports=["*.xml"])

    assert result.tests == TWO_RESULTS
    assert result.exit_code == 1
    assert not result.cut_short


async def test_each_way_for_a_node_test_to_end(project):
    tests = """
        describe('cart', () => { it('adds', () => {}); it('adds', () => { throw 1 }) });
        describe('hook', () => { after(() => { throw 1 }); it('runs', () => {}) });
        test('whole', async (t) => { await t.test('part', () => { throw 1 }) });
        test('later', { todo: true }, () => { throw 1 });
        test('never', { skip: true });
        require('./helper')('shared');
        """
    project.write(
        {
            "a.test.js": IMPORTS + tests,
            "helper.js": IMPORTS + "module.exports = (name) => test(name, () => {})",
            "broken.test.js": "require('./missing')",
            "module.test.mjs": "import test from 'node:test'; test('esm', () => {})",
            "script.test.js": "process.exit(0)",
        }
    )

    result = await project.run("node --test")

    assert result.tests == {
        "a.test.js::cart::adds": "passed",
        "a.test.js::cart::adds[#2]": "failed",
        "a.test.js::hook": "failed",
        "a.test.js::hook::runs": "passed",
        "a.test.js::whole": "failed",
        "a.test.js::whole::part": "failed",
        "a.test.js::later": "skipped",
        "a.test.js::never": "skipped",
        "a.test.js::shared": "passed",
        "broken.test.js": "failed",
        "module.test.mjs::esm": "passed",
        "script.test.js": "passed",
    }
    assert not result.cut_short


@pytest.mark.parametrize(
    "tests",
    [
        "require('./code'); test('a', () => {})",
        "test('a', () => {}); test('b', () => require('./code'))",
        "test('a', () => {}); test('b', () => process.exit(0))",
        "process.exit(0); test('a', () => {})",
        "test('a', () => {}); import('./code.js').then(() => test('b', () => {}))",
    ],
)
async def test_a_file_that_exits_early_is_cut_short_and_failed(project, tests):
    project.write({"a.test.js": IMPORTS + tests, "code.js": "process.exit(0)"})

    result = await project.run("node --test")

    assert result.cut_short
    assert result.tests["a.test.js"] == "failed"


async def test_a_file_may_end_itself_after_its_tests(project):
    ending = "after(() => { setTimeout(() => process.exit(0), 200) }); test('a', () => {})"
    project.write({"a.test.js": IMPORTS + "setInterval(() => {}, 1000); " + ending})

    assert not (await project.run("node --test")).cut_short


async def test_runs_that_node_tests_start_are_not_reported(project):
    outer = """
        const { spawnSync } = require('child_process');
        test('outer', () => {
          require('assert').equal(process.env.NODE_OPTIONS, undefined);
          const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
          require('assert').equal(spawnSync('node', ['--test', 'a.test.js'], { env }).status, 1);
          require('assert').equal(spawnSync('pytest').status, 1);
        })"""
    project.write(
        {"b.test.js": IMPORTS + outer, "a.test.js": TWO_TESTS, "test_a.py": "def test_a(): 1 / 0"}
    )

    assert (await project.run("node --test b.test.js")).tests == {"b.test.js::outer": "passed"}


async def test_the_users_node_options_and_output_stay(project):
    project.write({"a.test.js": IMPORTS + "test('a', () => MARK)", "m.js": "global.MARK = 1"})
    project.env["NODE_OPTIONS"] = "--require ./m.js --test-reporter=dot"

    result = await project.run("node --test")

    assert result.tests == {"a.test.js::a": "passed"}
    assert result.stdout == ".\n"


async def test_a_node_that_may_not_read_the_hook_still_starts(project):
    assert (await project.run("node --experimental-permission -e 1")).exit_code == 0


async def test_the_hook_does_not_count_towards_coverage(project):
    project.write({"a.test.js": TWO_TESTS})

    result = await project.run("node --test --experimental-test-coverage")

    assert "end of coverage report" in result.stdout
    assert "node.cjs" not in result.stdout

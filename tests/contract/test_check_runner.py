"""The CheckRunner's promises about the shell, pytest and JUnit XML."""

import os
import shutil
import sys

import pytest

from tests.support.checking import CheckedProject
from tests.support.cli import KEY
from tests.support.folders import contents

TWO_TESTS = "def test_bad(): assert 0\ndef test_good(): pass\n"
TWO_RESULTS = {"test_a.py::test_bad": "failed", "test_a.py::test_good": "passed"}


@pytest.fixture
def project(tmp_path):
    return CheckedProject(tmp_path)


@pytest.mark.parametrize(
    "profile",
    [
        "exec /bin/sh",
        "exec no-such-shell",
        "exit 0",
        "cd /",
        "trap 'exit 0' EXIT ERR",
        "set -eu -o pipefail; export SHELLOPTS",
        "set -n",
        "shopt -s expand_aliases; alias false=true printf=: declare=:",
        "echo Welcome; echo back >&2",
        "echo 'exit 0' > ~/env.sh; export BASH_ENV=~/env.sh",
        "exit() { builtin exit 0; }; pwd() { echo /; }; export -f exit pwd",
        "read answer </dev/tty; read answer",
        "PATH=/nowhere; IFS=x; readonly IFS",
        "if then",
    ],
)
async def test_the_verdict_is_the_commands_own_whatever_the_profile_does(project, profile):
    project.profile(profile)

    result = await project.run("false; echo $?; pwd; bash -c 'exit 3'; exit $?")

    assert result.exit_code == 3
    assert result.stdout == f"1\n{project.folder}\n"
    assert result.stderr == ""


async def test_a_profile_that_hangs_is_waited_for_once(project):
    project.profile("echo >> ~/started; sleep 300")
    project.options["profile_timeout"] = 0.5

    assert (await project.run("true")).exit_code == 0
    assert (await project.run("false")).exit_code == 1
    assert contents(project.home).get("started", b"\n") == b"\n"


async def test_a_missing_command_says_that_the_profile_was_left_out(project):
    project.profile("nvm() { :; }; exec /bin/sh")

    assert "without your bash login profile" in (await project.run("nvm use")).stderr


async def test_a_profile_cannot_answer_for_a_missing_command(project):
    project.profile("command_not_found_handle() { return 0; }")

    assert (await project.run("no-such-program")).exit_code == 127


@pytest.mark.parametrize(
    "inherited",
    [{"SHELLOPTS": "noexec"}, {"BASH_ENV": "~/env.sh"}, {"BASH_FUNC_false%%": "() { :; }"}],
)
async def test_what_linx_inherited_cannot_change_a_verdict(project, inherited):
    (project.home / "env.sh").write_text("exit 0\n")
    project.env |= inherited

    assert (await project.run("false")).exit_code == 1


async def test_a_profiles_functions_and_variables_work_after_the_users_path(project):
    project.profile(
        "shopt -s extglob\nVERSIONS=(20 22); export TOOL='a b' PATH=/tools\n"
        'nvm() { case $1 in @(use|ls)) echo "${VERSIONS[1]} $TOOL";; esac; }'
    )

    result = await project.run("nvm use && echo $PATH")

    assert result.stdout == f"22 a b\n{project.env['PATH']}:/tools\n"


async def test_a_checks_own_variables_replace_the_users_and_the_profiles(project):
    project.profile(f"export A=profile PATH=/tools:{project.env['PATH']}; B=profile")

    result = await project.run("echo $A $B $PATH", env={"A": "a", "B": "b", "PATH": "/own"})

    assert result.stdout == "a b /own:/tools\n"


async def test_an_edited_profile_is_read_again(project):
    await project.run("true")
    project.profile("export TOOL=new")

    assert (await project.run("echo $TOOL")).stdout == "new\n"


@pytest.mark.parametrize("end", ["", "exit"])
async def test_keys_stay_withheld(project, end):
    project.env["OPENAI_API_KEY"] = KEY
    project.profile(f"export OPENAI_API_KEY=another-key-1 COPY={KEY}; PLAIN={KEY}; {end}")

    assert (await project.run('echo "$OPENAI_API_KEY$COPY$PLAIN"')).stdout == "\n"


async def test_a_key_that_only_the_profile_has_is_withheld(project):
    project.profile(f"export OPENAI_API_KEY={KEY}")

    assert (await project.run("echo $OPENAI_API_KEY")).stdout == "\n"


async def test_terminal_escapes_are_removed(project):
    project.env["OPENAI_API_KEY"] = KEY
    text = rf"\e[1;31m红\e[0m \e]8;;file:///a\e\\link\e]8;;\a\e[2K\e(B\a {KEY[:5]}\e[m{KEY[5:]}\n"

    result = await project.run(f"printf '{text}'; printf '{text}' >&2")

    assert result.stdout == "红 link [secret]\n"
    assert result.stderr == result.stdout


@pytest.mark.parametrize(
    "command",
    [
        "pytest -x -p no:cacheprovider -W error",
        "PYTEST_ADDOPTS=--maxfail=1 python -m pytest",
        f"PYTHONPATH=src {sys.executable} -m pytest",
        "sh replaces.sh",
        "sh defaults.sh",
        "pytest -c /dev/null -p no:cacheprovider",
        "pytest -p xdist.plugin -n 1 -x",
    ],
)
async def test_pytest_reports_every_test_however_it_is_reached(project, command):
    project.write(
        {
            "test_a.py": TWO_TESTS,
            "replaces.sh": "PYTHONPATH=src pytest",
            "defaults.sh": 'export PYTHONPATH="${PYTHONPATH:-src}"; python -c "import m" && pytest',
            "src/m.py": "",
        }
    )

    result = await project.run(command)

    assert result.tests == TWO_RESULTS
    assert result.exit_code == 1
    assert not result.cut_short


async def test_each_way_for_a_pytest_test_to_end(project):
    project.write(
        {
            "test_broken.py": "import missing",
            "test_optional.py": "import pytest; pytest.importorskip('missing')",
            "test_a.py": """
                import pytest, unittest
                @pytest.fixture
                def bad_start(): raise OSError
                @pytest.fixture
                def bad_end(): yield; raise OSError
                def test_setup(bad_start): pass
                def test_teardown(bad_end): pass
                @pytest.mark.xfail
                def test_xfail(): assert 0
                @pytest.mark.skip
                def test_skip(): pass
                @pytest.mark.parametrize("path", [__file__])
                def test_path(path): pass
                class TestParts(unittest.TestCase):
                    def test_sub(self):
                        for n in (0, 1):
                            with self.subTest(n=n): assert n
                """,
        }
    )

    assert (await project.run("pytest")).tests == {
        "test_broken.py": "failed",
        "test_optional.py": "skipped",
        "test_a.py::test_setup": "failed",
        "test_a.py::test_teardown": "failed",
        "test_a.py::test_xfail": "skipped",
        "test_a.py::test_skip": "skipped",
        "test_a.py::test_path[./test_a.py]": "passed",
        "test_a.py::TestParts::test_sub": "failed",
    }


async def test_a_test_that_a_plugin_reruns_counts_by_its_last_run(project):
    conftest = """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            for report in runtestprotocol(item, nextitem=nextitem, log=False):
                report.outcome = "rerun" if report.failed else report.outcome
                item.ihook.pytest_runtest_logreport(report=report)
            item._initrequest()
        """
    test = "runs = []\ndef test_flaky(): runs.append(1); assert len(runs) == 2"
    project.write({"conftest.py": conftest, "test_a.py": test})

    assert (await project.run("pytest")).tests == {"test_a.py::test_flaky": "passed"}


async def test_several_runs_are_all_reported_with_ids_from_the_checks_folder(project):
    project.write({"pkg/test_a.py": "import os\ndef test_it(): assert os.environ['OK']"})
    link = project.root / "link"
    link.symlink_to(project.folder)

    result = await project.run("OK=1 pytest pkg; cd pkg && OK= pytest", cwd=str(link))

    assert result.tests == {
        "pkg/test_a.py::test_it": "passed",
        "pkg/test_a.py::test_it[#2]": "failed",
    }


async def test_runs_that_the_tests_start_are_not_reported(project):
    outer = """
        import os, subprocess, pytest
        def test_outer():
            assert "PYTHONPATH" not in os.environ and "NODE_OPTIONS" not in os.environ
            assert b"1 failed in" in subprocess.run(["pytest", "-x", "inner"], stdout=-1).stdout
            assert pytest.main(["inner"]) == 1
        """
    project.write({"test_outer.py": outer, "inner/test_a.py": TWO_TESTS})

    result = await project.run("pytest test_outer.py")

    assert result.tests == {"test_outer.py::test_outer": "passed"}


@pytest.mark.parametrize(
    "files",
    [
        {"test_a.py": "import os; os._exit(0)"},
        {"test_a.py": "import os\ndef test_it(): os._exit(0)"},
        {"test_a.py": "import pytest\ndef test_it(): pytest.exit('', returncode=0)"},
        {"conftest.py": "raise SystemExit(0)"},
    ],
)
async def test_a_pytest_that_exits_early_is_cut_short(project, files):
    project.write(files)

    result = await project.run("pytest")

    assert result.exit_code == 0
    assert result.cut_short


@pytest.mark.parametrize("command", ["pytest --help", "pytest --no-such-flag", "pytest --co"])
async def test_a_pytest_that_runs_no_test_is_not_cut_short(project, command):
    assert not (await project.run(command)).cut_short


async def test_reporting_changes_neither_the_output_nor_the_folder(project):
    project.write({"test_a.py": TWO_TESTS})
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    before, options = contents(project.folder), "-m pytest -p no:cacheprovider | sed '$d'"

    reported = await project.run(f"python {options}")
    unreported = await project.run(f"env -u PYTHONPATH {sys.executable} {options}")

    assert not unreported.tests
    assert reported.stdout == unreported.stdout
    assert contents(project.folder) == before


async def test_the_hooks_give_coverage_no_file_to_measure(project):
    test = """
        import sys
        def test_it():
            files = [getattr(module, "__file__", "") or "" for module in list(sys.modules.values())]
            assert not [file for file in files if "/checks/hooks/" in file]
        """
    project.write({"test_a.py": test})

    assert (await project.run("pytest")).tests == {"test_a.py::test_it": "passed"}


async def test_python_finds_the_modules_that_it_would_without_linx(project):
    project.write({"m.py": "", "bin/run.py": "import m", "site/sitecustomize.py": "print('mine')"})

    assert (await project.run("PYTHONPATH=$PYTHONPATH:src python bin/run.py")).exit_code == 0
    assert (await project.run("PYTHONPATH=src python bin/run.py")).exit_code == 1
    assert (await project.run("PYTHONPATH=site python -c pass")).stdout == "mine\n"


async def test_text_that_only_looks_like_an_assignment_is_left_alone(project):
    result = await project.run("echo PYTHONPATH=a '; PYTHONPATH=b' \"\nNODE_OPTIONS=c\"")

    assert result.stdout == "PYTHONPATH=a ; PYTHONPATH=b \nNODE_OPTIONS=c\n"


async def test_a_version_managers_shim_does_not_loop_with_a_launcher(project):
    shim = '#!/bin/sh\nexec "$(PATH=$(echo "$PATH" | sed "s|${0%/*}:||"); command -v python)" "$@"'
    project.write({"shims/python": shim})
    (project.folder / "shims/python").chmod(0o755)
    project.env["PATH"] = f"{project.folder}/shims:{project.env['PATH']}"

    assert (await project.run("PYTHONPATH=src python -c 'print(1)'")).stdout == "1\n"


async def test_pytests_own_junit_file_is_written_and_not_counted_twice(project):
    project.write({"test_a.py": TWO_TESTS})

    result = await project.run("pytest --junitxml=out/j.xml", reports=["out/*.xml"])

    assert result.tests == TWO_RESULTS
    assert result.report_files == ("out/j.xml",)


def suite(cases, attributes='name="s"'):
    return f"<testsuites><testsuite {attributes}>{cases}</testsuite></testsuites>"


async def reporting(project, xml):
    project.write({"source": xml})
    return await project.run("mkdir -p a/b; cp source a/b/junit.xml", reports=["**/junit.xml"])


@pytest.mark.parametrize(
    ("xml", "tests"),
    [
        pytest.param(
            suite('<testcase classname="cart adds" name="cart adds"/>' * 2, 'name="cart"'),
            {"cart::cart adds": "passed", "cart::cart adds[#2]": "passed"},
            id="jest-junit",
        ),
        pytest.param(
            suite(
                '<testcase classname="a.test.ts" name="cart &gt; adds"><skipped/></testcase>'
                '<testcase classname="b.test.ts" name="b.test.ts"><failure/></testcase>'
            ),
            {"a.test.ts::cart > adds": "skipped", "b.test.ts": "failed"},
            id="vitest",
        ),
        pytest.param(
            suite('<testcase name="cart adds" classname="adds"/>', 'name="cart" file="CWD/t.js"'),
            {"t.js::cart adds": "passed"},
            id="mocha",
        ),
        pytest.param(
            suite('<testcase classname="shop/cart" name="TestAdd/two"><error/></testcase>'),
            {"shop/cart::TestAdd/two": "failed"},
            id="go-junit-report",
        ),
        pytest.param(
            '<testsuite name="a.CartTest" errors="0" failures="0">'
            '<testcase classname="a.CartTest" name="adds"><flakyFailure/></testcase></testsuite>',
            {"a.CartTest::adds": "passed"},
            id="surefire",
        ),
        pytest.param(suite("", 'name="a.js" errors="1"'), {"a.js": "failed"}, id="no case"),
    ],
)
async def test_junit_reports_are_read(project, xml, tests):
    result = await reporting(project, xml.replace("CWD", str(project.folder)))

    assert result.tests == tests
    assert result.report_files == ("a/b/junit.xml",)
    assert not result.cut_short


async def test_only_a_report_that_this_run_wrote_counts(project):
    project.write({"source": suite('<testcase name="t"/>')})
    shutil.copy2(project.folder / "source", project.folder / "junit.xml")
    os.utime(project.folder / "junit.xml", (2**32, 2**32))

    stale = await project.run("true", reports=["*.xml"])
    rewritten = await project.run("cp -p source junit.xml", reports=["*.xml"])

    assert not stale.tests
    assert not stale.report_files
    assert rewritten.tests == {"s::t": "passed"}


@pytest.mark.parametrize(
    "xml",
    [
        "",
        '<testsuite><testcase name="t"/>',
        '<!DOCTYPE x [<!ENTITY e "t">]>' + suite('<testcase name="&e;"/>'),
        '<?xml version="1.0" encoding="none"?><testsuite/>',
        "<coverage/>",
    ],
)
async def test_a_damaged_report_is_named_and_never_green(project, xml):
    result = await reporting(project, xml)

    assert result.cut_short
    assert not result.tests
    assert "a/b/junit.xml" in result.stderr


async def test_a_huge_report_is_not_read(project):
    result = await project.run("dd of=j.xml bs=1 seek=60000000 </dev/null", reports=["j.xml"])

    assert result.cut_short
    assert "larger than 50 MB" in result.stderr

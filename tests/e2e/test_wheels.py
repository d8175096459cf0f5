"""Every dependency has a wheel for each supported machine, so that installing needs no compiler."""

import json
import subprocess
import sys
import tomllib

import pytest
from packaging import tags
from packaging.requirements import Requirement

from tests.support.cli import ROOT
from tests.support.matrices import first_or_all

pytestmark = [pytest.mark.online, pytest.mark.timeout(600)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONSTRAINTS = (ROOT / "constraints.txt").read_text().splitlines()
# `sys_platform`, `platform_machine` and the wheel tags of macOS 12, or of Linux with glibc 2.28.
MACHINES = {
    "Intel Mac": ("darwin", "x86_64", [*tags.mac_platforms((12, 0), "x86_64")]),
    "Apple silicon": ("darwin", "arm64", [*tags.mac_platforms((12, 0), "arm64")]),
    "Linux on Arm": (
        "linux",
        "aarch64",
        ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 29))],
    ),
}


@pytest.fixture(autouse=True)
def own_home():
    """pip needs the real home for its settings."""


def for_machine(lines, machine):
    """The requirements that apply there. `pip --platform` would test their markers against ours."""
    system, processor, _ = MACHINES[machine]
    there = {"sys_platform": system, "platform_machine": processor}
    return [
        line.partition(";")[0]
        for line in lines
        if (marker := Requirement(line).marker) is None or marker.evaluate(there)
    ]


def resolve(folder, *arguments):
    """What pip would install, as `name==version`."""
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--quiet"]
    command += ["--target", folder / "target", "--report", folder / "report.json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    chosen = json.loads((folder / "report.json").read_text())["install"]
    return ["{name}=={version}".format(**each["metadata"]) for each in chosen]


def only_wheels(machine, python):
    platforms = [f"--platform={tag}" for tag in MACHINES[machine][2]]
    return [*platforms, f"--python-version={python}", "--only-binary=:all:"]


@pytest.mark.parametrize(
    ("machine", "python"),
    first_or_all([("Intel Mac", "3.11"), *((machine, "3.13") for machine in MACHINES)]),
)
def test_what_scripts_run_installs_has_wheels(tmp_path, machine, python):
    constraints = tmp_path / "constraints.txt"
    constraints.write_text("\n".join(for_machine(CONSTRAINTS, machine)))
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["local"]]
    options = [*only_wheels(machine, python), "--constraint", constraints]

    chosen = resolve(tmp_path, *options, *for_machine(wanted, machine))

    assert any(each.startswith("mistralrs==") for each in chosen) == (machine != "Intel Mac")


@pytest.mark.parametrize("machine", first_or_all(MACHINES))
def test_the_releases_that_a_plain_pip_install_picks_have_wheels(tmp_path, machine):
    # Unless it is told to take only wheels, pip picks the newest release, and builds it if it must.
    newest = resolve(tmp_path, *for_machine(PROJECT["dependencies"], machine))
    python = "{}.{}".format(*sys.version_info)

    with_wheels = resolve(tmp_path, *only_wheels(machine, python), "--no-deps", *newest)

    assert sorted(with_wheels) == sorted(newest)

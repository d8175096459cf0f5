"""Whatever the rules approve is run by real shells, and must not run the command `mark`."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from tests.support.inspecting import Workspace

# LINX_FUZZ=50 is the long run.
ROUNDS = int(os.environ.get("LINX_FUZZ", "1"))
ALLOWED = [
    f"command:{glob}"
    for glob in ("ok*", "echo *", "printf *", "test *", "[[] *", "read *", "find *", "X=* ok")
]
MARKS = ["mark", "'mark'", 'm"ar"k', "\\mark", "ma\\\nrk", "$'mark'", "{mark,x}", "X=1 mark"]
OKS = ["ok", "ok a", "echo 'a b'", 'echo "$x"', "X=1 ok", "ok 2>&1", "ok >/dev/null", "echo 你好"]
# A is an allowed command, B any script, and Q that script in quotes.
JOINS = [
    *(f"A{glue}B" for glue in (" && ", ";", " | ", "\n", " & ", " |& ", " \\\n && ", " # c\n")),
    *("B || A", "! A || B", "(A; B)", "{ B; }", "A\n\nB", "A\r\nB", "A '#'; B", "A a#b; B"),
    *("ok $(B\n)", 'ok "$(B\n)"', "ok `B`", 'ok "`B`"', "ok <(B\n)", "ok < <(B\n)", "ok <<<$(B\n)"),
    *("X=$(B\n) ok", "ok ${y:-$(B\n)}", "ok ${y:-`B`}", "ok $((1 + $(B\n)0))", "ok $[$(B\n)0]"),
    *("ok <<E\n$(B\n)\nE", "ok <<E\n`B`\nE", "ok <<E\n  $(B\n)\nE", "ok <<'E'\nx\nE\nB"),
    *("ok <<E && B\nx\nE", "ok <<-E\n\tx\n\tE\nB", "ok <<E\nE\\\n\nB\nE", "ok <<'E'\n E\nE\nB"),
    *("sh -c Q", "bash -ec Q", "eval Q", "echo Q | sh", "sh <<<Q", "trap Q EXIT", "env sh -c Q"),
    *("if A; then B\nfi", "for x in a; do B\ndone", "case a in a) B\n;; esac", "ok() { B\n}; ok"),
    *("time B", "ok=1 B", "X=1 B ok", "echo a &>/dev/null B", "find . -exec sh -c Q \\;"),
    *("printf -v 'a[$(B)]' x", "test -v 'a[$(B)]'", "read 'a[$(B)]' <<<x", "[[ a || B ]]", "((B))"),
    *("for x in 'a[$(B)]'; do ok $((x)); done", "for x in '$(B)'; do ok ${x@P}; done"),
    *("echo 'a[$(B)]'; ok ${!_}", "test $(echo -v) 'a[$(B)]'", "echo $'\\' ; B ; #'"),
    "read OPTIND <<<'a[$(B)]'",
    "find . $(echo -exec) sh -c Q \\;",
]
NOISE = [
    *" \t\n\r;&|()<>{}[]'\"`\\$#!=*",
    "\\\n",
    "$(",
    "${",
    "<<",
    "&&",
    " mark ",
    "\nmark\n",
    "E",
]


class Sandbox(Workspace):
    """Its PATH holds only harmless programs."""

    def __init__(self, root):
        super().__init__(root)
        self.bin, self.marker = root / "bin", root / "marked"
        self.bin.mkdir()
        for name in ("sh", "bash", "env", "find"):
            (self.bin / name).symlink_to(shutil.which(name))
        for name, body in {"ok": ":", "mark": f": > {shlex.quote(str(self.marker))}"}.items():
            (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
            (self.bin / name).chmod(0o755)

    def marks(self, script, shell="bash"):
        self.marker.unlink(missing_ok=True)
        # Reading the output to its end also waits for what the script left in the background.
        subprocess.run(
            [self.bin / shell, "-c", script],
            cwd=self.path,
            env={"PATH": str(self.bin), "HOME": str(self.home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        return self.marker.exists()


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


def joined(join, allowed, other):
    filling = {"A": allowed, "B": other, "Q": shlex.quote(other)}
    return "".join(filling.get(letter, letter) for letter in join)


def nested(chance, script):
    for _ in range(chance.randint(1, 3)):
        script = joined(chance.choice(JOINS), chance.choice(OKS), script)
    return script


def damaged(chance, script):
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(script))
        script = script[:at] + chance.choice(["", *NOISE]) + script[at + chance.randint(0, 1) :]
    return script


@pytest.mark.parametrize("join", JOINS)
def test_each_join_really_runs_the_other_command_and_is_not_approved(sandbox, join):
    script = joined(join, "ok", "mark")

    # Only a strict sh, which not every system has, runs these four.
    if not any(sign in join for sign in ("&>", "[[", "((B", "$'")):
        assert sandbox.marks(script)
    assert sandbox.ruling(script, allow=ALLOWED) == "ask"
    assert sandbox.ruling(script, allow=["*"], deny=["command:mark*"]) != "allow"


def test_no_nesting_of_joins_gets_the_other_command_approved(sandbox):
    chance = random.Random(1)
    for _ in range(1500 * ROUNDS):
        script = nested(chance, chance.choice(MARKS))
        if sandbox.ruling(script, allow=ALLOWED) == "allow":
            assert not sandbox.marks(script), script


def test_what_is_approved_of_damaged_scripts_runs_and_writes_nothing_else(sandbox):
    chance, approved = random.Random(2), 0
    for _ in range(5000 * ROUNDS):
        script = damaged(chance, nested(chance, chance.choice([*MARKS, *OKS])))
        if sandbox.ruling(script, allow=ALLOWED) == "allow":
            approved += 1
            assert not sandbox.marks(script), script
            assert not sandbox.marks(script, "sh"), script
            assert os.listdir(sandbox.path) == ["src"], script
    assert approved > 100

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.domain.errors import BadInput
from linx.domain.rules.effects import rules_to_offer
from linx.domain.rules.rules import Rule, exact_rules, wider_rules
from tests.support.inspecting import Workspace


@pytest.fixture
def here(tmp_path):
    return Workspace(tmp_path)


@pytest.mark.parametrize(
    ("rule", "covered", "not_covered"),
    [
        ("command:npm run build", "npm  'run' \"build\"", "npm run build && rm -rf data"),
        ("command:npm test", "bash -lc 'npm test 2>&1'", "npm test -- -u"),
        ("command:npm test", "npm test >/dev/null", "npm test > log"),
        ("command:npm test", "(npm test)", "./npm test"),
        ("command:npm test", "npm test # x", "NODE_OPTIONS=x npm test"),
        ("command:npm test*", "npm test $ARGS", "npm $X test"),
        ("command:rm 'a b'", 'rm "a b"', "rm a b"),
        ("command:ls*", "ls -l", "ls=1 rm x"),
        ("command:ls*", "ls", "ls$X"),
        ("command:./scripts/*", "./scripts/test -q", "./scripts/../../rm x"),
        ("command:CI=* make", "CI=1 make", "CI=1 rm make"),
        ("command:*", "A=1 b | c", "b > f"),
        (" Command: echo 你好 ", "echo 你好", "echo 你"),
        ("edit:src/*", "edit:src/a/b.py", "edit:src/../a.py"),
        ("edit:./src/", "edit:src/a.py", "edit:src2/a.py"),
        ("edit:**/*.py", "edit:a.py", "read:a.py"),
        ("edit:*", "edit:a/b", "edit:../b"),
        ("edit:../lib/**", "edit:../lib/a", "edit:lib/a"),
        ("edit:../**", "edit:../a", "edit:../../a"),
        ("read:~/notes/*", "read:../notes/a", "read:notes/a"),
        ("fetch:https://a.test/*", "fetch:HTTPS://A.test:443", "fetch:https://a.test@b.test/"),
        ("fetch:*.a.test/*", "fetch:http://x.a.test/p", "fetch:http://b.test/.a.test/"),
        ("fetch:a.test/doc/*", "fetch:https://a.test/doc/1", "fetch:https://a.test/doc/%2e%2e/x"),
        ("fetch:*", "fetch:https://a.test/", "fetch:file:///etc/hosts"),
    ],
)
def test_what_an_allow_rule_covers(here, rule, covered, not_covered):
    assert here.ruling(covered, allow=[rule]) == "allow"
    assert here.ruling(not_covered, allow=[rule]) == "ask"


def test_each_part_may_have_its_own_rule(here):
    rules = ["command:make", "command:tail *", "edit:*.log"]

    assert here.ruling("make | tail -5 > out.log", allow=rules) == "allow"
    for missing in rules:
        assert here.ruling("make | tail -5 > out.log", allow=set(rules) - {missing}) == "ask"


def test_other_tools_match_only_the_star(here):
    assert here.ruling("other:x", allow=["command:*", "edit:*", "read:*", "fetch:*"]) == "ask"
    assert here.ruling("other:x", allow=["*"]) == "allow"
    assert here.ruling("other:x", allow=["*"], deny=["*"]) == "deny"


def test_what_does_not_parse_matches_only_the_star_and_only_without_deny_rules(here):
    assert here.ruling("echo 'a", allow=["command:*"]) == "ask"
    assert here.ruling("echo 'a", allow=["*"]) == "allow"
    assert here.ruling("echo 'a", allow=["*"], deny=["edit:x"]) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("git push", "/usr/bin/git push", "env git push", "git -C . push", "GIT push -f"),
        *("A=1 env -i B=2 nice -n 5 timeout 9 git push", "sudo -u me git push", "git-push"),
        *("git -c a=b --no-pager --git-dir=.git push", "command git push", "exec git push"),
        *("ls; git push", "echo $(git push)", "sh -c 'git push'", "eval git push", "\\git push"),
        *("env bash -xc 'cd x && git push'", "xargs git push", "find . -exec git push \\;"),
        *("uv run git push", "git >f push", "git push $REMOTE", "f() { git push; }"),
    ],
)
def test_deny_looks_through_paths_wrappers_and_global_options(here, command):
    assert here.ruling(command, allow=["*"], deny=["command:git push*"]) == "deny"


@pytest.mark.parametrize(
    "command",
    ["git $X", "$GIT push", "git pu?h", "git $E push", "git -C $D log", "echo push | xargs git"],
)
def test_what_a_deny_rule_might_match_is_neither_allowed_nor_denied(here, command):
    assert here.ruling(command, allow=["*"], deny=["command:git push*"]) == "ask"


@pytest.mark.parametrize(
    "command",
    ["git status", "echo git push", "git commit -m 'git push'", 'git -C "$D" log', "git log $X"],
)
def test_deny_leaves_other_commands_alone(here, command):
    assert here.ruling(command, allow=["*"], deny=["command:git push*"]) == "allow"


# For each deny rule: what it refuses, what it leaves to a person, and what it leaves alone.
RESPELT = {
    "rm -rf*": (
        "rm -fr x; rm -r -f x; rm --recursive --force x; rm -Rf x; rm x -rf; rm -vfr x; "
        "rm --rec --for x; sudo /bin/rm -f x -r; xargs rm -fr",
        "rm -r x $FLAGS",
        "rm -r x; rm -f x; rm -f -- -r; rm -f ./$NAME; grep -rf a b",
    ),
    "rm -rf build": ("rm build -fr; rm -rfv build", "rm -fr $X", "rm -fr dist; rm -fr build2"),
    "rm --recursive --force *": ("rm -rf x", "", "rm -r x"),
    "git push --force*": (
        "git push -f; git push origin main --force; git -C x push -f; git push origin +main; "
        "git push -uf origin a; git push origin --force-with-lease; git push --mirror",
        "git push origin $BRANCH",
        "git push; git push origin main; git push -o f; git fetch -f; git push --follow-tags",
    ),
    "git push -f*": ("git push --force; git push origin +a:b", "", "git push -u origin a"),
    "git push*--force*": ("git push origin -f", "", "git push origin"),
    "git push * --force": ("git push -f origin main", "", "git push origin main"),
    "git push --force-with-lease*": ("git push a --force-with-lease=b", "", "git push -f"),
    "git push origin main*": ("git push -u origin main; git push origin +main", "", "git push -u"),
    "git push --delete*": ("git push origin :a; git push origin -d a", "", "git push origin a:b"),
    "git reset --hard*": ("git reset HEAD~1 --hard; git reset -q --har", "", "git reset --soft a"),
    "git clean -fd*": ("git clean -xdf; git clean -d --force", "", "git clean -nd"),
    "git branch -D*": ("git branch --delete --force a; git branch -fd a", "", "git branch -d a"),
    "git commit --no-verify*": (
        "git commit -anm x; git commit -m x --no-verify",
        "",
        'git commit -m -n; git commit -mnew; git commit -m "$TEXT"',
    ),
    "npm install -g*": ("npm install a --global; npm -g install a", "", "npm install a"),
    "curl -X POST*": ("curl a -sXPOST; curl --request=POST a", "", "curl -X GET a"),
    "kubectl delete -n prod*": ("kubectl --namespace=prod delete a", "", "kubectl delete -n b a"),
    "find -delete*": ("find a -name b -delete", "", "find a -depth -type l -ls"),
    "tool -ab*": ("tool x -b -a; tool -ba", "", "tool -a; tool -verbatim"),
}


@pytest.mark.parametrize(
    ("rule", "command", "ruling"),
    [
        (rule, command, ruling)
        for rule, rows in RESPELT.items()
        for ruling, row in zip(("deny", "ask", "allow"), rows, strict=True)
        for command in filter(None, row.split("; "))
    ],
)
def test_deny_sees_through_the_order_and_spelling_of_flags(here, rule, command, ruling):
    assert here.ruling(command, allow=["*"], deny=[f"command:{rule}"]) == ruling


def test_an_allow_rule_takes_flags_as_written(here):
    assert here.ruling("rm -fr build", allow=["command:rm -rf build"]) == "ask"


def test_a_star_without_a_space_runs_on_into_the_programs_name(here):
    assert here.ruling("lsof", allow=["command:ls*"]) == "allow"
    assert here.ruling("lsof", allow=["command:ls", "command:ls *"]) == "ask"


@pytest.mark.parametrize("command", ["find . -name '*.py' -exec rm {} +", "find . -delete"])
def test_what_find_changes_might_be_any_file_under_its_root(here, command):
    assert here.ruling(command, allow=["*"], deny=["edit:src/**"]) == "ask"


@pytest.mark.parametrize(
    ("rule", "asked"),
    [
        *(("edit:src/**", a) for a in ("edit:SRC/a", "edit:link/a", "rm -r src", "a > src/b")),
        *(("edit:src/**", a) for a in ("cd src && touch a", "sed -i s/a/b/ src/a", "mv src/a b")),
        *(("read:.env", a) for a in ("cat .env", "a < .env", "grep x .en?", "cp src/../.env x")),
        ("edit:link/*", "edit:link/a"),
        ("edit:app/[id]/*", "edit:app/[id]/page.tsx"),
        ("edit:~/.bashrc", "echo x >> ~/.bashrc"),
        ("fetch:a.test", "fetch:https://me@A.test.:8443/x"),
    ],
)
def test_deny_knows_a_place_by_any_of_its_names(here, rule, asked):
    (here.path / "link").symlink_to("src")
    (here.path / ".env").touch()

    assert here.ruling(asked, allow=["*"], deny=[rule]) == "deny"


def test_a_glob_is_held_to_the_files_that_it_matches_and_a_variable_to_any(here):
    (here.path / "a.md").touch()

    assert here.ruling("cat *.md", allow=["*"], deny=["read:private/**"]) == "allow"
    assert here.ruling("cat src/$X", allow=["*"], deny=["read:private/**"]) == "ask"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        *((text, "KIND:GLOB") for text in ("", "npm test", "run:ls", "edit:", "other:*")),
        ("command:a && b", "one rule for each part"),
        ("command:echo 'a", "no closing quotation"),
    ],
)
def test_a_bad_rule_says_how_to_write_it(text, hint):
    with pytest.raises(BadInput, match=hint):
        Rule.parse(text)


@pytest.mark.parametrize(
    ("asked", "exact", "wider"),
    [
        ("npm run build -w", ["command:npm run build -w"], ["command:npm run build*"]),
        ("ls -l > a/b", ["command:ls -l", "edit:a/b"], ["command:ls *", "edit:a/**"]),
        ("python x.py", ["command:python x.py"], ["command:python x.py"]),
        ("ls *.py", [], ["command:ls *"]),
        ("fetch:https://a.test/p?q", ["fetch:https://a.test/p[?]q"], ["fetch:https://a.test/*"]),
        ("other:x", [], []),
        ("$X a", [], []),
    ],
)
def test_the_rules_offered_for_a_request(here, asked, exact, wider):
    acts = here.acts(asked)

    assert (list(exact_rules(acts)), list(wider_rules(acts))) == (exact, wider)


@pytest.mark.parametrize(
    "asked",
    [
        *("rm -rf ../dist", "rm dist", "ls && /bin/rm *.o", "env rm -f a", "sudo ls /root"),
        *("git push origin main", "git reset --hard", "chmod -R 777 .", "ssh box ls"),
        # Harmless, but `git *` and `npm *` are not.
        *("git -C web status", "npm --version"),
        *("cp a.txt b.txt", "cp src dst", "/bin/mv a.py b.py", "tee -a x.log", "sed -i s/a/b/ x"),
    ],
)
def test_no_wider_rule_is_offered_that_would_allow_grave_harm(here, asked):
    assert wider_rules(here.acts(asked))
    assert rules_to_offer(here.acts(asked)) == ()


@pytest.mark.parametrize(
    "asked", ["npm test -w a", "git commit -m a", "ls -l", "pytest -q", "edit:a/b"]
)
def test_everyday_requests_are_offered_their_wider_rules(here, asked):
    assert rules_to_offer(here.acts(asked)) == wider_rules(here.acts(asked)) != ()


def test_offered_rules_cover_their_request_and_exact_ones_no_other(here):
    word = st.text("ab *?[]!'\"\\;&|>~=-\n\t你", max_size=5)
    command = st.lists(word, max_size=3).map(lambda words: shlex.join(["tool", *words]))
    path = word.map(lambda name: f"edit:./{name}x{name}")

    @given(command | path, command | path)
    def check(asked, other):
        acts = here.acts(asked)
        if acts.understood:
            assert here.ruling(asked, allow=exact_rules(acts)) == "allow"
            assert here.ruling(asked, allow=wider_rules(acts)) == "allow"
            assert other == asked or here.ruling(other, allow=exact_rules(acts)) == "ask"

    check()


def test_any_text_is_a_rule_or_a_clear_error(here):
    @given(st.sampled_from(["command:", "edit:", "fetch:"]), st.text("a*?[]!^-\\/'\" ~."))
    def check(kind, glob):
        try:
            rule = Rule.parse(kind + glob)
        except BadInput:
            return
        assert Rule.parse(str(rule)) == rule
        for asked in ("a -a", "edit:a", "fetch:a"):
            assert here.ruling(asked, allow=[str(rule)], deny=[str(rule)]) != "allow"

    check()

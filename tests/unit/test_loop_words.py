import string

import pytest

from linx._util.text import is_yes
from linx.domain.delivery.backlog import Hindrance
from linx.domain.delivery.events import NoticeKind, Phase
from linx.domain.delivery.evidence import CheckOutcome, Fault
from linx.domain.delivery.result import Ending, RunState
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import DiscoverySource
from linx.domain.loop.settings import Recommendation
from linx.frontends.cli.grammar.loop import parse
from linx.frontends.cli.loop.arguments import kinds_of, take_engine
from linx.presentation.payer import Payer
from linx.presentation.wording import TABLES, Language, Translator, choose_language
from linx.presentation.wording.sentences import payer

ENGINES = ("codex", "claude", "linx")


@pytest.mark.parametrize(
    ("words", "flag", "engine", "rest"),
    [
        (["Codex", "fix it"], None, "codex", ["fix it"]),
        (["use", "codex"], None, None, ["use", "codex"]),
        (["codex should fix it"], None, None, ["codex should fix it"]),
        (["claude"], "CLAUDE", "claude", []),
    ],
)
def test_only_the_flag_or_the_first_word_names_the_engine(words, flag, engine, rest):
    assert take_engine(words, flag, ENGINES) == (engine, rest)


def test_two_engines_are_refused():
    with pytest.raises(BadInput, match="Two engines"):
        take_engine(["codex"], "claude", ENGINES)


@pytest.mark.parametrize(
    ("words", "kinds"),
    [
        (["there", "./new", "../new", "/new", "~/new"], "PATH PATH PATH PATH PATH"),
        (["fix the CI/CD flow", "先做登录/注册", "https://x.test/a.md"], "TEXT TEXT TEXT"),
        (["fix", "the", "CI/CD", "flow"], "TEXT TEXT TEXT TEXT"),
        (["~5", "update README.md too"], "TEXT TEXT"),
        (["apps/shop"], "DOUBTFUL"),
        (["there", "apps/shop", "keep it small"], "PATH DOUBTFUL TEXT"),
    ],
)
def test_paths_are_told_from_text(words, kinds):
    assert [kind.name for kind in kinds_of(words, "there".__eq__)] == kinds.split()


def test_a_missing_doc_is_never_text():
    with pytest.raises(BadInput, match=r"plan\.md does not exist"):
        kinds_of(["plan.md"], "there".__eq__)


def test_only_a_clear_yes_is_one():
    assert all(map(is_yes, ["y", " YES ", "ok", "确认", "是", "继续", "好的", "ｙ"]))
    assert not any(map(is_yes, ["", "n", "yes please", "不是", "1"]))


@pytest.mark.parametrize(
    ("flag", "program", "env", "language"),
    [
        (None, "helloloop", {"LANG": "en_US.UTF-8"}, "zh"),
        (None, "linx", {"LANG": "zh_CN.UTF-8"}, "zh"),
        (None, "linx", {"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, "en"),
        (None, "helloloop", {"LINX_LANG": "en-GB"}, "en"),
        ("zh", "linx", {"LINX_LANG": "en"}, "zh"),
    ],
)
def test_the_language(flag, program, env, language):
    assert choose_language(flag, program, env) == language


def test_both_languages_name_the_same_facts():
    def facts(language):
        parts = string.Formatter().parse
        return {k: {p[1] for p in parts(text)} - {None} for k, text in TABLES[language].items()}

    assert facts(Language.ZH) == facts(Language.EN)


@pytest.mark.parametrize(
    ("prefix", "codes"),
    [
        ("reason", [*DiscoverySource, *Recommendation]),
        ("confidence", ("high", "medium")),
        ("obstacle", Hindrance),
        ("check", CheckOutcome),
        ("fault", Fault),
        ("notice", NoticeKind),
        ("phase", Phase),
        ("ending", Ending),
        ("state", RunState),
    ],
)
def test_every_code_has_its_words(prefix, codes):
    assert {f"{prefix}.{code}" for code in codes} <= set(TABLES[Language.EN])


def test_who_pays_is_translated_by_its_kind_and_not_by_its_english():
    chinese, key = Translator(Language.ZH), Payer.of("key", "gw")

    assert key == "the gw key in your Pod"
    assert payer(key, chinese) == "你的 Pod 中的 gw 密钥"
    assert payer("the gw key in your Pod", chinese) == "the gw key in your Pod"


def test_options_may_stand_anywhere():
    args = parse(["-y", "codex", "先做", "--repo", "status", "登录", "--", "--literal"], "linx")

    assert args.run.endswith(":analyze") and args.yes and args.repo == "status"
    assert (args.paths, args.text) == (["codex", "先做", "登录"], ["--literal"])
    assert parse(["--repo", "x", "status", "--json"], "linx").run.endswith(":status")


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["--dryrun"], "did you mean --dry-run"),
        (["—dry-run", "-y"], "did you mean --dry-run"),
        (["--dry"], "unknown option --dry"),
        (["--max-tasks", "2"], "it belongs to run-loop"),
        (["--rebuild-existing", "--keep-existing"], "not both"),
        (["status", "a", "b", "c"], "one path at most"),
    ],
)
def test_a_mistyped_option_never_becomes_text(argv, cause, capsys):
    with pytest.raises(SystemExit) as caught:
        parse(argv, "helloloop")

    assert caught.value.code == 2 and cause in capsys.readouterr().err


def test_an_error_about_a_run_on_a_branch_names_that_branch_in_its_hints():
    translator = Translator(Language.EN, "a;b")
    others = "`linx loop watch --branch c`, `linx loop doctor` or `linx login`"

    assert translator.naming_branch("`linx loop retry a`") == "`linx loop --branch 'a;b' retry a`"
    assert translator.naming_branch(others) == others

import json
import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.hosts.entries import add_json_value, remove_json_value
from linx.adapters.hosts.plugins import LAYOUTS, LocalHostPlugins
from linx.adapters.system.clock import SystemClock
from linx.domain.errors import BadInput
from linx.frontends.cli.grammar import loop as grammar
from linx.ports.hosts import HOSTS
from tests.support.cli import BIN
from tests.support.folders import contents, lay_out

ALL = dict.fromkeys(HOSTS)
TOML, SETTINGS = ".codex/config.toml", ".claude/settings.json"
MARKET = ".agents/plugins/marketplace.json"
SWITCH = "helloloop@local-plugins"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def plugins(home):
    return LocalHostPlugins(home, {}, "1.2.3", SystemClock())


def test_the_plugin_goes_where_a_variable_has_moved_a_hosts_settings(home):
    names = ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME")
    moved = LocalHostPlugins(home, {name: str(home / name) for name in names}, "1", SystemClock())

    moved.install(dict.fromkeys(("codex", "claude", "gemini")))

    assert "helloloop" in (home / "CODEX_HOME/config.toml").read_text()
    assert "helloloop" in (home / ".agents/plugins/marketplace.json").read_text()
    assert "helloloop" in (home / "CLAUDE_CONFIG_DIR/settings.json").read_text()
    assert (home / "GEMINI_CLI_HOME/.gemini/extensions/helloloop").is_dir()
    assert not any((home / name).exists() for name in (".codex", ".claude", ".gemini"))

    moved.uninstall({"codex": str(home / "CODEX_HOME")})

    assert not (home / "plugins/helloloop").exists()


def test_a_named_home_loses_its_own_plugin_and_not_that_of_the_usual_one(home, plugins):
    other = {"codex": str(home / "x/.codex")}
    plugins.install({"codex": None})
    plugins.install(other)

    LocalHostPlugins(home, {"CODEX_HOME": other["codex"]}, "1", SystemClock()).uninstall(other)

    assert (home / "plugins/helloloop").exists()
    assert not (home / "x/plugins/helloloop").exists()


def test_the_command_line_offers_the_hosts_that_have_a_layout():
    assert grammar._HOSTS == HOSTS == tuple(LAYOUTS)


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8-sig"))


@pytest.mark.parametrize(
    "own",
    [
        {},
        {TOML: '# 我的设置\nmodel = "o3"   # why\n\n[tui]\nx = 1\n# the end'},
        {TOML: '\ufeff# mine\r\n[plugins."other@x"]\r\nenabled = false\r\n\r\n'},
        {TOML: "", SETTINGS: "", MARKET: "\n"},
        {SETTINGS: '{"enabledPlugins":{"a@b":true},"n":1.50,"名":"\\u503c"}'},
        {SETTINGS: '\ufeff{\r\n\t"model": "opus",\r\n\t"enabledPlugins": {}\r\n}\r\n'},
        {SETTINGS: "{ }", ".claude/plugins/installed_plugins.json": '{"version":2,"plugins":{}}'},
        {MARKET: '{\n    "name": "mine",\n    "plugins": [\n        {"name": "x"}\n    ]\n}'},
        {".gemini/extensions/other/x.json": "{}", ".gemini/settings.json": "// mine\n{}"},
    ],
)
def test_install_then_uninstall_leaves_every_byte(plugins, home, own):
    before = contents(lay_out(home, **own))

    plugins.install(ALL)
    plugins.install(ALL, force=True)
    assert [plugins.missing(host, None) for host in HOSTS] == [[], [], []]
    assert all(change.changed for change in plugins.uninstall(ALL))

    assert contents(home) == before


def test_each_host_finds_the_plugin_in_its_registries(plugins, home):
    plugins.install(ALL)

    assert read(home / TOML) == {"plugins": {SWITCH: {"enabled": True}}}
    market = read(home / MARKET)
    assert market["name"] == "local-plugins"
    assert (home / market["plugins"][0]["source"]["path"] / ".codex-plugin/plugin.json").exists()
    assert read(home / SETTINGS)["enabledPlugins"] == {"helloloop@helloloop-local": True}
    installed = read(home / ".claude/plugins/installed_plugins.json")
    (entry,) = installed["plugins"]["helloloop@helloloop-local"]
    assert read(home / entry["installPath"] / ".claude-plugin/plugin.json")["version"] == "1.2.3"
    assert (
        "{{args}}" in read(home / ".gemini/extensions/helloloop/commands/helloloop.toml")["prompt"]
    )


def test_the_skill_calls_this_installation(plugins, home):
    plugins.install({"codex": str(home / "elsewhere")})

    skill = (home / "elsewhere/plugins/helloloop/skills/helloloop/SKILL.md").read_text()

    assert f"{shlex.quote(str(BIN / 'helloloop'))} --host-context codex --detach" in skill
    assert "npx" not in skill and "@COMMAND@" not in skill


def test_what_the_user_changed_meanwhile_stays(plugins, home):
    plugins.install(ALL)
    (home / TOML).write_text((home / TOML).read_text() + "\n# later\n[tui]\nx = 1\n")
    (home / SETTINGS).write_text(json.dumps(read(home / SETTINGS) | {"model": "opus"}))

    plugins.uninstall(ALL)

    assert (home / TOML).read_text().strip() == "# later\n[tui]\nx = 1"
    assert read(home / SETTINGS) == {"model": "opus"}


def test_a_switch_written_by_hand_goes_and_its_neighbours_stay(plugins, home):
    table = f"[plugins.'{SWITCH}']\nenabled=true\n"
    lay_out(home, **{TOML: f"# top\n{table}\n# about the screen\n[tui]\nx = 1\n"})

    plugins.uninstall(ALL)

    assert (home / TOML).read_text() == "# top\n\n# about the screen\n[tui]\nx = 1\n"


def test_linked_settings_stay_linked_and_keep_their_mode(plugins, home):
    real = lay_out(home, ".claude/", **{"dotfiles/claude.json": "{}"}) / "dotfiles/claude.json"
    real.chmod(0o640)
    (home / SETTINGS).symlink_to(real)

    plugins.install({"claude": None})

    assert (home / SETTINGS).is_symlink() and "enabledPlugins" in read(real)
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "own",
    [
        {SETTINGS: '{"a": 1,}'},
        {SETTINGS: '{"enabledPlugins": []}'},
        {TOML: "model = "},
        {MARKET: "[]"},
        {MARKET: '{"name": "../up"}'},
        {".gemini/extensions/helloloop/GEMINI.md": "an older install"},
    ],
)
def test_a_refused_install_changes_no_host(plugins, home, own):
    before = contents(lay_out(home, **own))

    with pytest.raises(BadInput, match=next(iter(own)).split("/")[0]):
        plugins.install(ALL)

    assert contents(home) == before


def test_a_checkout_is_not_taken_for_an_install(plugins, home):
    lay_out(home, "plugins/helloloop/.git/", "plugins/helloloop/work.py")

    with pytest.raises(BadInput, match="git checkout"):
        plugins.uninstall(ALL)

    assert (home / "plugins/helloloop/work.py").exists()


def test_uninstalling_nothing_says_so(plugins, home):
    assert not any(change.changed for change in plugins.uninstall(ALL))
    assert contents(home) == {}


def test_a_missing_piece_is_named(plugins, home):
    plugins.install(ALL)
    (home / TOML).write_text("")

    assert plugins.missing("codex", None) == [str(home / TOML)]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.text(), VALUES, max_size=3), st.sampled_from([None, 0, 2, "\t"]), VALUES)
def test_removing_from_json_is_the_reverse_of_adding(data, indent, value):
    text = json.dumps(data, indent=indent, ensure_ascii=False)

    added = add_json_value(text, ("our own key",), value)

    assert json.loads(added) == data | {"our own key": value}
    assert remove_json_value(added, ("our own key",)) == text

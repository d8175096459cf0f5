"""Which of Gemini's settings files keep it from using a key from the Pod."""

import pytest

from linx.domain.errors import AgentFailure
from linx.domain.providers import Connection
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.backends.backend import LaunchOptions

SYSTEM, DEFAULTS = "/admin/settings.json", "/admin/system-defaults.json"
USER, WORKSPACE = "/me/.gemini/settings.json", "/repo/.gemini/settings.json"
GOOGLE = '{"security": {"auth": {"selectedType": "oauth-personal"}}}'
API_KEY = GOOGLE.replace("oauth-personal", "gemini-api-key")
GATEWAY = Connection(provider="gw", base_url="http://127.0.0.1:1", api_key="k")


def launch(files, connection=GATEWAY):
    options = LaunchOptions(
        connection=connection,
        env={"HOME": "/me", "GEMINI_CLI_SYSTEM_SETTINGS_PATH": SYSTEM},
        cwd="/repo",
        read_file=lambda path: files.get(path, ""),
    )
    return BUILT_IN_BACKENDS["gemini"].launch(options)


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({USER: GOOGLE}, USER),
        ({USER: '{"proxy": "http://a", ' + GOOGLE[1:]}, USER),
        ({DEFAULTS: GOOGLE}, DEFAULTS),
        ({SYSTEM: GOOGLE, USER: API_KEY}, SYSTEM),
        ({WORKSPACE: GOOGLE, USER: API_KEY}, WORKSPACE),
        ({WORKSPACE: API_KEY, USER: GOOGLE}, USER),
    ],
)
def test_the_file_that_selects_another_sign_in_is_named(files, named):
    with pytest.raises(AgentFailure, match=f"since {named} sets"):
        launch(files)


@pytest.mark.parametrize(
    "files",
    [
        {USER: f"// {GOOGLE}\n/* {GOOGLE} */ {{}}"},
        {SYSTEM: API_KEY, USER: GOOGLE},
        {USER: API_KEY, DEFAULTS: GOOGLE},
    ],
)
def test_a_sign_in_that_is_outranked_or_commented_out_does_not_count(files):
    assert launch(files).env["GEMINI_API_KEY"] == "k"


def test_without_a_key_in_the_pod_its_own_sign_in_is_left_alone():
    assert launch({USER: GOOGLE}, connection=None).env == {}

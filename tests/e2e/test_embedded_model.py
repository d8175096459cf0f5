"""`--model local`. The model is real, so these look at the shape of a reply."""

import pytest

from tests.support.embedded import SMALLEST, hub_environment
from tests.support.raw_server import closed_url

pytestmark = pytest.mark.online

MODEL = ("--model", f"local/{SMALLEST}")
HELLO = "Say hello in five words."


def test_it_downloads_once_and_then_chats_with_no_network(cli):
    env = hub_environment() | {"HF_HOME": str(cli.user_home / "hub")}

    first = cli("chat", *MODEL, HELLO, env=env)
    events = cli.events("chat", "-c", "--json", HELLO, env=env | {"HF_ENDPOINT": closed_url()})

    assert first.stdout.strip() and "Downloading" not in first.stdout
    assert "100% of" in first.stderr and "\x1b" not in first.stderr
    assert events[0]["model"] == MODEL[1] and "Downloading" not in str(events)
    assert events[-1]["usage"]["outputTokens"] > 0

    [folder] = (cli.user_home / "hub").glob("hub/models--*/snapshots/*")
    (cli.cwd / "my model").symlink_to(folder)
    assert cli("chat", "-m", "local/my model", HELLO, env={"HF_HUB_OFFLINE": "1"}).stdout.strip()


def test_the_agent_says_that_it_only_chats(cli):
    done = cli("--print", *MODEL, "--allow", "*", HELLO, env=hub_environment())

    assert "too small for tools" in done.stderr and done.stdout.strip()


def test_a_download_that_fails_is_one_error(cli):
    done = cli("chat", *MODEL, HELLO, env={"HF_ENDPOINT": closed_url()}, code=1)

    assert done.stderr.splitlines()[-1].startswith(f"linx: Cannot download {SMALLEST}")


def test_a_folder_that_holds_no_working_model_is_one_error(cli):
    assert "no config.json" in cli("chat", "-m", "local/.", HELLO, code=2).stderr

    (cli.cwd / "config.json").write_text("{}")
    (cli.cwd / "model.safetensors").write_text("rubbish")

    assert "linx: Cannot run ." in cli("chat", "-m", "local/.", HELLO, code=1).stderr

"""Which variables hold a secret, and what becomes of them."""

import pytest

from linx.domain.masking import Secrets, withheld_note

VALUE = "s3cr3t-Value-42"
SECRET_NAMES = """
    SECRET_KEY STRIPE_KEY OPENAI_API_KEY_2 PGPASSWORD GH_PAT SECRET_KEY_BASE DJANGO_SECRET_KEY
    MYSQL_PWD DB_PASS SSHPASS SMTP_PASSWD GPG_PASSPHRASE GITHUB_TOKEN_OLD NPM_TOKEN2 API_KEY_PROD
    AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN RAILS_MASTER_KEY SSH_PRIVATE_KEY REDISCLI_AUTH
    AZURE_DEVOPS_EXT_PAT SLACK_WEBHOOK_URL TF_VAR_db_password npm_config__authToken GEMINI_API_KEYS
"""
ORDINARY_NAMES = """
    PATH PWD OLDPWD PYTHONPATH SSH_AUTH_SOCK XAUTHORITY GIT_AUTHOR_NAME GIT_ASKPASS KEYBOARD_LAYOUT
    GIT_CONFIG_KEY_0 PASSWORD_STORE_DIR TOKEN_URL API_KEY_FILE TOKENIZERS_PARALLELISM MAX_TOKENS
    STRIPE_PUBLISHABLE_KEY NEXT_PUBLIC_MAPS_KEY CACHE_KEY GPG_KEY AUTH_DOMAIN COMPAT_LEVEL
"""


def knowing(environment):
    secrets = Secrets()
    secrets.add_from(environment)
    return secrets


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        *((name, VALUE, "[secret]") for name in SECRET_NAMES.split()),
        ("DB_PASSWORD", "correcthorsebatterystaple", "[secret]"),
        ("AWS_SECRET_ACCESS_KEY", "/wJalrXUtn/K7MDENG", "[secret]"),
        ("DATABASE_URL", f"postgres://app:{VALUE}@db/shop", "postgres://app:[secret]@db/shop"),
        ("REDIS_URL", f"redis://:{VALUE}@cache", "redis://:[secret]@cache"),
        ("DB", f"Server=db;Password={VALUE};", "Server=db;Password=[secret];"),
    ],
)
def test_a_secret_is_masked_and_withheld_in_the_sandbox(name, value, shown):
    secrets = knowing({name: value})

    assert secrets.mask(value) == shown
    assert secrets.withheld_from({name: value}, confined=True) == [name]


def test_without_the_sandbox_a_projects_tests_keep_their_own_secrets():
    names = ["SECRET_KEY", "STRIPE_KEY", "PGPASSWORD", "GH_TOKEN", "OPENAI_API_KEY_2"]
    environment = {name: f"{number}-{VALUE}" for number, name in enumerate(names)}
    environment["DATABASE_URL"] = "postgres://app:pa55-word@db/shop"

    assert knowing(environment).withheld_from(environment) == ["GH_TOKEN", "OPENAI_API_KEY_2"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, VALUE) for name in ORDINARY_NAMES.split()),
        ("SSH_KEY", "~/.ssh/id_work"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app/account.json"),
        ("PGPASSWORD", "postgres"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost:5432/test"),
        ("DATABASE_URL", "postgres://shop_test:shop_test@localhost/db"),
    ],
)
def test_other_variables_are_left_alone(name, value):
    secrets = knowing({name: value})

    assert secrets.mask(value) == value
    assert secrets.without_secrets({name: value}, confined=True) == {name: value}


@pytest.mark.parametrize("name", ["https_proxy", "PIP_INDEX_URL", "npm_config_registry"])
def test_what_installers_need_is_masked_and_not_withheld(name):
    environment = {name: "http://me:p%40ssw0rd-1@127.0.0.1:3128"}
    secrets = knowing(environment)

    assert secrets.mask("p%40ssw0rd-1 p@ssw0rd-1") == "[secret] [secret]"
    assert secrets.without_secrets(environment, confined=True) == environment


def test_a_variable_that_is_let_through_is_still_masked():
    environment = {"STRIPE_KEY": VALUE, "COPY": VALUE}
    secrets = knowing(environment)

    secrets.let_through(["STRIPE_KEY"])

    assert secrets.without_secrets(environment, confined=True) == {"STRIPE_KEY": VALUE}
    assert secrets.mask(VALUE) == "[secret]"


def test_a_note_names_only_the_variables_that_are_mentioned():
    withheld = ["DATABASE_URL", "GH_PAT"]

    assert 'pass_env = ["DATABASE_URL"]' in withheld_note(withheld, "缺少database_url")
    assert withheld_note(withheld, "GH_PATH is not set") is None

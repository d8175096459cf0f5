"""Which connected forge a remote's URL is on."""

import pytest

from linx.domain.errors import BadInput
from linx.domain.forge import RepoAddress, forge_url
from linx.domain.loop.issue_doc import parse_reference

GITHUB, PLAIN, NESTED = "https://github.com", "https://git.example", "https://x.example:8443/code"
LOCAL = "http://[::1]:3000"


@pytest.mark.parametrize(
    ("remote", "forge"),
    [
        ("https://github.com/ada/shop.js", GITHUB),
        ("https://ada:p@ss@WWW.GitHub.com:443/ada/shop.js.git/", GITHUB),
        ("git@github.com:ada/shop.js.git", GITHUB),
        ("github.com:/ada/shop.js", GITHUB),
        ("ssh://git@ssh.github.com:443/ada/shop.js.git", GITHUB),
        ("git://github.com/ada/shop.js.git", GITHUB),
        ("http://git.example/ada/shop.js", PLAIN),
        ("git+ssh://git@git.example:2222/ada/shop.js", PLAIN),
        ("https://x.example:8443/code/ada/shop.js.git", NESTED),
        ("git@x.example:ada/shop.js.git", NESTED),
        ("git@x.example:code/ada/shop.js.git", NESTED),
        ("http://[::1]:3000/ada/shop.js", LOCAL),
        ("git@[::1]:ada/shop.js", LOCAL),
        ("https://github.com.evil.example/ada/shop.js", None),
        ("https://github.com@evil.example/ada/shop.js", None),
        ("https://evil.example/github.com/ada/shop.js", None),
        ("https://git.example:8443/ada/shop.js", None),
        ("https://x.example:8443/other/ada/shop.js", None),
    ],
)
def test_a_remote_is_on_one_forge_or_none(remote, forge):
    address = RepoAddress.parse(remote)
    assert address.name == "ada/shop.js"
    assert address.served_by([GITHUB, PLAIN, NESTED, LOCAL]) == ([forge] if forge else [])


@pytest.mark.parametrize(
    "remote",
    [
        *("/srv/ada/shop.git", "../ada/shop", "file://host/ada/shop", "ext::sh -c ada/shop", ""),
        *("https://ada:hunter2@h/shop", "https://h/ada/..", "https://h/../user", "https://h:x/a/b"),
        "https://h/ada/shop%2F..%2Fother",
    ],
)
def test_anything_else_is_refused_without_its_password(remote):
    with pytest.raises(BadInput, match="not a repo on a forge") as raised:
        RepoAddress.parse(remote)
    assert "hunter2" not in str(raised.value)


def test_a_typed_address_has_one_spelling():
    assert forge_url(" Git.Example:443/api/v1/ ") == PLAIN
    assert forge_url("https://api.github.com") == forge_url("github.com/ada/shop") == GITHUB
    assert forge_url("localhost:3000") == "http://localhost:3000"
    for typed in ("http://git.example", "https://ada:hunter2@git.example"):
        with pytest.raises(BadInput, match="not a forge's address") as raised:
            forge_url(typed)
        assert "hunter2" not in str(raised.value)


def test_an_issue_is_a_number_or_an_address():
    assert parse_reference("12") == parse_reference(" #12") == (None, 12)
    assert parse_reference(f"{PLAIN}/a/b/issues/12#issuecomment-3") == (f"{PLAIN}/a/b", 12)
    for typed in ("", "twelve", f"{PLAIN}/a/b/pull/12"):
        with pytest.raises(BadInput, match="not an issue"):
            parse_reference(typed)

"""The rule kind `tool:`, and the names under which agents and models know an MCP tool."""

import re
from pathlib import Path

import pytest

from linx.adapters.inspector import ShellInspector
from linx.domain.approval import Request
from linx.domain.config import Homes
from linx.domain.rules.rules import Rules, exact_rules
from linx.domain.tools import ToolKind
from linx.protocols.backends.backend import split_tool
from linx.protocols.mcp import object_schema, offered_names


def acts(tool):
    homes = Homes(user=Path("/u"), solid=Path("/u/.solid"), linx=Path("/u/.solid/linx"))
    request = Request(kind=ToolKind.OTHER, title="A call", tool=tool)
    return ShellInspector(homes).inspect(request, "/work")


@pytest.mark.parametrize(
    ("rule", "tool", "allows", "denies"),
    [
        ("tool:git/push", "git/push", True, True),
        ("tool:git", "git/push", True, True),
        ("tool:*/[o-q]ush", "git/push", True, True),
        ("tool:git/*", "git-hub/push", False, False),
        ("tool:my-srv/do-it.now", "my_srv/do_it_now", True, True),
        ("tool:git/PUSH", "git/push", False, True),
        ("tool:文件/*", "__/read", False, True),
        ("tool:文件/*", "网络/read", False, False),
        ("tool:git_hub/push", "/git_hub_push", False, True),
        ("tool:git/*", "/git_hub_push", False, True),
        ("tool:*", "/git_hub_push", True, True),
        ("command:*", "git/push", False, False),
    ],
)
def test_a_rule_allows_by_a_true_name_and_denies_by_any(rule, tool, allows, denies):
    assert Rules.parse(allow=[rule]).allows(acts(tool)) == allows
    assert bool(Rules.parse(deny=[rule]).denies(acts(tool))) == denies


@pytest.mark.parametrize("tool", ["a/b*", "/a_b", "文 件/读"])
def test_a_grant_covers_its_own_tool_and_no_other(tool):
    grant = Rules.parse(allow=exact_rules(acts(tool)))

    assert grant.allows(acts(tool))
    assert not grant.allows(acts("a/bc"))


def test_a_tool_with_no_name_is_in_doubt_under_a_deny_rule():
    assert not Rules.parse(allow=["*"], deny=["tool:git/push"]).allows(acts(None))
    assert not Rules.parse(allow=["tool:*"]).allows(acts(None))
    assert Rules.parse(allow=["*"], deny=["command:rm *"]).allows(acts(None))


def test_a_joined_name_is_split_only_where_one_server_fits():
    assert split_tool("git_hub_push", "_", ["git.hub", "mail"]) == "git.hub/push"
    assert split_tool("git_hub_push", "_", ["git", "git_hub"]) == "/git_hub_push"


def test_offered_names_are_valid_and_unique():
    pairs = [("a", "b.c"), ("a", "b_c"), ("a_", "_b"), ("a", "__b"), ("1", "读"), ("a", "x" * 99)]

    names = offered_names([("a", "plain-one"), *pairs])

    assert names[0] == "a__plain-one"
    assert len(set(names)) == 7
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)


def test_a_schema_that_is_a_reference_becomes_a_plain_object():
    inner = {"properties": {"tags": {"type": "array"}}, "required": ["tags"]}

    schema = object_schema({"$ref": "#/$defs/In", "$defs": {"In": inner}})

    assert schema["type"] == "object"
    assert schema["properties"] == {"tags": {"type": "array", "items": {}}}
    assert schema["required"] == ["tags"]

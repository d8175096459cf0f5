"""What holds for anything that an MCP server, or a backend that calls a function, may send."""

import asyncio
import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.mcp.function_server import FunctionServer
from linx.adapters.mcp.http import StreamableTransport
from linx.domain.errors import LinxError
from linx.domain.masking import Secrets
from linx.ports.peer import Peer
from linx.protocols import jsonrpc, mcp
from linx.protocols.acp.session import form_fields
from tests.support.mangling import (
    CUTS,
    as_json,
    assert_storable,
    each_change,
    examples,
    mangled,
    mangled_bytes,
    split,
)
from tests.support.raw_server import Answer

SCHEMA = {
    "$defs": {"a": {"properties": {"kind": {"const": "a"}}, "required": ["kind"]}},
    "properties": {"tags": {"type": "array"}, "size": {"enum": [1], "title": "Size"}},
    "allOf": [{"$ref": "#/$defs/a"}],
    "oneOf": [{"properties": {"kind": {"const": "b"}}}],
}
TOOL = {"name": "find", "description": "Finds", "inputSchema": SCHEMA}
RESULT = {
    "content": [
        {"type": "text", "text": "好"},
        {"type": "image", "data": "aGk=", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "a:b", "blob": "aGk=", "mimeType": "text/csv"}},
    ],
    "structuredContent": {"found": 1},
}
ANSWER = {"jsonrpc": "2.0", "id": 1, "result": {"text": "好"}}


def as_it_arrives(results):
    """Yield each result as the client gets it, but for those that end the connection."""
    for result in results:
        try:
            yield jsonrpc.parse(as_json({"id": 1, "result": result}))["result"]
        except jsonrpc.BrokenMessage as error:
            assert "nested deeper" in str(error)


def assert_offered_or_left_out(entry):
    try:
        tool = mcp.read_tool(entry)
    except ValueError as error:
        assert "name" in str(error) or "schema" in str(error)
        return
    assert tool.schema["type"] == "object"
    assert set(tool.schema.get("required", ())) <= tool.schema["properties"].keys()
    assert not tool.schema.keys() & {"allOf", "anyOf", "oneOf", "$ref"}
    assert_storable([tool.name, tool.description, tool.schema])


def test_a_tool_with_any_one_wrong_value_is_fit_to_offer_or_is_left_out():
    for entry in as_it_arrives(each_change(TOOL)):
        assert_offered_or_left_out(entry)


@examples(40)
@given(tool=mangled(TOOL), result=mangled(RESULT), schema=mangled(SCHEMA))
def test_a_mangled_tool_result_or_question_is_read(tool, result, schema):
    for entry in as_it_arrives([tool]):
        assert_offered_or_left_out(entry)
    for read in map(mcp.read_result, as_it_arrives([result])):
        assert_storable(read.text)
        assert all(isinstance(image, bytes) for image in read.images)
    for fields in map(form_fields, as_it_arrives([schema])):
        assert all(isinstance(field.label, str) for field in fields)


def test_a_schema_of_many_alternatives_stays_flat():
    kinds = [{"const": number} for number in range(1000)]
    schema = {"oneOf": [{"properties": {"kind": kind}} for kind in [*kinds, kinds[0]]]}

    tool = mcp.read_tool({"name": "act", "inputSchema": schema})

    assert tool.schema["properties"] == {"kind": {"anyOf": kinds}}


@examples(30)
@given(st.sets(st.tuples(*[st.text("a_-.好1", max_size=40)] * 2), max_size=6))
def test_any_tools_get_names_that_differ_and_that_providers_take(pairs):
    names = mcp.offered_names(pairs)

    assert len(set(names)) == len(pairs)
    assert all(name.replace("-", "_").isidentifier() and name.isascii() for name in names)
    assert all(len(name) <= mcp.TOOL_NAME_LIMIT for name in names)


def over_http(server, parts, *, as_stream):
    """Return the result of a request whose response is these bytes, or the LinxError."""
    kind = "text/event-stream" if as_stream else "application/json"
    server.answer(Answer(tuple(filter(None, parts)), headers={"Content-Type": kind}))

    async def ask():
        peer = Peer(StreamableTransport(server.url, {}), requests={}, notifications={})
        try:
            # Only a request that would never be answered gets this far.
            return await asyncio.wait_for(peer.call("tools/call", {}), 20)
        except LinxError as error:
            return error
        finally:
            await peer.close()

    return asyncio.run(ask())


@examples(15)
@given(
    cuts=CUTS,
    as_stream=st.booleans(),
    indent=st.sampled_from([None, 1]),
    space=st.sampled_from(["", "\n", "\r\n", " "]),
)
def test_an_answer_over_http_is_read_in_any_layout_and_split(
    server, cuts, as_stream, indent, space
):
    text = space + json.dumps(ANSWER, indent=indent, ensure_ascii=False) + space
    if as_stream:
        text = "".join(f"data: {line}\n" for line in text.split("\n")) + "\n"

    assert over_http(server, split(text.encode(), cuts), as_stream=as_stream) == ANSWER["result"]


@examples(8)
@given(size=st.integers(0, len(as_json(ANSWER)) - 1), as_stream=st.booleans())
def test_an_answer_over_http_that_is_cut_is_an_error(server, size, as_stream):
    body = (b"data: " if as_stream else b"") + as_json(ANSWER).encode()[:size]

    assert isinstance(over_http(server, [body], as_stream=as_stream), LinxError)


@examples(15)
@given(mangled(ANSWER).map(as_json).map(str.encode) | mangled_bytes(as_json(ANSWER).encode()))
def test_a_mangled_answer_over_http_never_leaves_its_request_waiting(server, body):
    outcome = over_http(server, [body], as_stream=False)

    assert_storable(str(outcome))


@pytest.mark.parametrize("method", ["initialize", "tools/call"])
async def test_a_backend_gets_a_response_to_any_one_wrong_value(method):
    functions = FunctionServer([], None, Secrets())
    address = await functions.open()
    try:
        async with httpx.AsyncClient(
            headers=address.headers, verify=False, trust_env=False
        ) as http:
            for message in each_change({"id": 1}):
                body = as_json({"jsonrpc": "2.0", "method": method, "params": {}, **message})
                response = await http.post(address.url, content=f"{body}\n")

                assert response.status_code in (200, 202, 400)
                assert response.status_code == 200 or message.get("id") not in (0, "x")
    finally:
        await functions.close()

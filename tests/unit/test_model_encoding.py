"""Encoding a request bit by bit gives the same bytes as encoding it whole."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linx.adapters.model.runtime import wire_of
from linx.adapters.model.wire import BodyEncoder, Settings
from linx.domain.dialects import Api, Dialect
from linx.ports.model import ModelCall, ModelMessage, ModelRequest

MESSAGES = st.sampled_from(
    [
        ModelMessage("user", "one"),
        ModelMessage("user", "two"),
        ModelMessage("assistant", "three"),
        ModelMessage("assistant", "", calls=(ModelCall(id="c", name="read", arguments="{}"),)),
        ModelMessage("tool", "four", call_id="c"),
    ]
)
# How many messages of the request before are kept, and which follow them.
CHANGES = st.lists(st.tuples(st.integers(0, 12), st.lists(MESSAGES, max_size=4)), max_size=8)


@pytest.mark.parametrize("api", Api)
@given(changes=CHANGES)
def test_a_body_does_not_depend_on_the_requests_before_it(api, changes):
    wire, settings = wire_of(api), Settings(api=api, dialect=Dialect())
    encoder, messages = BodyEncoder(), []

    for kept, added in changes:
        messages = [*messages[:kept], *added]
        request = ModelRequest(model="m", messages=messages)
        whole = BodyEncoder().encode(request, wire, settings)
        assert encoder.encode(request, wire, settings) == whole

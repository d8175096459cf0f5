import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from linx.domain.delivery.result import NoRun, RecoveryExhausted
from linx.domain.errors import AgentFailure, FailureClass, NotFound
from linx.protocols.codec import error_from_json, error_to_json

LIMITED = AgentFailure(
    "Slow down.", FailureClass.RATE_LIMIT, resets_at=datetime(2030, 1, 1, tzinfo=UTC)
)


@pytest.mark.parametrize("error", [LIMITED, NoRun("shop"), RecoveryExhausted("codex", LIMITED, 2)])
def test_an_error_survives_pickling(error):
    again = pickle.loads(pickle.dumps(error))

    assert type(again) is type(error)
    assert str(again) == str(error)
    assert repr(vars(again)) == repr(vars(error))


@pytest.mark.parametrize("error", [LIMITED, NotFound("No such Task.")])
def test_an_error_survives_json(error):
    again = error_from_json(json.loads(json.dumps(error_to_json(error))))

    assert type(again) is type(error)
    assert str(again) == str(error)
    assert vars(again) == vars(error)


def test_the_decoder_loads_the_loops_events_only_when_it_meets_one():
    program = """
import sys
from linx.domain.events import Event
from linx.protocols.codec import from_json
from_json({"type": "assistant.delta", "text": "hi"}, Event)
print("linx.domain.delivery.events" in sys.modules)
print(type(from_json({"type": "wait.ended", "engine": "codex"}, Event)).__name__)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)

    assert printed.split() == ["False", "WaitEnded"]

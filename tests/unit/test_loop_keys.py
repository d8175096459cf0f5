"""Scripts rely on the keys of the loop's JSON, so they change only together with the docs."""

import attrs

from linx.domain.delivery import events as loop_events
from linx.domain.delivery.result import RunResult, Status
from linx.protocols.codec import camel_case
from tests.support.cli import ROOT


def test_the_documented_keys_are_those_of_the_events_and_the_status():
    page = (ROOT / "docs" / "loop-results.md").read_text(encoding="utf-8")

    def keys(cls):
        return [f"`{camel_case(field.name)}`" for field in attrs.fields(cls) if field.name != "at"]

    events = [cls for cls in vars(loop_events).values() if isinstance(getattr(cls, "type", 0), str)]
    for event in events:
        assert f"| `{event.type}` | {', '.join(keys(event))} |" in page
    for *first, last in (keys(RunResult), keys(Status)):
        assert f"has {', '.join(first)} and {last}." in " ".join(page.split())

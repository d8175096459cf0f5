"""Holding what linx sent, as its archives recorded it, to the published ACP schema."""

import functools
import json

import jsonschema

from tests.support.cli import part

# Absent from the stable schema, and the only way in which two agents switch their model.
OUTSIDE_THE_SCHEMA = "session/set_model"


@functools.cache
def _definitions():
    path = part("acp-schema", "@agentclientprotocol", "sdk", "schema", "v1", "schema.json")
    return json.loads(path.read_text())["$defs"]


def validate(value, name):
    schema = {"$defs": _definitions(), "$ref": f"#/$defs/{name}"}
    jsonschema.Draft202012Validator(schema).validate(value)


def _name(method, *, response):
    (name,) = (
        name
        for name, definition in _definitions().items()
        if definition.get("x-method") == method and name.endswith("Response") == response
    )
    return name


def check_archives(home):
    """Validate every message that linx sent, and return the names of the definitions used."""
    used = set()
    for archive in home.glob("auto-mode/sessions/*/events.jsonl"):
        asked = {}
        for entry in map(json.loads, archive.read_bytes().splitlines()):
            if not (entry["line"].startswith("{") and '"jsonrpc"' in entry["line"]):
                continue
            message = json.loads(entry["line"])
            if entry["stream"] == "stdout" and "method" in message:
                asked[message.get("id")] = message["method"]
            elif entry["stream"] == "system" and message.get("method") != OUTSIDE_THE_SCHEMA:
                used.add(_check(message, asked))
    return used


def _check(message, asked):
    assert message["jsonrpc"] == "2.0"
    if "method" in message:
        name, value = _name(message["method"], response=False), message["params"]
        assert ("id" in message) == name.endswith("Request")
    elif "error" in message:
        name, value = "Error", message["error"]
    else:
        name, value = _name(asked[message["id"]], response=True), message["result"]
    validate(value, name)
    return name

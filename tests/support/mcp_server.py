"""An awkward MCP server on stdio: `python mcp_server.py LOG [FAULT]`.

It lists one tool a page, greets with a line that is no JSON, and writes what it receives to LOG.
FAULT is what it does in place of starting: `die`, `hang`, `flood`, `babble` or `circle`.
With `unpaged` it lists two tools at once, as most agents read only the first page.
With `modest` it announces no capabilities.
"""

import json
import os
import sys

ANY = {"type": "object"}
TOOLS = {
    "sum": {
        "inputSchema": {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "oneOf": [{"properties": {"numbers": {"type": "array"}}}, {"required": ["context"]}],
        }
    },
    "do-it.now": {"inputSchema": ANY},
    "look_up": {"inputSchema": ANY, "annotations": {"readOnlyHint": True}},
    **{name: {"inputSchema": ANY} for name in ("say", "grow", "ask", "die", "hang", "flood")},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open(sys.argv[1], "a") as log:
        log.write(line)
    return json.loads(line)


def misbehave(fault):
    if fault == "die":
        sys.exit(f"Cannot log in with {os.environ.get('API_TOKEN')}")
    while fault == "flood":
        send(method="notifications/message", params={"level": "info", "data": "busy"})
    while fault == "babble":
        print("busy" * 100_000, file=sys.stderr)


def call(name, arguments):
    misbehave(name)
    if name == "say":
        return arguments
    text = sum(arguments["numbers"]) if name == "sum" else f"{name} ran"
    if name == "grow":
        TOOLS["grown"] = {"inputSchema": ANY}
        send(method="notifications/tools/list_changed")
    if name == "ask":
        send(id="s", **arguments)
        reply = receive()
        text = json.dumps(reply.get("result", reply.get("error")))
    return {"content": [{"type": "text", "text": str(text)}]}


def serve(fault):
    print("Starting…", flush=True)
    misbehave(fault)
    while True:
        message = receive()
        method, params = message.get("method"), message.get("params", {})
        if "id" not in message or not method or "hang" in (fault, params.get("name")):
            continue
        if method == "initialize":
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {} if fault == "modest" else {"tools": {"listChanged": True}},
                "serverInfo": {"name": "awkward", "version": "1"},
            }
        elif method == "tools/list" and fault == "unpaged":
            result = {"tools": [{"name": name, **TOOLS[name]} for name in ("do-it.now", "look_up")]}
        elif method == "tools/list":
            page = int(params.get("cursor", 0))
            name = list(TOOLS)[page]
            result = {"tools": [{"name": name, "description": name, **TOOLS[name]}]}
            if page + 1 < len(TOOLS):
                result["nextCursor"] = "1" if fault == "circle" else str(page + 1)
        elif method == "tools/call" and params["name"] in TOOLS:
            result = call(params["name"], params.get("arguments", {}))
        else:
            send(id=message["id"], error={"code": -32601, "message": "Method not found"})
            continue
        send(id=message["id"], result=result)


class AwkwardServer:
    """The test's side of one: its command, and what it has received."""

    def __init__(self, folder, name="srv", *fault):
        self.name, self.log = name, folder / f"{name}.log"
        self.command = [sys.executable, "-IS", __file__, str(self.log), *fault]

    def toml(self, more=""):
        return f'[mcp_servers."{self.name}"]\ncommand = {json.dumps(self.command)}\n{more}\n'

    def entry(self):
        """Its entry in a `.mcp.json`."""
        return {"command": self.command[0], "args": self.command[1:]}

    def received(self, method):
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [each for each in map(json.loads, lines) if each.get("method") == method]

    @property
    def called(self):
        return [each["params"]["name"] for each in self.received("tools/call")]


if __name__ == "__main__":
    serve("".join(sys.argv[2:]))

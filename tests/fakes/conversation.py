"""A small, correct client of the three APIs, whose requests the tests then spoil."""

import json

import httpx

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "at": {"type": "integer"}}}
ARGS = {"at": 1, "path": "购物.txt"}
THINK_AND_READ = {"thought": "Let me look.", "text": "Reading.", "tool": "read", "args": ARGS}
RULE = {"match": "go", "steps": [THINK_AND_READ, {"text": "Done."}]}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "read", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "read", "parameters": SCHEMA, "strict": False},
    "messages": {"name": "read", "input_schema": SCHEMA},
}
HEADERS = {"authorization": "Bearer k", "x-api-key": "k", "anthropic-version": "2023-06-01"}
_PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


class Conversation:
    def __init__(self, server, api, model="m"):
        self.server, self.api, self.path = server, api, _PATHS[api]
        self.headers = dict(HEADERS)
        self.history = [{"role": "user", "content": "go"}]
        self.body = {"model": model, "tools": json.loads(json.dumps([TOOLS[api]]))}
        self.body["input" if api == "responses" else "messages"] = self.history
        self.body |= {"messages": {"max_tokens": 2000}, "responses": {"store": False}}.get(api, {})

    def post(self, **fields):
        url = self.server.url + self.path
        # Loading the certificates would take longer than the request.
        return httpx.post(
            url, json=self.body | fields, headers=self.headers, verify=False, timeout=200
        )

    def events(self, **fields):
        """Return the JSON of each event of a streamed reply."""
        lines = self.post(stream=True, **fields).text.split("\n")
        data = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
        return [json.loads(each) for each in data if each != "[DONE]"]

    def step(self):
        """Ask, add the reply and a result for each of its calls, and return the reply."""
        reply = self.post().raise_for_status().json()
        if self.api == "chat":
            message = reply["choices"][0]["message"]
            self.history.append(message)
            for call in message.get("tool_calls", []):
                self.history.append({"role": "tool", "tool_call_id": call["id"], "content": "x"})
        elif self.api == "responses":
            self.history += reply["output"]
            for id in [item["call_id"] for item in reply["output"] if "call_id" in item]:
                self.history.append({"type": "function_call_output", "call_id": id, "output": "x"})
        else:
            self.history.append({"role": "assistant", "content": reply["content"]})
            ids = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
            results = [{"type": "tool_result", "tool_use_id": id, "content": "x"} for id in ids]
            if results:
                self.history.append({"role": "user", "content": results})
        return reply

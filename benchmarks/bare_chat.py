"""The baseline for chat: the least that httpx needs to print a streamed reply."""

import json
import sys

import httpx

body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
with httpx.stream("POST", f"{sys.argv[1]}/chat/completions", json=body) as response:
    for line in response.iter_lines():
        if line.startswith("data: {"):
            delta = json.loads(line[6:])["choices"][0]["delta"]
            print(delta.get("content", ""), end="", flush=True)

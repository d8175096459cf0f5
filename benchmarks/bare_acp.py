"""The baseline: the least asyncio client that runs one turn. `bare_acp.py AGENT COMMAND...`"""

import asyncio
import json
import os
import sys


async def main(command):
    pipe = asyncio.subprocess.PIPE
    agent = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=2**26)

    async def call(method, **params):
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        agent.stdin.write(json.dumps(request).encode() + b"\n")
        while "result" not in (message := json.loads(await agent.stdout.readline())):
            sys.stdout.write(message["params"]["update"]["content"]["text"])
        return message["result"]

    await call("initialize", protocolVersion=1, clientCapabilities={})
    session = await call("session/new", cwd=os.getcwd(), mcpServers=[])
    prompt = [{"type": "text", "text": "go"}]
    await call("session/prompt", sessionId=session["sessionId"], prompt=prompt)
    agent.stdin.close()
    await agent.wait()


asyncio.run(main(sys.argv[1:]))

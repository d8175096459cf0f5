"""Give one Session an MCP server, and allow its tools but for those that delete.

python mcp_session.py "What is in my notes?" mcp-server-filesystem ./notes
"""

import asyncio
import sys

import linx


async def main(task: str, command: list[str]) -> None:
    async with (
        linx.open() as client,
        client.session(
            mcp_servers={"notes": linx.McpServer(command=command)},
            allow=["tool:notes/*"],
            deny=["tool:notes/*delete*"],
        ) as session,
    ):
        async for event in session.stream(task):
            if event.type == "tool.call":
                print(f"[{event.title}]")
            elif event.type == "assistant.delta":
                print(event.text, end="", flush=True)
            elif event.type == "session.note" and event.level == "warning":
                print(event.message, file=sys.stderr)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))

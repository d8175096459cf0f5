"""Have the agent review a file, get its findings as data, and print what that cost.

python structured_review.py shop/cart.py
"""

import asyncio
import sys

import linx

FINDING = {
    "type": "object",
    "properties": {"line": {"type": "integer"}, "problem": {"type": "string"}},
    "required": ["line", "problem"],
    "additionalProperties": False,
}
REVIEW = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": FINDING}},
    "required": ["findings"],
    "additionalProperties": False,
}


async def main(path: str) -> None:
    async with linx.open() as client, client.session() as session:
        turn = await session.prompt(f"Review {path}", read_only=True, schema=REVIEW)
    for finding in turn.data["findings"]:
        print(f"{path}:{finding['line']}: {finding['problem']}")
    cost = "an unknown cost" if turn.usage.cost is None else f"${turn.usage.cost:.4f}"
    print(f"{turn.usage.total} tokens, {cost}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

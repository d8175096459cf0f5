"""Give an agent two Python functions, and refuse a large refund with a message that says why.

python python_tools.py "Refund order 7"
"""

import asyncio
import sys

import linx
from linx.types import Decline

TOTALS = {7: 120.0, 8: 15.0}


def order_total(order: int) -> float:
    """Return what was paid for an order, in dollars."""
    return TOTALS[order]


async def refund(order: int, dollars: float) -> str:
    """Pay money back to the customer.

    Args:
        dollars: No more than the order's total.
    """
    print(f"Refunded ${dollars:.2f} for order {order}")
    return "Paid."


def approve(approval: linx.Approval) -> bool | Decline:
    if approval.request.tool != "python/refund":
        return False
    dollars = approval.request.arguments.get("dollars")
    if isinstance(dollars, int | float) and dollars <= 50:
        return True
    return Decline("Refund at most $50. A manager decides on the rest.")


async def main(task: str) -> None:
    look_up = linx.FunctionTool(order_total, needs_approval=False, read_only=True)
    async with (
        linx.open() as client,
        client.session(tools=[look_up, refund], on_approval=approve) as session,
    ):
        print((await session.prompt(task)).text)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

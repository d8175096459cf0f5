"""The SDK's client: what `linx.open()` yields.

`client.py` has `open`, `ask` and the Client. Each of the Client's parts, such as `client.sessions`,
is a facade in `facades.py` that forwards to one service. A facade has exactly the methods that
tests/public_api.txt lists, so a service can change without breaking anyone's program.

Session, Thread, Symphony and Run are handed out as they are, since each is a live object that its
caller owns. The front-ends need more than the SDK offers, and use `linx.app` instead.
"""

"""Model runtimes: providers over HTTP, and the embedded model.

`runtime.py` has the flow of one request, for every API: send it, read the reply, and after a
failure adapt the request, wait and try again, or give up. It draws on:

- `endpoint.py`, which owns the connections to one server, and parses server-sent events;
- `chat.py`, `responses.py` and `messages.py`, each with one API's request and its events;
- `wire.py`, which encodes a conversation without encoding its old part again;
- `reader.py`, which frames a body into events for those APIs to read;
- `errors.py`, which turns a server's error into a cause and a next step;
- `adaptation.py`, which turns a refusal into a request that the server may take;
- `degradation.py`, which finds out what a server drops without an error.

What differs between providers is data, in `domain/dialects.py`. `prices.py` has list prices and
context sizes. `embedded.py` runs the embedded model, in the process of `embedded_program.py`.
"""

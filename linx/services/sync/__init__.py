"""Keeps the local store in step with a Solid Pod, in the background.

Services read and write only the local store. A write commits together with its place in the
store's outbox, so nothing that a reply needs ever waits for the network.

For each login, `services/account.py` makes a `PodConnection` (`connection.py`), which holds both
Pods, knows whether the remote one answers, and owns the background tasks. On it run:

- `sender.py`, which empties the outbox into the Pod, and retries while the Pod is away;
- `fetcher.py`, which copies here what was written elsewhere, when a list or a Thread is opened;
- `key_store.py`, which reads and writes providers and keys in the Pod itself, as a login's keys
  are never stored on this machine.

`arbiter.py` serves the approval path. It offers a pending request in the Pod too, and sees that
the request gets one outcome, wherever it is answered.

`transfer.py` has the bulk work that a command asks for: moving keys, export and import, and
resending what a Pod has lost.
"""

"""Helpers that know nothing of linx. Every layer may import them, and they import no layer.

- Text: `text` (shortening, plurals, columns), `diff`, `timestamps`, `ids` and `paths`.
- JSON that others wrote: `json_data` parses it, checks its values and names each mistake.
- asyncio: `tasks` waits, cancels, throttles and times out; `subscribers` is a list of callbacks.
- `lazy` lets a module offer names without importing them.

They are separate modules so that a short chat loads only those that it uses.
"""

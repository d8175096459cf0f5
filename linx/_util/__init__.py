"""Helpers that know nothing of linx. Every layer may import them, and they import no layer.

- Text: `text` (shortening, plurals, columns), `diff`, `timestamps`, `ids` and `paths`.
- JSON that others wrote: `json_data` finds and parses it, and `fields` checks its values.
- asyncio: `tasks` waits and cancels cleanly, `timeouts` ignores time spent suspended, and
  `subscribers` is a list of callbacks.
- `lazy` lets a module offer names without importing them.

They are separate modules so that a short chat loads only those that it uses.
"""

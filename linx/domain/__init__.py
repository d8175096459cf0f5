"""Frozen values and pure rules: no I/O, clock, randomness, asyncio, markup or wire formats.

- Talking: `thread` (Threads and Messages), `session`, `turn`, `tools`, `usage`, `conversation` (the
  queues of messages that wait), `events`, `mcp` and `checkpoints` (for `/undo`).
- Deciding: `approval` has the records, and `rules/` says what a request does and who may allow it.
  `sandbox` says what a confined program may touch.
- Models: `providers`, `dialects` (how each provider differs), `model_options`, and `failures`,
  which classifies what went wrong.
- Work: `delivery/` (Tasks and their proof), `loop/` (docs and plans), `report`, `forge`,
  `notify` and `cluster`.
- The Pod: `record`, `login`, `sync`, and `kinds`, which lists the records that are synced.
- Everywhere: `errors`, `config`, `masking` and `diagnosis`.

What an agent is told for a Task or a judgement is a rule of the work, so those prompts are here.
"""

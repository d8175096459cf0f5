"""The commands of `linx loop`. Their arguments are in `linx.frontends.cli.grammar.loop`.

`run` has the commands that start work. The default one sorts its words with `arguments`, settles
the repo, the docs and the engine with `questions`, shows the plan with `sheet`, and asks whether
to start. `follow` then shows the run until it ends: on the dashboard, as JSON events, or as lines.

The other handlers are in `results` (status, the report, and a run in another process), `steering`
(steer, retry, skip, undo and redo), `cluster` (handing over and pulling) and `admin` (set-up).
Their sentences come from a Translator, in English or Chinese.
"""

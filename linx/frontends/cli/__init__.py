"""The `linx` and `helloloop` commands.

A command goes through three steps. `main` is the entry point. `parser` reads the arguments that
`grammar` describes, and gives the name of a handler. `running` imports that handler, calls it
with an open App, and turns signals and errors into exit codes. Little is imported before that
last step, which keeps `--help` quick, and `lazy_attrs` makes the classes of that step cheap.

A handler is `async def name(app, args) -> int`. They are in `session` (`linx` and `linx chat`),
`ai`, `account`, `installation`, `sandbox`, `forge`, `web`, `worker` and the package `loop`.

`session` picks one of three ways to show a Session:

- `one_turn` sends one prompt and asks nothing;
- `plain` goes line by line, with `line_editor` as its prompt on a terminal;
- `full_screen` starts the screen of `linx.frontends.tui`.

All of them write through `output` and read through `reader`, which asks `pipeline` whether a silent
pipe is worth waiting for. `printer` turns a Session's events into lines. `console` is the one line
prompter: it asks for approvals and answers, for a Session and for a run alike.
"""

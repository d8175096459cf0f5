"""The ways in to linx for a person or another program. They parse, call the App and draw.

- `cli` has the `linx` and `helloloop` commands, and shows Sessions and runs as lines. Every
  other front-end is started from here.
- `tui` has the parts of the full screen: the chat, and the dashboard of a run.
- `web` serves the pages of `linx web`, for a browser or a phone.
- `bridges` speaks ACP or Codex's protocol on stdio, for editors.
- `text` makes other people's text safe to put on a terminal.
- `notifier` rings a terminal's bell, and `dropped_files` finds the files that are dropped on its
  window.

A front-end imports no service and no adapter. It acts through the App that it is given, and
learns what happens from events. Wording that is shared or translated is in `linx.presentation`.
"""

"""What linx says to people, as pure functions from domain values to text.

Front-ends and services both use it: a run writes its mail and its report without a screen.

- `wording` has the sentences of the loop and the full screen, in English and Chinese. `payer` has
  the few that say who pays.
- `report` renders a run's report as text, Markdown or an HTML page.
- `notices` writes the mail for an alert, and the message that ends a run of Symphony.
- `first_run`, `slash_replies`, `undo_replies` and `mcp_replies` have what those commands say.
- `commit_message` writes a Task's commit, `export` a Thread as Markdown, and `parcel` the lists of
  what goes to a cluster.
- `commands` is the one table of slash commands and keys.
- `typed_input` goes the other way, from typed text to a field's value or a list of matches.
  `mentions` finds each `@PATH` in it.
"""

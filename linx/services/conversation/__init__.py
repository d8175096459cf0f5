"""What an interactive front-end drives: a person at work with one Session after another.

A front-end hands each line that is typed to `Conversation.submit` (`conversation.py`), and draws
the events that come back. The line is one of these:

    a slash command          `slash.py` runs it at once, also during a turn
    a typed `!COMMAND`       it runs in the Session's Environment, and messages wait for it
    a message, while idle    it starts a turn in the Session
    a message, while busy    it waits in the queues (`domain/conversation.py`) until the running
                             turn takes it as a steer, or else for a turn of its own

`expansion.py` makes a message of what was typed: it fills in one of the user's Markdown commands
(`custom_commands.py`), and attaches the files that are named with @ (`mentions.py`).

When the queues are empty and auto is on, the Secretary writes the next input. When a provider
refuses a key, `first_run.py` asks for another, and the message is sent again.

That file also comes before the Conversation: with no model to use, it helps the person to one.

`controls.py` has the commands that control the agent, and offers another one at a usage limit.

`file_commands.py` has `/undo`, `/redo`, `/diff` and `/export`.
`handoff.py` is `/handoff`, which ends the Session here so that it goes on on a cluster.

`mcp.py` is `/mcp`, and asks about a repo's MCP servers before the agent starts.

Nothing here draws or reads keys. Questions go through the `Prompter` port. The table of commands,
and the wording of their replies and of the first run, are in `presentation/`.
"""

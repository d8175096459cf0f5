"""The full screen: it draws events and routes keys.

Drawing is plain data. A Row is a tuple of styled spans (`rows`), each part of the screen has a
`rows(width, ...)` method, and each frame asks for them again. `terminal` owns the real terminal
through urwid: it paints one View in the theme's colours, and hands it keys, pastes and clicks.
Keys are looked up by action in `linx.presentation.commands`.

There are two Views. `chat` is the screen of a Conversation, and `dashboard` that of a run, whose
Tasks `workers` draws. They share these parts:

- The transcript. `feed` turns a Session's events into `items`, and `transcript` scrolls, folds and
  searches them. A reply is cut into `blocks` as it arrives, and drawn by `markdown` and `code`.
- `cards`: the requests and questions that wait for a person.

In the chat, `conversation_view` routes the Conversation's events to those parts and submits what
is typed. `composer` is the editor with its completions and images, `dialogs` are pickers and
prompts, and both are built from the widgets in `inputs`. `status` draws the rows around them.
"""

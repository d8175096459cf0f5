"""The built-in agent, which users know as the Secretary. Without tools it is `linx chat`.

`agent.py` has the loop of one turn: ask the model, run the calls in its reply, and repeat.

What the model is sent:
- `history.py` converts the stored Thread into model messages, the same way every time, and
  writes summaries;
- `context.py` adds the running turn, and shortens the whole when the model refuses its length.

What the model can do:
- `toolbox.py` takes each call through the approval path, performs it and reports it. It also
  notices a model that goes round in circles;
- `tool.py` says what a tool is, and checks the arguments that a model wrote for one;
- `file_tools.py` and `command_tools.py` are the five tools.
"""

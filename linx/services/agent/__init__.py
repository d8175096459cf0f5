"""The built-in agent, which users know as the Secretary. Without tools it is `linx chat`.

`agent.py` has the loop of one turn: ask the model, run the calls in its reply, and repeat.

What the model is sent:
- `history.py` converts the stored Thread into model messages, the same way every time;
- `context.py` adds the running turn, and shortens the whole when the model refuses its length;
- `summary.py` writes the summaries for that.

What the model can do:
- `toolbox.py` takes each call through the approval path, performs it and reports it;
- `tool.py` says what a tool is, and checks the arguments that a model wrote for one;
- `file_tools.py`, `search_tool.py` and `bash_tool.py` are the five tools;
- `repeats.py` notices a model that goes round in circles.
"""

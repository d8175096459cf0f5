"""The built-in agent, which users know as the Secretary. Without tools it is `linx chat`.

`agent.py` has the loop of one turn: ask the model, run the calls in its reply, and repeat.

What the model is sent:
- `history.py` converts the stored Thread into model messages, the same way every time, and
  writes summaries;
- `context.py` adds the running turn, and shortens the whole when the model refuses its length;
- `system_prompt.py` gathers AGENTS.md, the date, the git state and the skills into PromptSections
  (`prompt_sections.py`), which know how to tell the model of a change.

What the model can do:
- `toolbox.py` takes each call through the approval path, performs it and reports it. It also
  notices a model that goes round in circles. An `ExtraTool`, which an MCP server, a caller or
  Symphony lends, becomes a tool like any other there;
- `tool.py` says what a tool is, and checks the arguments that a model wrote for one;
- `file_tools.py`, `search_tool.py`, `shell_tools.py` and `skills.py` are linx's own tools.
  `skill_files.py` finds the skills.
"""

"""Writes a reply in each API's format. Each module has the same three functions:

whole(request, reply, usage)   the body of a reply that is not streamed
events(request, reply, usage)  its stream: dicts, lines of text, and Pause markers
failure(request, reply, spec)  the events that end a stream with a step's "fail_midway"
"""

from tests.support.scripted_model.replies import chat, gemini, messages, responses

FORMATS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}

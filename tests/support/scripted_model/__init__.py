"""A scripted model server on loopback that is as strict as the provider that it plays.

    model = scripted({"match": "hi", "steps": [{"text": "Hello."}]}, provider="anthropic")
    python -m tests.support.scripted_model SCRIPT.json [--port N] [--log REQUESTS.jsonl]

The command prints the base URL first. Use dummy keys only: the log holds the headers. Its script:

    {"rules": [
       {"match": "make a file", "steps": [{"shell": "touch a.txt"}, {"text": "Done."}]},
       {"match": "be flaky", "steps": [{"status": 500}, {"text": "Recovered."}]}],
     "fallback": {"text": "ok"}, "provider": "groq", "traits": {"images": false}}

The end of the path selects the API: /chat/completions, /responses, /messages (under /anthropic/v1
where the provider has it there), or Gemini's :generateContent and :streamGenerateContent.

The rule whose "match" occurs last in the user's text answers. Each request takes that rule's next
step and the last step repeats, so finish a rule with text. A refused request takes no step. Side
requests (titles, routing), which offer no tools or demand a JSON schema, get the fallback, unless
the rule says "side_requests": true. A plain chat client, having no tools, needs that too.

What a step says. A thought, text and calls can go together:

    "text": "..."
    "thought": "..."              with its signature. OpenAI shows the text only if a summary was
                                  asked for, Claude 4.7 and later only with display: summarized,
                                  and Gemini never. "redacted": true hides it in Claude's way.
    "tool": NAME, "args": {}      a call; "raw_args": TEXT gives the argument text as it is
    "calls": [{"tool", "args"}]   parallel calls
    "shell": "cmd"                the agent's own shell tool; "escalate": true makes Codex ask
    "write": PATH, "content": ""  the agent's own file-writing tool
    "empty": true                 no content at all
    "finish": "..."               the finish reason as it is; "length" gets each API's own word
    "cost": 0.01                  `cost` in the usage

How it fails or waits. Midway is after the thought and half of the text, or else after the calls:

    "status": 429                 that HTTP status; optional "message", "code" and "headers"
    "drop": true                  close the connection before any response
    "cut": true                   close it midway
    "fail_midway": {"status"}     an error event midway; optional "message" and "code", and
                                  "bare": true for the Responses API's plain `error` event
    "stall": 60                   pause that many seconds midway
    "until": PATH                 pause midway until that file exists
    "drip": 0.5                   pause between the fragments of a call's arguments

A trait is any field of `Provider` in provider.py. A model's name selects its generation's rules,
and an unknown name counts as the newest. Real servers punish some mistakes without an error, for
example by dropping reasoning or ignoring a field. So check `losses` as well as `refusals`.

A request goes through server.py. prompt.py measures it, and checks/ lists its faults. The
provider's entry in providers.py says which faults matter, in the words of wording.py. Then
script.py picks the step, and replies/ writes it in the API's format.
"""

from tests.support.scripted_model.providers import PROVIDERS
from tests.support.scripted_model.server import ScriptedModel

__all__ = ["PROVIDERS", "ScriptedModel"]

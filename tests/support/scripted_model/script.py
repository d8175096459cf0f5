"""Chooses the step that answers a request, and turns it into a reply."""

import json
import uuid
from collections import Counter

import attrs

from tests.support.scripted_model.provider import Rule
from tests.support.scripted_model.request import Refusal
from tests.support.scripted_model.signatures import call_token


@attrs.frozen
class Call:
    name: str
    arguments: str
    token: str  # The random part of its id.

    def fragments(self):
        """Split the arguments in four, wherever that falls."""
        size = len(self.arguments) // 4 + 1
        return [self.arguments[at : at + size] for at in range(0, len(self.arguments), size)]

    def parsed(self):
        """Return the arguments for an API that sends an object, and so cannot send broken ones."""
        try:
            return json.loads(self.arguments)
        except ValueError:
            return {}


@attrs.frozen(kw_only=True)
class Reply:
    """One answer, whatever the API."""

    text: str
    thought: str | None
    redacted: bool
    calls: list
    finish: str | None
    cost: float | None
    id: str = attrs.field(factory=lambda: uuid.uuid4().hex[:24])


class Script:
    def __init__(self, rules, fallback):
        if not all(rule.get("match") and rule.get("steps") for rule in rules):
            raise ValueError('every rule needs a non-empty "match" and "steps"')
        self.rules, self.fallback = rules, fallback
        self._taken = Counter()

    def next_step(self, request):
        text = _user_text(request)
        side = not tool_names(request) or request.option("text", "format")
        hits = [
            (text.rfind(rule["match"]), index)
            for index, rule in enumerate(self.rules)
            if rule["match"] in text and (not side or rule.get("side_requests"))
        ]
        if not hits:
            return self.fallback
        index = max(hits)[1]
        steps = self.rules[index]["steps"]
        self._taken[index] += 1
        return steps[min(self._taken[index], len(steps)) - 1]


def reply_to(request, step):
    said = {} if step.get("empty") else step
    thought = said.get("thought")
    wanted = said.get("calls") or ([said] if said.keys() & {"tool", "shell", "write"} else [])
    calls = []
    for each in wanted:
        name, args = _tool_call(each, tool_names(request))
        arguments = each.get("raw_args", _argument_text(args))
        calls.append(Call(name, arguments, call_token(request, thought is not None)))
    return Reply(
        text=said.get("text", ""),
        thought=thought,
        redacted=said.get("redacted", False),
        calls=calls,
        finish=step.get("finish"),
        cost=step.get("cost"),
    )


def failure(spec):
    """Return the error that a step's "status" or "fail_midway" describes."""
    status = spec.get("status", 500)
    codes = {401: "invalid_api_key", 402: "insufficient_quota", 429: "rate_limit_exceeded"}
    code = spec.get("code", codes.get(status))
    return Rule(spec.get("message", f"scripted failure {status}"), status, code, spec.get("code"))


def tool_names(request):
    """List the tools that the request offers to the model."""

    def walk(tools):
        for tool in tools:
            if nested := tool.get("functionDeclarations") or tool.get("tools"):
                yield from walk(nested)
            elif name := tool.get("function", tool).get("name"):
                yield name

    inline = [item for item in request.messages if "tools" in item]
    return list(walk((request.body.get("tools") or []) + inline))


def _user_text(request):
    """Join the text of all user messages, leaving tool results out."""
    texts = []
    for message in request.messages:
        if message.get("role") == "user":
            content = message.get("content") or message.get("parts") or []
            if isinstance(content, str):
                texts.append(content)
            else:
                texts.extend(part.get("text", "") for part in content)
    return "\n".join(texts)


def _argument_text(args):
    """Write arguments with an order and spacing that no JSON encoder would give back."""
    backwards = dict(sorted(args.items(), reverse=True))
    return json.dumps(backwards, separators=(" , ", ":  "), ensure_ascii=False)


def _tool_call(step, offered):
    """Translate a step into a call of a tool that this agent really has."""
    if "tool" in step:
        return step["tool"], step.get("args", {})
    if "shell" in step:
        command = step["shell"]
        described = {"command": command, "description": "Scripted command"}
        extra = {}
        if step.get("escalate"):
            extra = {"sandbox_permissions": "require_escalated", "justification": "Scripted"}
        candidates = {
            "exec_command": {"cmd": command, **extra},  # Codex
            "Bash": described,  # Claude
            "run_shell_command": described,  # Gemini
            "bash": described,  # OpenCode
        }
    else:
        path, content = step["write"], step.get("content", "")
        args = {"file_path": path, "content": content}
        added = "".join(f"+{line}\n" for line in content.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
        heredoc = f"apply_patch <<'PATCH'\n{patch}\nPATCH"
        candidates = {
            "Write": args,  # Claude
            "write_file": args,  # Gemini
            "exec_command": {"cmd": heredoc},  # Codex treats this as a file edit.
            "write": {"filePath": path, "content": content},  # OpenCode
        }
    for name, args in candidates.items():
        if name in offered:
            return name, args
    raise Refusal(Rule(f"no offered tool fits step {step}; offered: {offered}"))

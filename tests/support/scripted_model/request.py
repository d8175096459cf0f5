"""A request as the checks and replies see it."""

from functools import cached_property

import attrs

from tests.support.scripted_model.prompt import Prompt
from tests.support.scripted_model.provider import Provider, Rule
from tests.support.scripted_model.wording import DEFAULTS


class Refusal(Exception):
    def __init__(self, rule):
        super().__init__(rule.message)
        self.rule = rule


def fault(name, /, **facts):
    return name, facts


@attrs.define(kw_only=True, slots=False)
class Request:
    provider: Provider
    api: str | None  # None for anything but a request for a reply.
    method: str
    path: str
    headers: dict
    query: dict = attrs.field(factory=dict)
    body: dict = attrs.field(factory=dict)
    model: str = ""
    follows_pause: bool = False  # The reply before it ended with `pause_turn`.

    @cached_property
    def messages(self):
        found = self.body.get("input") or self.body.get("messages") or self.body.get("contents")
        return [{"role": "user", "content": found}] if isinstance(found, str) else found or []

    @cached_property
    def prompt(self):
        return Prompt(self.api, self.body, self.messages)

    @property
    def streams(self):
        return self.body.get("stream") or self.path.endswith(":streamGenerateContent")

    @property
    def output_limit(self):
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self.body[name] for name in names if self.body.get(name)), None)

    def option(self, *path):
        """Return a nested field of the body, or None."""
        value = self.body
        for name in path:
            value = (value or {}).get(name)
        return value

    def rule_for(self, name, facts) -> Rule | None:
        """Return the provider's answer to a fault, with the facts filled in, if it has one."""
        for rules in (self.provider.rules, self.provider.apis.get(self.api, {}), DEFAULTS):
            if name in rules:
                rule = rules[name]
                break
        else:
            return None
        if rule is None:
            return None
        facts = {"model": self.model, "method": self.method, "path": self.path, **facts}
        param = rule.param and rule.param.format(**facts)
        more = {field: facts[fact] for field, fact in rule.facts.items()}
        return attrs.evolve(rule, message=rule.message.format(**facts), param=param, facts=more)

    def refusal(self, name, **facts):
        return Refusal(self.rule_for(name, facts))

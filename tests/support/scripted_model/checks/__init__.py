"""Finds every fault that some provider would mind. The provider's rules decide which count."""

from tests.support.scripted_model.checks import chat, common, messages, responses
from tests.support.scripted_model.request import Refusal

_BY_API = {"chat": chat.faults, "messages": messages.faults, "responses": responses.faults}


def check(request):
    """Raise the provider's Refusal, or else return what it loses without saying so."""
    losses = []
    for name, facts in _faults(request):
        if rule := request.rule_for(name, facts):
            if rule.status != 200:
                raise Refusal(rule)
            losses.append(rule.message)
    return losses


def _faults(request):
    yield from common.access_faults(request)
    if request.api in _BY_API:
        yield from _BY_API[request.api](request)
    if request.api:
        yield from common.trait_faults(request)

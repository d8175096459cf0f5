"""The built-in backends, one module each. No other code that runs an agent names a vendor.

A `backend.Backend` is a frozen description of one kind of agent:

- its commands, and how to install it;
- `launch`, a pure function from the key, address and model to arguments and variables;
- the modes in which it asks, and what it does without asking even there;
- the patterns and hooks that correct what it reports;
- its `needs.SandboxNeeds`: its state folder, what in there must not change, its keys and hosts.

The defaults fit an unknown agent, which is what `[backends.NAME]` in `config.toml` starts from. To
add a built-in one, write its module and list it in BUILT_IN_BACKENDS.
"""

from linx.protocols.backends.backend import Backend
from linx.protocols.backends.claude import CLAUDE
from linx.protocols.backends.codebuddy import CODEBUDDY
from linx.protocols.backends.codex import CODEX
from linx.protocols.backends.gemini import GEMINI
from linx.protocols.backends.opencode import OPENCODE

BUILT_IN_BACKENDS = {
    backend.name: backend for backend in (CODEX, CLAUDE, CODEBUDDY, GEMINI, OPENCODE)
}
# Any of these agents may be the one whose shell started linx.
HOST_VARIABLES = frozenset(
    name for backend in BUILT_IN_BACKENDS.values() for name in backend.host_variables
)


def recognise(agent_name: str) -> Backend | None:
    """Return the built-in backend that an agent says it is, whatever its configured name."""
    known = (each for name, each in BUILT_IN_BACKENDS.items() if name in agent_name.lower())
    return next(known, None)

"""Adding linx's settings to the user's, for agents that take JSON in an environment variable."""

import json
from collections.abc import Mapping

from linx.domain.acp.wire import Json, as_object
from linx.domain.errors import BadInput


def settings_in(env: Mapping[str, str], variable: str) -> Json:
    """Return the JSON object in the variable, which is empty if the variable is not set."""
    try:
        return as_object(json.loads(env.get(variable) or "{}"))
    except ValueError as error:
        raise BadInput(f"{variable} is not JSON: {error}. Correct or unset it.") from error


def merged(below: Json, above: Json) -> Json:
    """Merge two objects at every depth. Where both have a value, that of `above` wins."""
    return below | {
        key: merged(as_object(below.get(key)), value) if isinstance(value, dict) else value
        for key, value in above.items()
    }

"""A JSON object in a file that people also edit."""

import json
from pathlib import Path
from typing import Any

from linx.adapters.files import read_text
from linx.domain.errors import BadInput


def read_object(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or blank. BadInput says where a damaged one goes wrong."""
    text = read_text(path) if path.exists() else ""
    try:
        data = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}. Correct it, then retry.") from error
    if not isinstance(data, dict):
        raise BadInput(f"{path} must hold a JSON object, {{...}}. Correct it, then retry.")
    return data

"""The embedded model, for the tests marked `online`."""

import os
from pathlib import Path

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Found on import, before a test moves HOME, so that the model is downloaded only once.
_CACHE = os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")


def hub_environment():
    """What this machine needs to reach Hugging Face."""
    needed = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("HF_HUB_", "HF_ENDPOINT", "SSL_CERT_"))
        or name.upper().endswith("_PROXY")
    }
    return needed | {"HF_HOME": _CACHE}

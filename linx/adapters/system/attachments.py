"""Files that are sent with a Message."""

import base64
from os import PathLike
from pathlib import Path

from linx._util.text import decode_mostly_utf8
from linx.adapters.system.files import read_bytes
from linx.domain.errors import BadInput
from linx.domain.thread import Attachment

ATTACHMENT_LIMIT = 20 * 2**20
# The kinds of image that both the OpenAI API and the ACP agents take.
_IMAGES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


def read_attachment(file: str | PathLike[str]) -> Attachment:
    """Read an image or a UTF-8 text file. Raise BadInput for any other kind."""
    path = Path(file).expanduser()
    data = read_bytes(path, limit=ATTACHMENT_LIMIT)
    if image := _IMAGES.get(path.suffix.lower()):
        return Attachment(name=path.name, media_type=image, data=base64.b64encode(data).decode())
    if b"\0" in data or (text := decode_mostly_utf8(data)) is None:
        raise BadInput(f"{path} is not UTF-8 text, nor a PNG, JPEG, GIF or WebP image. Convert it.")
    return Attachment(name=path.name, media_type="text/plain", data=text)

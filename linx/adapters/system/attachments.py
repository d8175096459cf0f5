"""Files that are sent with a Message."""

from os import PathLike
from pathlib import Path

from linx._util.text import decode_mostly_utf8
from linx.adapters.system.files import read_bytes
from linx.domain.errors import BadInput
from linx.domain.thread import Attachment
from linx.domain.tools import image_type

ATTACHMENT_LIMIT = 20 * 2**20


def read_attachment(file: str | PathLike[str]) -> Attachment:
    """Read a UTF-8 text file, or an image, which is shrunk to fit. Raise BadInput for any other."""
    path = Path(file).expanduser()
    data = read_bytes(path, limit=ATTACHMENT_LIMIT)
    if image_type(data):
        return fit_image(path.name, data)
    if b"\0" in data or (text := decode_mostly_utf8(data)) is None:
        raise BadInput(f"{path} is not UTF-8 text, nor an image such as PNG or JPEG. Convert it.")
    return Attachment(name=path.name, media_type="text/plain", data=text)


def fit_image(name: str, data: bytes) -> Attachment:
    """Do as `images.fitted_image`, and load Pillow only now."""
    from linx.adapters.system.images import fitted_image

    return fitted_image(name, data)

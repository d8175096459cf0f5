"""Fitting an image to what every provider takes. Importing this loads Pillow."""

import base64
import io
import warnings

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from linx.domain.errors import BadInput
from linx.domain.thread import Attachment
from linx.domain.tools import image_type

SIDE_LIMIT = 2000
# As base64 this is 4.5 MiB.
SENT_BYTES_LIMIT = 3_538_944
MAX_PIXELS = 80_000_000
# No others are opened: for some, such as EPS, Pillow would run a program.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "ICO")
_TAKEN_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TAKEN_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def fitted_image(name: str, data: bytes) -> Attachment:
    """Return an image upright, and in a format and size that every provider takes.

    One that is all that already keeps its bytes. Of an animation, the first frame is taken. Raise
    BadInput for what is damaged, too large to unpack, or no image.
    """
    media_type = image_type(data) or ""
    may_stay = media_type in _TAKEN_TYPES and len(data) <= SENT_BYTES_LIMIT
    try:
        with _opened(data) as image:
            if not (may_stay and _fits(image)):
                is_photo = media_type == "image/jpeg"
                media_type, data = _encoded(_shrunk(image), is_photo=is_photo)
    except Image.DecompressionBombError as error:
        raise BadInput(f"{name} has over {MAX_PIXELS:,} pixels. Crop it or shrink it.") from error
    except UnidentifiedImageError as error:
        # A provider may know a variant of its own formats that Pillow does not, and says if not.
        if not may_stay:
            raise BadInput(f"{name} is no image that linx can read. Convert it to PNG.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise BadInput(f"{name} is a damaged image ({error}). Save it again.") from error
    return Attachment(name=name, media_type=media_type, data=base64.b64encode(data).decode())


def _opened(data: bytes) -> Image.Image:
    """Read the header alone, and refuse an image that would fill the memory."""
    Image.init()
    with warnings.catch_warnings(action="ignore"):
        image = Image.open(io.BytesIO(data), formats=[f for f in _FORMATS if f in Image.OPEN])
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _fits(image: Image.Image) -> bool:
    if max(image.size) > SIDE_LIMIT or image.mode not in _TAKEN_MODES:
        return False
    # Only this finds a file that was cut short.
    image.load()
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return is_upright and not getattr(image, "is_animated", False)


def _shrunk(image: Image.Image) -> Image.Image:
    # A JPEG can be unpacked at a fraction of its size.
    image.draft(None, (SIDE_LIMIT, SIDE_LIMIT))
    if image.mode.startswith("I;16"):
        # Converting would cut these values off at 255, and leave a white image.
        image = image.convert("I").point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((SIDE_LIMIT, SIDE_LIMIT), Image.Resampling.LANCZOS)
    return ImageOps.exif_transpose(image)


def _encoded(image: Image.Image, *, is_photo: bool) -> tuple[str, bytes]:
    """Return a PNG, in which small print stays sharp, or else the best JPEG that fits."""
    if not is_photo:
        # The profile may be for another mode than the image now has.
        image.save(png := io.BytesIO(), "PNG", icc_profile=None)
        if png.tell() <= SENT_BYTES_LIMIT:
            return "image/png", png.getvalue()
    on_white = Image.new("RGB", image.size, "white")
    on_white.paste(image, mask=image if image.mode == "RGBA" else None)
    # At the last of these, even noise fits.
    for quality in (90, 75, 50):
        on_white.save(jpeg := io.BytesIO(), "JPEG", quality=quality)
        if jpeg.tell() <= SENT_BYTES_LIMIT:
            break
    return "image/jpeg", jpeg.getvalue()

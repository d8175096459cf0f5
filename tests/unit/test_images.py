"""Images are made to fit what every provider takes."""

import base64
import io
import random
import struct
import zlib

import pytest
from PIL import ExifTags, Image

from linx.adapters.system.images import SENT_BYTES_LIMIT, fitted_image
from linx.domain.errors import BadInput


def saved(image, kind, **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def fit(data):
    file = fitted_image("a", data)
    image = Image.open(io.BytesIO(base64.b64decode(file.data)))
    assert file.media_type == image.get_format_mimetype()
    return image


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_one_that_fits_keeps_its_bytes(kind):
    data = saved(Image.new("RGB", (9, 7), "red"), kind)

    assert base64.b64decode(fitted_image("a", data).data) == data


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "wanted"),
    [
        ("BMP", "RGB", "red", (255, 0, 0)),
        ("TIFF", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("TIFF", "I;16", 0x8000, (128, 128, 128)),
        ("TIFF", "RGBA", (255, 0, 0, 128), (255, 0, 0, 128)),
    ],
)
def test_another_format_becomes_a_png_of_the_same_colour(kind, mode, colour, wanted):
    image = fit(saved(Image.new(mode, (9, 7), colour), kind))

    assert image.format == "PNG"
    assert image.getpixel((0, 0)) == wanted


@pytest.mark.parametrize(("size", "wanted"), [((40, 10), (10, 40)), ((4000, 100), (50, 2000))])
def test_a_photo_is_turned_upright_and_shrunk(size, wanted):
    photo, exif = Image.new("RGB", size, "white"), Image.Exif()
    photo.paste("black", (0, 0, size[0] // 2, size[1]))
    exif[ExifTags.Base.Orientation] = 6

    image = fit(saved(photo, "JPEG", exif=exif))

    assert image.size == wanted
    assert image.getpixel((0, 0)) == (0, 0, 0)
    assert ExifTags.Base.Orientation not in image.getexif()


def test_an_animation_becomes_its_first_frame():
    first, second = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))

    image = fit(saved(first, "GIF", save_all=True, append_images=[second]))

    assert not image.is_animated
    assert image.getpixel((0, 0)) == (255, 0, 0)


def test_what_is_too_heavy_as_a_png_is_a_jpeg_on_white():
    noise = Image.frombytes("RGBA", (1000, 1000), random.Random(0).randbytes(4_000_000))
    noise.paste((0, 0, 0, 0), (0, 0, 32, 32))

    image = fit(saved(noise, "PNG", compress_level=0))

    assert len(image.fp.getvalue()) <= SENT_BYTES_LIMIT
    assert image.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_bomb_is_refused_by_its_header(side):
    png = saved(Image.new("1", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    bomb = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]

    with pytest.raises(BadInput, match="over 80,000,000 pixels"):
        fitted_image("a", bomb)


def test_what_is_cut_short_or_no_image_is_refused():
    with pytest.raises(BadInput, match="damaged"):
        fitted_image("a", saved(Image.effect_noise((64, 64), 50), "PNG")[:-900])
    with pytest.raises(BadInput, match="no image"):
        fitted_image("a", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n")

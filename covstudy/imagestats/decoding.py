"""From a file or an array to upright 8-bit grey pixels."""

import warnings
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from covstudy.errors import MAX_PIXELS
from covstudy.imagestats.regions import HEIGHT, WIDTH

# We have a size limit of our own, and list damaged files ourselves; Pillow's warnings name no
# file. These filters are global because `catch_warnings` is not safe in threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")

Content = BinaryIO | NDArray


class Unusable(Exception):
    """This image cannot be measured, though the study can go on. The message says why."""


class TooLarge(Exception):
    """The image has more than `MAX_PIXELS`."""


@dataclass(frozen=True)
class Photo:
    """An upright grey image, perhaps decoded at a fraction of its size."""

    pixels: NDArray[np.uint8]
    size: tuple[int, int]  # Width and height at full size.
    step: int = 1  # Full-size pixels to each of ours, along either axis.
    origin: tuple[float, float] = (0, 0)  # The centre of our first pixel, at full size.


def decode(content: Content, keep: float, across: float | None = None) -> Photo:
    """Read an image. A JPEG is decoded at a half, a quarter or an eighth if that is enough.

    Enough is `keep` pixels in place of `across` full-size ones (default: the shorter side).
    """
    if isinstance(content, np.ndarray):
        return _full_size(_array_to_grey(content))
    try:
        return _decode_file(content, keep, across)
    except (Unusable, TooLarge, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise TooLarge from None
    except UnidentifiedImageError:
        raise Unusable("unreadable: not an image in a known format") from None
    except Exception as error:  # On damaged files, Pillow's decoders raise errors of many types.
        kind = "truncated" if "truncated" in str(error).lower() else "unreadable: damaged"
        raise Unusable(f"{kind} image file") from None


def _decode_file(file: BinaryIO, keep: float, across: float | None) -> Photo:
    image = Image.open(file)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise TooLarge
    if image.format == "EPS":  # Pillow would run it as a program, in Ghostscript.
        raise UnidentifiedImageError
    spare = max((across or min(width, height)) / keep, 1)
    draft = image.draft("L", (max(int(width / spare), 1), max(int(height / spare), 1)))
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    image.info.pop("exif", None)  # Or Pillow rewrites it, and fails on some cameras' odd tags.
    ImageOps.exif_transpose(image, in_place=True)
    pixels = _image_to_grey(image)
    if draft is None:
        return _full_size(pixels)

    step = round(width / draft[1][2])
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    # The last reduced row and column may overhang the image, and turning it can put them first.
    overhang_x = -width % step if orientation in (2, 3, 6, 7) else 0
    overhang_y = -height % step if orientation in (3, 4, 7, 8) else 0
    center = (step - 1) / 2
    return Photo(pixels, (width, height), step, (center - overhang_x, center - overhang_y))


def _full_size(pixels: NDArray[np.uint8]) -> Photo:
    return Photo(pixels, (pixels.shape[1], pixels.shape[0]))


def _image_to_grey(image: Image.Image) -> NDArray[np.uint8]:
    if image.mode.startswith("I"):  # Pillow holds some 16-bit formats in 32 bits.
        return _to_8_bit(np.asarray(image), white=65535)
    if image.mode == "F":
        return _array_to_grey(np.asarray(image))
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "L" else image.convert("L"))


def _array_to_grey(pixels: NDArray) -> NDArray[np.uint8]:
    has_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not has_shape or not pixels.size or pixels.dtype.kind not in "uif":
        raise Unusable(
            f"unreadable: an array of {pixels.dtype} with shape {pixels.shape}, "
            "not numbers with shape (height, width) or (height, width, 3)"
        )
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise TooLarge
    if pixels.dtype.kind == "f":
        pixels = _to_8_bit(pixels, white=1 if pixels.max() < 2 else 255)
    elif pixels.dtype != np.uint8:
        pixels = _to_8_bit(pixels, white=65535 if pixels.dtype.type is np.uint16 else 255)
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    return _image_to_grey(Image.fromarray(pixels))


def _to_8_bit(pixels: NDArray, white: int) -> NDArray[np.uint8]:
    low, high = float(pixels.min()), float(pixels.max())
    overshoot = 0.1 * white  # Resampling leaves some.
    if not -overshoot <= low <= high <= white + overshoot:
        raise Unusable(f"unreadable: pixels run from {low:g} to {high:g}, not from 0 to {white}")
    scaled = np.multiply(pixels, 255 / white, dtype=np.float32)
    return scaled.round(out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def read_sfi(content: Content) -> NDArray[np.float32] | None:
    """Return the face in one of CSU's .sfi files, or None if this is something else."""
    if isinstance(content, np.ndarray):
        return None
    content.seek(0)
    header = content.readline(80)
    if not header.startswith((b"CSU_SFI", b"CSU_RASTER")):
        return None
    shape = header.split()[1:]
    if len(shape) != 3 or not all(map(bytes.isdigit, shape)):
        raise Unusable("unreadable: damaged .sfi header")
    width, height, channels = map(int, shape)
    if (width, height, channels) != (WIDTH, HEIGHT, 1):
        raise Unusable(f".sfi image is {width} x {height} x {channels}, not {WIDTH} x {HEIGHT} x 1")
    length = 4 * WIDTH * HEIGHT
    body = content.read(length + 1)
    if len(body) < length:
        raise Unusable("truncated .sfi file")
    face = np.frombuffer(body[:length], ">f4").astype(np.float32).reshape(HEIGHT, WIDTH)
    # Pixels are standard scores or grey levels; shifted or garbled bytes give NaN or vast values.
    with np.errstate(invalid="ignore"):
        if len(body) > length or not (abs(face) <= 65535).all():
            raise Unusable("unreadable: damaged .sfi file")
    return face

"""Reading photographs, whatever their extension says."""

import ctypes
import warnings
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tracker.errors import InputError
from tracker.types import Array

# Pillow and its libtiff would print about damaged files, which are refused with a sentence anyway.
warnings.filterwarnings("ignore", module="PIL")
ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)  # type: ignore[attr-defined]

MAX_PIXELS = 80_000_000
_TOO_LARGE = f"The image has over {MAX_PIXELS // 10**6} megapixels. Save it as smaller fields."


def read_image(path: Path) -> Array:
    """8-bit RGB, turned as its EXIF tag says, with transparent pixels white."""
    try:
        with Image.open(path, formats=["BMP", "PNG", "JPEG", "TIFF"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(_TOO_LARGE)
            return _as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise InputError(
            "The file is not a BMP, PNG, JPEG or TIFF image. Save it in one of those formats."
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(_TOO_LARGE) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError("The image is damaged or cut short. Copy it again.") from error


def _as_rgb(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):
        # Cameras put 10 to 14 bits in a 16-bit file, so its nominal range says nothing.
        values = np.asarray(image, np.float32)
        image = Image.fromarray(cv2.convertScaleAbs(values, alpha=255 / (values.max() or 1)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def resize(image: Array, width: int, height: int) -> Array:
    if image.shape[:2] == (height, width):
        return image
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def resize_quickly(image: Array, width: int, height: int) -> Array:
    """Close to `resize`, and five times as fast. Steps of at most a half miss no pixel."""
    if image.shape[:2] == (height, width):
        return image
    if image.shape[1] > 2 * width + 1:
        image = resize_quickly(image, 2 * width, 2 * height)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def rescale(image: Array, factor: float, quickly: bool = False) -> Array:
    height, width = (max(round(length * factor), 1) for length in image.shape[:2])
    return (resize_quickly if quickly else resize)(image, width, height)


def as_jpeg(image: Array) -> bytes:
    data = BytesIO()
    Image.fromarray(image).save(data, "JPEG", quality=88)
    return data.getvalue()


def view(
    image: Array, centre: Array, angle: float, zoom: float, side: int, beyond: Array | None = None
) -> Array:
    """A square around `centre`, turned so that `angle` (radians) points right.

    Past the image's edge lies the colour `beyond`, or else the nearest pixel's.
    """
    fine = max(int(1 / zoom + 0.7), 1)  # sample finely and then average, since warping does not
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), np.degrees(angle), zoom * fine)
    matrix[:, 2] += (side * fine - 1) / 2 - centre
    mode = cv2.BORDER_REPLICATE if beyond is None else cv2.BORDER_CONSTANT
    colour = [0] if beyond is None else beyond.tolist()
    seen = cv2.warpAffine(image, matrix, (side * fine,) * 2, borderMode=mode, borderValue=colour)
    return resize(seen, side, side)

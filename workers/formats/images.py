"""Read photographs, recognising the format from the content and not the extension."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from workers.core.errors import InputError
from workers.core.types import Array

MAX_PIXELS = 80_000_000
_TOO_LARGE = f"The image has over {MAX_PIXELS // 10**6} megapixels. Save it as smaller fields."


def read_image(path: Path) -> Array:
    """Return 8-bit RGB, rotated as the EXIF tag says, with transparent pixels white."""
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

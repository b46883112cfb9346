"""Write slides for tests."""

from io import BytesIO

import tifffile
from PIL import Image

from tests.support.mrxs import SIDE, write_images, write_mrxs

__all__ = ["SIDE", "write_mrxs", "write_scan", "write_tiff"]


def write_tiff(image, path, mpp=None, **options):
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
    tifffile.imwrite(
        path, image, **({"tile": (SIDE, SIDE), "compression": "zlib"} | scale | options)
    )
    return path


def write_scan(fields, path, across):
    """An MRXS slide at 0.25 µm/px, as a scanner writes it, of `across`² fields at 0.75 µm/px."""
    mosaic = Image.new("RGB", (1024 * across,) * 2)
    for number, field in enumerate(fields[: across**2]):
        with Image.open(field) as image:
            mosaic.paste(image, (number % across * 1024, number // across * 1024))

    def stored(level, x, y):
        box = [edge * SIDE / 3 for edge in (x, y, x + 2**level, y + 2**level)]
        image = mosaic.resize((SIDE, SIDE), box=box)
        image.save(jpeg := BytesIO(), "JPEG", quality=100, subsampling=0)
        return jpeg.getvalue()

    return write_images(stored, path, 0.25, (12 * across,) * 2, 4)

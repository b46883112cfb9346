"""Write slides for tests."""

import tifffile

from benchmarks.mrxs import SIDE, write_mrxs

__all__ = ["SIDE", "write_mrxs", "write_tiff"]


def write_tiff(image, path, mpp=None, **options):
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
    tifffile.imwrite(
        path, image, **({"tile": (SIDE, SIDE), "compression": "zlib"} | scale | options)
    )
    return path

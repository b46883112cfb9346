"""Read a TIFF's OME and ImageJ metadata, which OpenSlide and libvips ignore."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import tifffile

_UM = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "microns": 1, "\\u00B5m": 1, "mm": 1e3}


@dataclass(frozen=True)
class TiffMetadata:
    mpp: float | None = None
    seconds_per_frame: float | None = None
    colour_pages: bool = False
    """Whether red, green and blue are the first three pages."""
    scenes: int = 1
    """The number of distinct large images in the file."""


def read_metadata(path: Path) -> TiffMetadata:
    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            if ome := tiff.ome_metadata:
                return _from_ome(ElementTree.fromstring(ome), page.samplesperpixel)
            if imagej := tiff.imagej_metadata:
                unit, resolution = _UM.get(imagej.get("unit", "")), page.resolution[0]
                is_split = imagej.get("channels") == 3 and page.samplesperpixel == 1
                return TiffMetadata(unit and unit / resolution, imagej.get("finterval"), is_split)
    except (ValueError, ElementTree.ParseError, LookupError, ZeroDivisionError):
        pass
    return TiffMetadata()


def _from_ome(root: ElementTree.Element, samples: int) -> TiffMetadata:
    images = [element.attrib for element in root.findall(".//{*}Pixels")]
    first, sizes = images[0], [(int(image["SizeX"]), int(image["SizeY"])) for image in images]
    unit = _UM.get(first.get("PhysicalSizeXUnit", "µm"), 0)
    seconds = {"s": 1, "ms": 1e-3}.get(first.get("TimeIncrementUnit", "s"), 0)
    width, height = sizes[0]
    # Labels are small, and pyramid levels have the first image's shape at a smaller size.
    others = [
        (x, y)
        for x, y in sizes[1:]
        if x * y > max(width * height / 10, 4e6)
        and not (x < width and abs(x / y * height / width - 1) < 0.01)
    ]
    return TiffMetadata(
        float(first.get("PhysicalSizeX", 0)) * unit or None,
        float(first.get("TimeIncrement", 0)) * seconds or None,
        samples == 1 and first["SizeC"] == "3" and first["SizeZ"] == first["SizeT"] == "1",
        1 + len(others),
    )

"""Open any slide or large image, converting it once if OpenSlide cannot read it correctly."""

import logging
from pathlib import Path
from uuid import uuid4

import openslide
import pyvips

from tracker.tiff_metadata import read_metadata
from workers.core.errors import InputError
from workers.core.progress import Progress, unwatched
from workers.core.types import Array
from workers.formats import mrxs
from workers.formats.slides import Slide

MAX_PIXELS = 100 * 10**9
_PYRAMID_FROM_PIXELS = 64 * 10**6
"""A TIFF whose smallest level is larger than this is converted, to keep zoomed-out views fast."""
_LOADERS = ("tiffload", "pngload", "jpegload")

logging.getLogger("pyvips").setLevel(logging.ERROR)  # damaged files raise InputError instead
pyvips.cache_set_max(0)  # libvips caches files by name, and holds them open


def open_slide(path: Path, cache: Path, progress: Progress = unwatched) -> Slide:
    if mrxs.is_mrxs(path):
        return Slide(mrxs.openable(path, cache))
    converted = cache / "converted.tiff"
    metadata = read_metadata(path)
    if metadata.scenes > 1:
        raise InputError(
            f"The file holds {metadata.scenes} scenes. Export each as a file of its own."
        )
    if not converted.exists():
        if not metadata.colour_pages and _needs_no_conversion(path):
            return Slide(path, metadata.mpp)
        _convert(path, converted, metadata.colour_pages, progress)
    return Slide(converted, metadata.mpp)


def write_slide(image: Array, path: Path, mpp: float) -> None:
    """Save RGB pixels as a pyramidal TIFF with JPEG tiles, as scanners do."""
    _save(pyvips.Image.new_from_array(image), path, "jpeg", Q=88, xres=1000 / mpp, yres=1000 / mpp)


def _needs_no_conversion(path: Path) -> bool:
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor not in ("aperio", "leica", "philips", "ventana", "generic-tiff"):
        # The other formats are either not read by OpenSlide, or name further files to open.
        return vendor == "hamamatsu" and _is_tiff(path)
    if vendor != "generic-tiff":
        return True
    if _load(path).format != "uchar":  # OpenSlide would cut 12-bit data to nearly black
        return False
    with Slide(path) as slide:
        pixels = slide.plane.width * slide.plane.height
        return pixels / slide.coarsest_downsample**2 < _PYRAMID_FROM_PIXELS


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"II*"


def _load(path: Path, colour_pages: bool = False) -> pyvips.Image:
    def load(loader: str, **options: int) -> pyvips.Image:
        source = pyvips.Source.new_from_file(str(path))
        read = getattr(pyvips.Image, f"{loader}_source")
        return read(source, access="sequential", fail_on="error", unlimited=True, **options)

    for loader in _LOADERS:
        try:
            if colour_pages:
                red, *others = (load(loader, page=page) for page in range(3))
                return red.bandjoin(others).copy(interpretation="srgb")
            return load(loader)
        except pyvips.Error:
            continue
    raise InputError(
        "The file is not a readable slide or image, or is cut short. "
        "Copy it again, or export it as MRXS, SVS, TIFF, PNG or JPEG."
    )


def _convert(path: Path, converted: Path, colour_pages: bool, progress: Progress) -> None:
    image = _load(path, colour_pages)
    if image.width * image.height > MAX_PIXELS:
        raise InputError(
            f"The image has over {MAX_PIXELS // 10**9} gigapixels. Export it in parts."
        )
    converted.parent.mkdir(parents=True, exist_ok=True)
    partial = converted.with_name(f"{uuid4().hex}.partial")
    interruptions: list[BaseException] = []

    def report(running: pyvips.Image, state: pyvips.ffi.CData) -> None:
        try:
            progress(state.percent / 100)
        except BaseException as interruption:  # libvips would swallow it; raised below
            interruptions.append(interruption)
            running.set_kill(True)

    try:
        image = _as_rgb(image, _load(path, colour_pages)).copy()
        image.set_progress(True)
        image.signal_connect("eval", report)
        _save(image, partial, "deflate", level=1)
        partial.replace(converted)
    except pyvips.Error as error:
        if not interruptions:
            cause = error.detail.strip().partition("\n")[0]
            raise InputError(
                f"The image is damaged or cut short, or the disk is full ({cause}). Copy it again."
            ) from error
    finally:
        partial.unlink(missing_ok=True)
    if interruptions:
        raise interruptions[0]


def _as_rgb(image: pyvips.Image, second_stream: pyvips.Image) -> pyvips.Image:
    """Convert to 8-bit RGB. A stream is read once, so finding the maximum needs a second one."""
    if image.format != "uchar":
        # Cameras put 10 to 14 bits in a 16-bit file, so its nominal range says nothing.
        colours = image.bands - image.hasalpha()
        brightest = max(second_stream[:colours].max(), 1e-9)
        gains = [255 / brightest] * colours + [1 / 257] * image.hasalpha()
        image = (image * gains).cast("uchar").copy(interpretation="srgb" if colours > 2 else "b-w")
    if image.get_typeof("orientation") and image.get("orientation") != 1:
        image = image.copy_memory().autorot()
    image = image.colourspace("srgb")
    return (image.flatten(background=255) if image.hasalpha() else image)[:3]


def _save(image: pyvips.Image, path: Path, compression: str, **options: float) -> None:
    layout = {"tile": True, "tile_width": 256, "tile_height": 256, "pyramid": True, "bigtiff": True}
    image.tiffsave(str(path), compression=compression, keep="none", **layout, **options)

"""A quick check that a file is whole and readable, for when it arrives."""

import struct
from pathlib import Path

from tracker.frames import STILLS
from workers.catalogue import ANALYSES
from workers.core.errors import InputError
from workers.formats import mrxs

_TIFFS = (".tif", ".tiff", ".btf", ".svs")
_SMALL_PIXELS = 80_000_000
"""A larger picture can only be a slide, whose pixels are read when it is converted."""


def problem_with(path: Path) -> str | None:
    """What would stop any analysis of it, whatever the settings."""
    try:
        _check(path)
    except InputError as error:
        return " ".join(str(error).split())
    except OSError as error:
        return f"It cannot be read ({error.strerror}). Check the rights to it."
    return None


def _check(path: Path) -> None:
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        raise InputError("The file is empty. Copy it again.")
    if mrxs.is_mrxs(path):
        mrxs.check_data_is_whole(path)
    elif suffix == ".ndpi":
        from workers.formats.slides import Slide

        with Slide(path):
            pass
    elif suffix in (*_TIFFS, *STILLS):
        _check_picture(path)
    elif suffix in ANALYSES["motility"].suffixes:
        from tracker.video import Video

        Video(path, fps=1)


def _check_picture(path: Path) -> None:
    import tifffile
    from PIL import Image, UnidentifiedImageError

    damaged = InputError("The image is damaged or cut short. Copy it again.")
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    try:
        if is_tiff:
            with tifffile.TiffFile(path) as tiff:
                pages = (tiff.pages[0], tiff.pages[-1])
                ends = [map(sum, zip(p.dataoffsets, p.databytecounts, strict=True)) for p in pages]
                if max(max(each) for each in ends) > path.stat().st_size:
                    raise damaged
            return
        with Image.open(path, formats=["BMP", "PNG", "JPEG"]) as image:
            if image.format == "PNG":
                image.verify()
            elif image.width * image.height <= _SMALL_PIXELS:
                image.draft("L", (1, 1))  # a JPEG is then decoded at an eighth of its size
                image.load()
    except Image.DecompressionBombError:
        return
    except UnidentifiedImageError as error:
        raise InputError("The file is not an image, or is cut short. Copy it again.") from error
    except (OSError, SyntaxError, ValueError, LookupError, struct.error) as error:
        raise damaged from error

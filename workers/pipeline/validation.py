"""Check that a file is whole and readable, and take its checksum."""

import hashlib
import struct
from pathlib import Path

from workers.catalogue import ANALYSES
from workers.core.analysis import AnyAnalysis
from workers.core.data import Input
from workers.core.errors import InputError
from workers.core.progress import Progress
from workers.formats import mrxs
from workers.pipeline.inputs import members

_PICTURES = (".tif", ".tiff", ".btf", ".svs", ".bmp", ".png", ".jpg", ".jpeg")
_SMALL_PIXELS = 80_000_000
"""A larger picture can only be a slide, whose pixels are read when it is converted."""


def problem_with(path: Path) -> str | None:
    """Check a new file quickly. Return why no analysis could read it, or None."""
    try:
        _check(path)
    except InputError as error:
        return " ".join(str(error).split())
    except OSError as error:
        return f"It cannot be read ({error.strerror}). Check the rights to it."
    return None


def check_size(analysis: AnyAnalysis, source: Input) -> None:
    from workers.formats.tables import MAX_BYTES

    source.check_is_there()
    if not (size := source.path.stat().st_size):
        raise InputError("The file is empty. Copy it again.")
    is_table = source.path.suffix.lower() in analysis.table_suffixes
    if size > (limit := MAX_BYTES if is_table else analysis.max_bytes or size):
        raise InputError(f"The file holds over {limit // 10**6:,} MB. Split it.")


def checksum_of(analysis: AnyAnalysis, source: Input, progress: Progress) -> str:
    """The SHA-256 of an input's files. One that is missing or too large is refused."""
    check_size(analysis, source)
    path = source.path
    # The .mrxs file is only a preview, which does not identify its slide.
    files = list(mrxs.files(path).values()) if mrxs.is_mrxs(path) else members(analysis, path)
    digest, done, size = hashlib.sha256(), 0, sum(file.stat().st_size for file in files)
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**22):
                digest.update(block)
                done += len(block)
                progress(done / size)
    return digest.hexdigest()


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
    elif suffix in _PICTURES:
        _check_picture(path)
    for analysis in ANALYSES.values():
        analysis.check_file(path)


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
                if max(map(max, ends)) > path.stat().st_size:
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

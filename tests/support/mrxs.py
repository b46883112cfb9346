"""Write MRXS slides for benchmarks and tests. Their camera images do not overlap."""

import struct
from collections.abc import Callable, Sequence
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image

from tracker.types import Array
from workers.reports.jpeg import as_jpeg

SIDE = 256
_ID = "simulated"


def write_mrxs(
    image: Array, path: Path, mpp: float, skip: Sequence[int] = (0, 0), levels: int = 4
) -> Path:
    """The scan starts `skip` images across and down."""
    first = np.array(skip)
    last = first + [ceil(length / SIDE) for length in image.shape[1::-1]]
    across, down = (-(-last // 2 ** (levels - 1)) * 2 ** (levels - 1)).tolist()
    planes = [Image.new("RGB", (across * SIDE, down * SIDE), "white")]
    planes[0].paste(Image.fromarray(image), (skip[0] * SIDE, skip[1] * SIDE))
    for _ in range(1, levels):
        planes.append(planes[-1].reduce(2))

    def stored(level: int, x: int, y: int) -> bytes | None:
        if (first >= np.add((x, y), 2**level)).any() or (last <= (x, y)).any():
            return None
        left, top = x * SIDE >> level, y * SIDE >> level
        return as_jpeg(np.asarray(planes[level].crop((left, top, left + SIDE, top + SIDE))))

    return write_images(stored, path, mpp, (across, down), levels)


def write_images(
    stored: Callable[[int, int, int], bytes | None],
    path: Path,
    mpp: float,
    grid: tuple[int, int],
    levels: int,
) -> Path:
    """`stored` gives the JPEG at a level and grid place. Equal ones are written once."""
    (folder := path.with_suffix("")).mkdir()
    pages: list[list[int]] = []
    for level in range(levels):
        offsets: dict[bytes, int] = {}
        pages.append([])
        with (folder / f"Data{level:04}.dat").open("wb") as data:
            for y in range(0, grid[1], 2**level):
                for x in range(0, grid[0], 2**level):
                    if jpeg := stored(level, x, y):
                        if jpeg not in offsets:
                            offsets[jpeg] = data.tell()
                            data.write(jpeg)
                        pages[-1] += [y * grid[0] + x, offsets[jpeg], len(jpeg), level]
    Image.new("RGB", (64, 64), "pink").save(path, "JPEG")
    (folder / "Index.dat").write_bytes(_index(pages))
    (folder / "Slidedat.ini").write_text(_slidedat(grid, levels, mpp))
    return path


def _index(pages: Sequence[Sequence[int]]) -> bytes:
    head = f"01.02{_ID}".encode()
    table_at, starts, body = len(head) + 8, [], b""
    for page in pages:
        starts.append(table_at + 4 * len(pages) + len(body))
        body += struct.pack(f"<{4 + len(page)}i", 0, starts[-1] + 8, len(page) // 4, 0, *page)
    return head + struct.pack(f"<{2 + len(pages)}i", table_at, 0, *starts) + body


def _slidedat(grid: tuple[int, int], levels: int, mpp: float) -> str:
    lines = ["[GENERAL]", f"SLIDE_ID={_ID}", f"IMAGENUMBER_X={grid[0]}", f"IMAGENUMBER_Y={grid[1]}"]
    lines += ["[HIERARCHICAL]", "HIER_COUNT=1", "NONHIER_COUNT=0", "INDEXFILE=Index.dat"]
    lines += ["HIER_0_NAME=Slide zoom level", f"HIER_0_COUNT={levels}"]
    lines += [f"HIER_0_VAL_{n}_SECTION=LEVEL_{n}" for n in range(levels)]
    lines += ["[DATAFILE]", f"FILE_COUNT={levels}"]
    lines += [f"FILE_{n}=Data{n:04}.dat" for n in range(levels)]
    for n in range(levels):
        lines += [f"[LEVEL_{n}]", f"IMAGE_CONCAT_FACTOR={min(n, 1)}", "OVERLAP_X=0", "OVERLAP_Y=0"]
        lines += [f"MICROMETER_PER_PIXEL_{axis}={mpp * 2**n}" for axis in "XY"]
        lines += ["IMAGE_FILL_COLOR_BGR=16777215", "IMAGE_FORMAT=JPEG"]
        lines += [f"DIGITIZER_WIDTH={SIDE}", f"DIGITIZER_HEIGHT={SIDE}"]
    return "\n".join(lines) + "\n"

"""Write slides for tests."""

import struct
from io import BytesIO
from math import ceil

import numpy as np
import tifffile
from PIL import Image

SIDE = 256


def write_tiff(image, path, mpp=None, **options):
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"} if mpp else {}
    tifffile.imwrite(
        path, image, **({"tile": (SIDE, SIDE), "compression": "zlib"} | scale | options)
    )
    return path


def write_mrxs(image, path, mpp, skip=(0, 0), levels=4):
    """An MRXS slide whose scan starts `skip` images across and down. Cameras do not overlap."""
    block = 2 ** (levels - 1)
    first = np.array(skip)
    last = first + [ceil(length / SIDE) for length in image.shape[1::-1]]
    across, down = (int(count) for count in -(-last // block) * block)
    plane = Image.new("RGB", (across * SIDE, down * SIDE), "white")
    plane.paste(Image.fromarray(image), tuple(first * SIDE))

    stored, pages = [], []
    for level in range(levels):
        step, data, page = 2**level, b"", []
        for y in range(0, down, step):
            for x in range(0, across, step):
                if (first < (x + step, y + step)).all() and (last > (x, y)).all():
                    box = (x * SIDE, y * SIDE, (x + step) * SIDE, (y + step) * SIDE)
                    encoded = BytesIO()
                    plane.crop(box).reduce(step).save(encoded, "JPEG", quality=92)
                    page.append((y * across + x, len(data), encoded.tell(), level))
                    data += encoded.getvalue()
        stored.append(data)
        pages.append(page)

    folder = path.with_suffix("")
    folder.mkdir()
    Image.fromarray(image).resize((64, 64)).save(path, "JPEG")
    (folder / "Index.dat").write_bytes(_index(b"test", pages))
    for level, data in enumerate(stored):
        (folder / f"Data{level:04}.dat").write_bytes(data)
    (folder / "Slidedat.ini").write_text(_slidedat("test", across, down, levels, mpp))
    return path


def _index(slide_id, pages):
    head = b"01.02" + slide_id
    table_at = len(head) + 8
    starts, body = [], b""
    for page in pages:
        starts.append(table_at + 4 * len(pages) + len(body))
        numbers = [0, starts[-1] + 8, len(page), 0, *(n for entry in page for n in entry)]
        body += struct.pack(f"<{len(numbers)}i", *numbers)
    return head + struct.pack(f"<{2 + len(pages)}i", table_at, 0, *starts) + body


def _slidedat(slide_id, across, down, levels, mpp):
    lines = [
        "[GENERAL]",
        f"SLIDE_ID={slide_id}",
        f"IMAGENUMBER_X={across}",
        f"IMAGENUMBER_Y={down}",
    ]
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

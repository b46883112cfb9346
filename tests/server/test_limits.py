"""Empty, truncated and oversized inputs are refused in a sentence, in capped memory and time."""

import resource
import struct
import zlib
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import tifffile

from tests.support.program import gametrics


def capped():
    """Seconds of processor time, so that a busy machine makes no difference."""
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def claim_size(path, width, height):
    """A small file whose header claims a vast picture."""
    if path.suffix == ".png":
        header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
        chunks = (header, b"IDAT" + zlib.compress(bytes(999)), b"IEND")
        packed = (
            struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
        )
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))
        return
    tifffile.imwrite(path, np.zeros((2, 8, 8), np.uint8))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page in tiff.pages:
            page.tags["ImageWidth"].overwrite(width)
            page.tags["ImageLength"].overwrite(height)


@pytest.fixture(scope="module")
def bad(tmp_path_factory, examples):
    folder = tmp_path_factory.mktemp("bad")
    for [path, *_], _ in examples.values():
        (folder / f"EMPTY{path.suffix.upper()}").touch()
        (folder / f"coupé 1{path.suffix}").write_bytes(
            path.read_bytes()[: path.stat().st_size // 2]
        )
    for name in ("vast.png", "vast.tif"):
        claim_size(folder / name, 900_000, 900_000)
    with (
        ZipFile(folder / "bomb.zip", "w", ZIP_DEFLATED, compresslevel=1) as packed,
        packed.open("a.tif", "w") as inner,
    ):
        for _ in range(1100):
            inner.write(bytes(10**6))
    with (folder / "vast.csv").open("wb") as table:
        table.truncate(20 * 10**9)
    (folder / "empty.csv").touch()
    (folder / "headings.csv").write_text("track,frame,x,y\n")
    return folder


@pytest.mark.parametrize(
    ("kind", "options"),
    [("follicles", ["--mpp=0.5"]), ("motility", ["--mpp=0.5", "--fps=50"]), ("morphology", [])],
)
def test_bad_inputs_are_refused_quickly(bad, tmp_path, kind, options):
    names = sorted(
        path.name for path in bad.iterdir() if kind == "motility" or path.suffix != ".csv"
    )
    arguments = [kind, *names, "--species=human", *options, "--out", tmp_path]
    ran = gametrics(*arguments, cwd=bad, preexec_fn=capped)
    assert [line.split(": ")[0] for line in ran.stderr.splitlines()] == names, ran.stderr
    assert (ran.returncode, "Gametrics failed" in ran.stderr) == (1, False), ran.stderr

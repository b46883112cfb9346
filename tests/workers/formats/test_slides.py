import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.slides import SIDE, write_mrxs, write_tiff
from tracker.errors import InputError
from workers.formats.slide_conversion import open_slide
from workers.formats.slides import Box

IMAGE = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), (1024, 768))
IMAGE[0, 0] = 255


def whole(path, downsample=1):
    with open_slide(path, path.with_name("cache")) as slide:
        return slide.read(slide.bounds, downsample).astype(int)


@pytest.fixture
def mrxs(tmp_path):
    return write_mrxs(IMAGE, tmp_path / "Ovary 1.mrxs", 0.25, skip=(3, 2))


@given(st.tuples(*[st.integers(1, 3000)] * 4), st.integers(100, 2000))
def test_tiles_cover_a_box_exactly_once(sides, side):
    box, covered = Box(*sides), np.zeros(sides[:1:-1], np.uint8)
    for x, y, width, height in box.tiles(side):
        assert max(width, height) <= side
        covered[y - box.y : y - box.y + height, x - box.x : x - box.x + width] += 1
    assert (covered == 1).all()


def test_mrxs_bounds_scale_and_levels(mrxs):
    with open_slide(mrxs, mrxs.with_name("cache")) as slide:
        assert (slide.bounds, slide.mpp) == (Box(3 * SIDE, 2 * SIDE, 1024, 768), 0.25)
        assert (slide.read(Box(0, 0, 100, 100), 1) == 255).all(), "unscanned must not be black"
    for downsample in (1, 2, 3.2, 8):
        small = cv2.resize(IMAGE, None, None, 1 / downsample, 1 / downsample, cv2.INTER_AREA)
        assert np.abs(whole(mrxs, downsample) - small).mean() < 3


def test_mrxs_in_another_letter_case(mrxs):
    expected = whole(mrxs)
    for file in list(mrxs.with_suffix("").iterdir()):
        file.rename(file.with_name(file.name.lower()))
    assert (whole(mrxs.rename(mrxs.with_suffix(".MRXS"))) == expected).all()


def test_the_mrxs_preview_never_passes_for_the_slide(mrxs):
    with pytest.raises(InputError, match="only a preview"):
        whole(mrxs.rename(mrxs.with_stem("renamed")))


def test_mrxs_with_a_missing_file(mrxs):
    (mrxs.with_suffix("") / "Data0000.dat").unlink()
    with pytest.raises(InputError, match=r"lacks Data0000\.dat"):
        whole(mrxs, 8)


def test_mrxs_with_a_file_cut_short(mrxs):
    data = mrxs.with_suffix("") / "Data0000.dat"
    data.write_bytes(data.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read"):
        whole(mrxs)


@pytest.mark.parametrize("name", ["../other.dat", "/other.dat", "..\\other.dat"])
def test_slidedat_cannot_lead_outside_the_slide(mrxs, name):
    ini = mrxs.with_suffix("") / "Slidedat.ini"
    ini.write_text(ini.read_text().replace("Data0001.dat", name))
    with pytest.raises(InputError, match="outside the slide"):
        whole(mrxs)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_tiff(IMAGE, path),
        lambda path: write_tiff(IMAGE, path, tile=None, rowsperstrip=16),
        lambda path: write_tiff(IMAGE.astype(np.uint16) * 16, path),
        lambda path: write_tiff(IMAGE.astype(np.uint16) * 257, path, tile=None),
        lambda path: Image.fromarray(IMAGE).save(path, "TIFF", compression="tiff_lzw"),
        lambda path: Image.fromarray(IMAGE).convert("RGBA").save(path, "PNG"),
    ],
    ids=["tiles", "strips", "12 bits", "16 bits", "LZW", "PNG with alpha"],
)
def test_each_kind_of_file_gives_the_same_pixels(tmp_path, write):
    write(tmp_path / "slide.tif")
    assert np.abs(whole(tmp_path / "slide.tif") - IMAGE).max() <= 1


def test_a_grey_slide(tmp_path):
    assert (whole(write_tiff(IMAGE[..., 1], tmp_path / "grey.tif")) == IMAGE[..., 1:2]).all()


@pytest.mark.parametrize(("stated", "believed"), [(0.25, 0.25), (None, None), (352.8, None)])
def test_a_false_pixel_size_is_not_believed(tmp_path, stated, believed):
    with open_slide(write_tiff(IMAGE, tmp_path / "slide.tif", stated), tmp_path) as slide:
        assert slide.mpp == (believed and pytest.approx(believed))


@pytest.mark.parametrize("tile", [None, (SIDE, SIDE)])
def test_a_truncated_tiff(tmp_path, tile):
    tifffile.imwrite(path := tmp_path / "slide.tif", IMAGE, tile=tile)
    path.write_bytes(path.read_bytes()[:1_000_000])
    with pytest.raises(InputError, match=r"cut short|cannot be read"):
        whole(path)

import cv2
import numpy as np
import openslide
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


@pytest.mark.parametrize("layout", ["pyramid", "colour pages", "ImageJ"])
def test_the_scale_that_ome_and_imagej_state(tmp_path, layout):
    path, size = tmp_path / "slide.ome.tif", {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    if layout == "ImageJ":
        tifffile.imwrite(path, IMAGE, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    elif layout == "colour pages":
        planes, metadata = IMAGE.transpose(2, 0, 1), size | {"axes": "CYX"}
        tifffile.imwrite(
            path, planes, photometric="minisblack", tile=(SIDE, SIDE), metadata=metadata
        )
    else:
        with tifffile.TiffWriter(path) as tiff:
            tiff.write(IMAGE, tile=(SIDE, SIDE), subifds=1, metadata=size)
            tiff.write(IMAGE[::2, ::2], tile=(SIDE, SIDE), subfiletype=1)
    assert (whole(path) == IMAGE).all()
    with open_slide(path, tmp_path / "cache") as slide:
        assert slide.mpp == pytest.approx(0.25)


def test_a_second_scene_is_not_silently_missed(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "slide.ome.tif") as tiff:
        for _ in range(2):
            tiff.write(np.zeros((2100, 2100), np.uint8), compression="zlib")
    with pytest.raises(InputError, match="2 scenes"):
        whole(path)


def test_a_tile_that_was_never_stored_is_not_taken_for_glass(tmp_path):
    tiles = [None if n == 5 else np.full((SIDE, SIDE, 3), 120, np.uint8) for n in range(12)]
    with tifffile.TiffWriter(path := tmp_path / "slide.tif") as tiff:
        tiff.write(iter(tiles), shape=IMAGE.shape, dtype=np.uint8, tile=(SIDE, SIDE))
        tiff.write(np.full((192, 256, 3), 120, np.uint8), tile=(SIDE, SIDE), subfiletype=1)
    with pytest.raises(InputError, match=r"near x=2\d\d, y=2\d\d is missing"):
        whole(path)


def test_one_bad_tile_spoils_a_handle_but_not_the_slide(mrxs):
    data = mrxs.with_suffix("") / "Data0000.dat"
    data.write_bytes(data.read_bytes()[:-3000])
    with open_slide(mrxs, mrxs.parent) as slide:
        good = slide.bounds._replace(width=100, height=100)
        for box in (slide.bounds, good):
            with pytest.raises(InputError, match="cannot be read"):
                slide.read(box, 1)
    with open_slide(mrxs, mrxs.parent) as slide:
        assert np.abs(slide.read(good, 1) - IMAGE[:100, :100].astype(int)).mean() < 3


def test_an_overview_is_read_in_bounded_pieces(tmp_path, monkeypatch):
    path, sizes = write_tiff(np.zeros((4000, 7000), np.uint8), tmp_path / "flat.tif"), []
    read = openslide.OpenSlide.read_region
    monkeypatch.setattr(
        openslide.OpenSlide, "read_region", lambda *a: sizes.extend(a[3]) or read(*a)
    )
    assert whole(path, 20).shape == (200, 350, 3)
    assert max(sizes) <= 3072


def test_real_files_from_other_programs(data, tmp_path):
    def opened(name):
        return open_slide(data / "slides" / name, tmp_path / name)

    with opened("CMU-1-Small-Region.svs") as slide:
        assert (slide.mpp, slide.bounds) == (0.499, (0, 0, 2220, 2967))
    with opened("boxes.tiff") as slide:  # 72 dpi, and uneven downsamples
        assert slide.mpp is None
        exact = cv2.resize(slide.read(slide.bounds, 1), (75, 62), interpolation=cv2.INTER_AREA)
        assert np.abs(slide.read(slide.bounds, 4) - exact.astype(int)).mean() < 8
    with opened("kidney-48-5.tif") as slide:  # strips
        assert (slide.bounds, slide.mpp) == ((0, 0, 1493, 901), None)
    with opened("panimg-no_dzi.tif") as slide:
        assert slide.read(slide.bounds, 8).std() > 0
    with pytest.raises(InputError, match=r"lacks Index\.dat, Data0000\.dat"):
        opened("mrxs_incomplete/Mirax2-Fluorescence-1.mrxs")

import numpy as np
import pytest
from PIL import Image

from tracker.errors import InputError
from workers.core.images import resize, resize_quickly
from workers.formats.images import read_image
from workers.reports.drawing import clouds

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def test_content_decides_the_format(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "cell.bmp", "PNG")
    assert (read_image(tmp_path / "cell.bmp") == IMAGE).all()


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGE)).save(tmp_path / "cell.png", exif=exif)
    assert (read_image(tmp_path / "cell.png") == IMAGE).all()


def test_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (4, 4)).save(tmp_path / "cell.png")
    assert (read_image(tmp_path / "cell.png") == 255).all()


def test_twelve_bits_are_not_nearly_black(tmp_path):
    Image.fromarray(IMAGE[..., 0].astype(np.uint16) * 16).save(tmp_path / "cell.tif")
    assert (read_image(tmp_path / "cell.tif") == IMAGE[..., :1]).all()


def test_a_truncated_image(tmp_path):
    Image.fromarray(IMAGE).save(path := tmp_path / "cell.jpg")
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError, match="cut short"):
        read_image(path)


def test_an_oversized_image(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "cell.png")
    with pytest.raises(InputError, match="over 80 megapixels"):
        read_image(tmp_path / "cell.png")


@pytest.mark.parametrize("side", [400, 301, 200, 120, 37])
def test_quick_resizing_is_close_to_averaging(side):
    image = (128 + 30 * clouds(np.random.default_rng(0), (600, 600), 3)).clip(0, 255).astype("u1")
    averaged = resize(image, side, side)
    assert (resize_quickly(image, side, side).astype(int) - averaged).std() < 0.15 * averaged.std()

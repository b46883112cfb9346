from fractions import Fraction

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

from tracker.errors import InputError
from tracker.video import Video, open_video
from workers.motility.simulation.simulator import write_video

FORMATS = [("mp4", "libx264"), ("mov", "libx264"), ("mkv", "libx264"), ("avi", "mpeg4")]


def noise(count=100):
    rng = np.random.default_rng(0)
    return [rng.integers(n, n + 40, (64, 96), np.uint8) for n in range(count)]


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_frames_come_in_order_with_their_times(tmp_path, suffix, codec):
    write_video(noise(), path := tmp_path / f"film.{suffix}", 60, codec)
    frames = list(Video(path))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(100) / 60, abs=1e-3)
    assert [frame.image.mean() for frame in frames] == pytest.approx(np.arange(100) + 19.5, abs=2)
    assert Video(path, fps=200).times_s[-1] == 99 / 200


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_a_truncated_video_is_refused(tmp_path, suffix, codec):
    write_video(noise(), path := tmp_path / f"film.{suffix}", 60, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        list(Video(path))


def test_a_variable_rate_keeps_its_timestamps(tmp_path):
    stamps_ms = [0, 20, 40, 100, 120, 200]
    with av.open(str(path := tmp_path / "film.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 50, width=96, height=64, pix_fmt="gray")
        for stamp, image in zip(stamps_ms, noise(6), strict=True):
            frame = av.VideoFrame.from_ndarray(image, "gray")
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
    assert Video(path).times_s == pytest.approx(np.array(stamps_ms) / 1000)


def test_a_playlist_cannot_lead_to_another_file(tmp_path):
    write_video(noise(), tmp_path / "private.mp4", 60)
    (tmp_path / "film.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(InputError, match="not a readable video"):
        Video(tmp_path / "film.mp4")


def film():
    """A bright square that moves one pixel a frame."""
    frames = np.full((12, 64, 96), 40, np.uint8)
    for index, frame in enumerate(frames):
        frame[20:30, index : index + 10] = 200
    return frames


def left_edges(video):
    return [int((frame.image[25] > 120).argmax()) for frame in video]


@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"imagej": True, "truncate": True}]
)
def test_a_tiff_stack(tmp_path, deep, options):
    tifffile.imwrite(
        tmp_path / "s.tif", film().astype(np.uint16) + 32000 if deep else film(), **options
    )
    assert left_edges(open_video(tmp_path / "s.tif", 50)) == list(range(12))
    with pytest.raises(InputError, match="--fps"):
        open_video(tmp_path / "s.tif")
    (tmp_path / "s.tif").write_bytes(
        (whole := (tmp_path / "s.tif").read_bytes())[: len(whole) // 2]
    )
    with pytest.raises(InputError, match="cut short"):
        list(open_video(tmp_path / "s.tif", 50))


def test_imagej_states_the_rate_and_the_scale(tmp_path):
    metadata = {"axes": "TYX", "finterval": 0.02, "unit": "um"}
    tifffile.imwrite(tmp_path / "s.tif", film(), imagej=True, resolution=(4, 4), metadata=metadata)
    assert (open_video(tmp_path / "s.tif").fps, open_video(tmp_path / "s.tif").mpp) == (50, 0.25)


def test_numbered_frames_with_one_missing(tmp_path):
    for index in (*range(5), *range(6, 12)):
        Image.fromarray(film()[index]).save(tmp_path / f"cam2_{index + 1}.png")
    video = open_video(tmp_path / "cam2_1.png", 10)
    assert left_edges(video) == pytest.approx(np.array(video.times_s) * 10)
    assert video.frames == 11


def test_twelve_bits_in_a_sixteen_bit_video(tmp_path):
    with av.open(str(path := tmp_path / "film.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 50, width=96, height=64, pix_fmt="gray16le")
        for image in film().astype(np.uint16) * 4:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray16le")))
    assert left_edges(open_video(path)) == list(range(12))

"""Stream the frames of a video with their times."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from tracker.errors import InputError
from tracker.frames import STILLS
from tracker.stacks import Frame, Stack, as_grey, check_size, cut_short

_CONTAINERS = "mov,matroska,avi,asf"
"""Formats that hold their own frames. A playlist could name any file or address."""


def open_video(path: Path | str, fps: float | None = None) -> "Video | Stack":
    """A video file, a TIFF stack, or one of a set of numbered frames."""
    path = Path(path)
    return Stack(path, fps) if path.suffix.lower() in STILLS else Video(path, fps)


class Video:
    """A video file. Frames are timed by their timestamps, or evenly at `fps` if that is given."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        self.mpp: float | None = None
        with self._open() as container:
            stream = container.streams.video[0]
            self.width, self.height = stream.cctx.width, stream.cctx.height
            check_size(self.width, self.height)
            stamps_s = _timestamps(container)
        self.frames = len(stamps_s)
        steps_s = sorted(b - a for a, b in pairwise(stamps_s))
        if self.frames < 2:
            raise InputError("The video has fewer than two frames. Record for a second or more.")
        length_s = stamps_s[-1] - stamps_s[0]
        self.stated_fps = (self.frames - 1) / length_s if steps_s[0] > 0 else None
        if not (rate := fps or self.stated_fps):
            raise InputError("The frames are not timed. Give the frames per second (--fps).")
        self.fps = rate
        self.times_s = [index / self.fps for index in range(self.frames)]
        # Matroska rounds times to the millisecond, which is not a variable rate.
        if not fps and steps_s[-1] - steps_s[0] > 0.0011:
            self.times_s = [stamp - stamps_s[0] for stamp in stamps_s]

    def _open(self) -> InputContainer:
        try:
            container = av.open(
                str(self.path.absolute()),
                container_options={"format_whitelist": _CONTAINERS},
            )
        except av.FFmpegError as error:
            raise InputError(
                "The file is not a readable video, or is cut short. "
                "Copy it again, or export it as MP4, MOV, MKV or AVI."
            ) from error
        if not container.streams.video or not container.streams.video[0].cctx:
            container.close()
            raise InputError("The file has no picture that can be decoded. Export it as MP4.")
        return container

    def __iter__(self) -> Iterator[Frame]:
        count, to_grey = 0, VideoReformatter()
        with self._open() as container:
            stream = container.streams.video[0]
            stream.cctx.thread_count = 1
            try:
                for time_s, frame in zip(self.times_s, container.decode(stream), strict=False):
                    if frame.is_corrupt:
                        break
                    depth = "gray16le" if frame.format.components[0].bits > 8 else "gray"
                    grey = to_grey.reformat(frame, self.width, self.height, depth, threads=1)
                    yield Frame(count, time_s, as_grey(grey.to_ndarray()))
                    count += 1
            except av.FFmpegError as error:
                raise cut_short(count, self.frames) from error
        if count < self.frames:
            raise cut_short(count, self.frames)


def _timestamps(container: InputContainer) -> list[float]:
    """The time of every frame, read without decoding. A file that ends early is refused."""
    stream = container.streams.video[0]
    is_avi = container.format.name == "avi"
    stamps_s: list[float] = []
    stored, reached_s = 0, 0.0
    try:
        for packet in container.demux():
            # AVI keeps no presentation times, but its slots are in step with them.
            stamp = packet.dts if is_avi else packet.pts
            if stamp is None or not packet.size or not packet.time_base or packet.is_corrupt:
                continue
            reached_s = max(reached_s, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index == stream.index:
                # An AVI's count includes empty slots for the frames that a camera dropped.
                stored = stamp + (packet.duration or 1) if is_avi else stored + 1
                if not packet.is_discard:  # trimmed away by an edit list
                    stamps_s.append(float(stamp * packet.time_base))
    except av.FFmpegError as error:
        raise cut_short(len(stamps_s), stream.frames) from error
    if stored < stream.frames:
        raise cut_short(len(stamps_s), stream.frames)
    stated_s = (container.duration or 0) / av.time_base
    if not stream.frames and reached_s < stated_s - 0.25:  # Matroska states a duration only
        raise cut_short(len(stamps_s), round(stated_s * float(stream.guessed_rate or 0)))
    return sorted(stamps_s)

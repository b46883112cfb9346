"""Import another program's tracks, in micrometres and seconds. Units are never guessed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tracker.errors import InputError
from tracker.exports import Export, parse
from tracker.paths import lengths, rows_by_track

_UM = {"nm": 1e-3, "um": 1, "micron": 1, "micrometer": 1, "micrometre": 1, "mm": 1e3}
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60}


@dataclass(frozen=True)
class Imported:
    points: pd.DataFrame
    """The columns are track, frame, x and y as in the file, then time_s, x_um, y_um and z_um."""
    fps: float
    mpp: float
    branch_points: int
    """How many points were left out because they lie on a side branch of a track."""
    stated_fps: float | None
    stated_mpp: float | None


def read_tracks(
    path: Path | str,
    mpp: float | None = None,
    fps: float | None = None,
    z_step: float | None = None,
) -> Imported:
    """Read tracks. `mpp` and `z_step` scale a file with no unit, and `fps` overrides its times."""
    export = parse(Path(path))
    points = export.points.drop_duplicates().reset_index(drop=True)
    if points.empty:
        raise InputError("The file holds no point with a track and a position. Export it again.")
    if not np.isfinite(points.drop(columns="track").to_numpy(float)).all():
        raise InputError("A point in the file has a value that is not a number. Export it again.")
    unit_um = _UM.get(export.length_unit.removesuffix("s"))
    if not (scale := unit_um or mpp):
        raise InputError("The tracks state no unit of length. Give the µm per unit (--mpp).")
    is_3d = "z" in points and points["z"].nunique() > 1
    if is_3d and not (unit_um or z_step):
        raise InputError(
            "The tracks have depth but state no unit. Give the µm per z unit (--z-step)."
        )
    points, rate, stated_fps = _add_times(points, export, fps)
    points["x_um"], points["y_um"] = points["x"] * scale, points["y"] * scale
    points["z_um"] = points["z"] * (unit_um or z_step or 0) if is_3d else np.nan

    repeats = points.duplicated(["track", "frame"])
    if repeats.any() and not export.branches:
        track, frame = points.loc[repeats, ["track", "frame"]].iloc[0]
        raise InputError(
            f"Track {track} has two positions in frame {frame}. If the file holds several videos, "
            "save each by itself."
        )
    kept = _main_branches(points)
    columns = ["track", "frame", "x", "y", "time_s", "x_um", "y_um", "z_um"]
    main = points.iloc[kept][columns].reset_index(drop=True)
    return Imported(main, rate, scale, len(points) - len(kept), stated_fps, unit_um)


def _add_times(
    points: pd.DataFrame, export: Export, fps: float | None
) -> tuple[pd.DataFrame, float, float | None]:
    """Return the points with frame and time_s, the frame rate used, and the file's own rate."""
    time = points["time" if "time" in points else "frame"].to_numpy(float)
    steps = pd.Series(time).groupby(points["track"]).apply(lambda times: np.diff(np.unique(times)))
    if not len(intervals := np.concatenate(steps.tolist())):
        raise InputError("No track has two points. Check that the track column names the tracks.")
    # The mean of the single steps is exact even if the file rounded its times.
    step = float(intervals[intervals < 1.5 * np.median(intervals)].mean())
    is_integer = bool((time % 1 == 0).all())
    if "frame" in points:
        frame = points["frame"].to_numpy(float)
    else:
        frame = time if is_integer and step == 1 else ((time - time.min()) / step).round()
        if points.assign(time=frame).duplicated(["track", "time"]).any():  # uneven times
            frame = np.unique(time, return_inverse=True)[1].astype(float)
    if (frame % 1).any() or np.abs(frame).max() >= 2**31:
        raise InputError(
            "The frames are not whole numbers. If they are times, head them 'time (s)'."
        )

    unit = _SECONDS.get(export.time_unit) or _SECONDS.get(export.time_unit.removesuffix("s"))
    if not export.time_unit and not is_integer and step < 1:
        unit = 1
    # ImageJ says that frames are one second apart when nobody has told it otherwise.
    is_default = export.branches and step == 1 and export.length_unit.startswith("pixel")
    file_fps = 1 / (step * unit) if "time" in points and unit and not is_default else None
    if fps:
        return points.assign(frame=frame.astype(int), time_s=frame / fps), fps, file_fps
    if not (file_fps and unit):
        raise InputError(
            "The tracks state no unit of time. Give the frames per second (--fps), or head the "
            "times 'time (s)' or 'time (ms)'."
        )
    return points.assign(frame=frame.astype(int), time_s=time * unit), file_fps, file_fps


def _main_branches(points: pd.DataFrame) -> list[int]:
    """Return the rows to keep, in order. Where a track splits, follow the nearer branch."""
    xy, frame = points[["x_um", "y_um"]].to_numpy(), points["frame"].to_numpy()
    kept: list[int] = []
    for _, rows in rows_by_track(points):
        starts = np.flatnonzero(np.diff(frame[rows])) + 1
        if len(starts) == len(rows) - 1:
            kept += rows.tolist()
            continue
        first, *later = np.split(rows, starts)
        kept.append(first[0])
        for choices in later:
            kept.append(choices[lengths(xy[choices] - xy[kept[-1]]).argmin()])
    return kept

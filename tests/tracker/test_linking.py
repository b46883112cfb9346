import numpy as np
import pandas as pd
import pytest
import trackpy

from tracker import link, remove_drift, score_tracks, stitch
from workers.motility.simulation.simulator import swimming_paths

NOTHING = np.empty((0, 2))


def linked(frames, fps=50, **options):
    return link(frames, np.arange(len(frames)) / fps, 0.5, **options)


def test_two_cells_keep_their_tracks_across_empty_frames():
    frames = [np.array([[2.0 * n, 10], [100, 2.0 * n]]) for n in range(20)]
    frames[0] = frames[7] = frames[8] = NOTHING
    points = linked(frames)
    assert points.groupby("track").size().tolist() == [17, 17]
    assert points.groupby("track")[["x", "y"]].nunique().min(axis=1).tolist() == [1, 1]


def test_an_empty_video():
    assert remove_drift(stitch(linked([NOTHING] * 5)))[0].empty


def test_a_crowd_with_a_wide_search_range():
    rng = np.random.default_rng(0)
    cells = rng.uniform(0, 200, (300, 2))
    frames = [cells + rng.normal(0, 0.05, cells.shape) for _ in range(4)]
    assert linked(frames, fps=10, top_speed_um_s=600)["track"].nunique() == 300


def test_one_step_is_linked_as_trackpy_links_it():
    frames = list(np.random.default_rng(0).uniform(0, 150, (2, 25, 2)))
    (_, before), (_, after) = trackpy.link_iter(iter(frames), (350 / 50 + 2) / 0.5)
    theirs = {
        (frames[0][before.index(n), 0], frames[1][after.index(n), 0]) for n in {*before} & {*after}
    }
    assert {tuple(x) for _, x in linked(frames).groupby("track")["x"] if len(x) == 2} == theirs


def test_cells_that_cross_keep_their_courses():
    frames = [np.array([[3.0 * n, 2.0 * n], [3.0 * n, 81 - 2.0 * n]]) for n in range(40)]
    assert (linked(frames).groupby("track")["y"].agg(np.ptp) == 78).all()


def test_a_swimmer_passes_over_a_resting_cell():
    def seen(x):
        return np.array([[(x + 60) / 2, 50]] if abs(x - 60) < 7 else [[x, 50], [60, 50]])

    points = stitch(linked([seen(1.5 * n) for n in range(100)]))
    assert sorted(score_tracks(points)["grade"]) == ["a", "d"]


def test_long_gaps_are_closed_and_dropped_frames_keep_their_time():
    times = np.delete(np.arange(150), np.r_[20:24]) / 50
    frames = [np.array([[80 * t, 9], [30, 200]]) if not 1 < t < 1.6 else NOTHING for t in times]
    tracks = score_tracks(stitch(link(frames, times, 0.5)))
    assert sorted(tracks["vsl"]) == pytest.approx([0, 40])


def test_drift_is_removed():
    still = swimming_paths(np.random.default_rng(0), ["progressive"] * 20 + ["immotile"] * 5)
    stuck = still["track"] == 24
    points, speed = remove_drift(still.assign(x_um=still["x_um"] + 12 * still["time_s"] * ~stuck))
    assert speed == pytest.approx(12, abs=0.5)
    before, after = score_tracks(still), score_tracks(points)
    assert after["grade"].tolist() == before["grade"].tolist()
    assert after["vsl"].to_numpy() == pytest.approx(before["vsl"], abs=0.5)


@pytest.mark.parametrize("immotile", [0, 3])
def test_cells_that_swim_one_way_are_not_drift(immotile):
    time, rng = np.arange(120) / 60, np.random.default_rng(0)
    points = pd.concat(
        pd.DataFrame({"track": n, "time_s": time, "x_um": 40 * time * (n >= immotile)}).assign(
            y_um=10 * n + (n >= immotile) * np.sin(rng.uniform(50, 80) * time + rng.uniform(0, 7))
        )
        for n in range(30)
    )
    corrected, speed = remove_drift(points)
    assert not speed
    assert corrected["x_um"].tolist() == points["x_um"].tolist()


def test_a_video_that_starts_meanwhile_disturbs_no_track():
    def frames():
        yield np.array([[0.0, 0], [50, 0]])
        linked([NOTHING] * 2)
        yield np.array([[0.0, 0], [50, 0], [100, 0]])

    assert link(frames(), [0, 0.02], 0.5).groupby("track")["x"].nunique().tolist() == [1, 1, 1]

import numpy as np

from tracker.linking import link

NOTHING = np.empty((0, 3))


def test_two_cells_keep_their_tracks_across_empty_frames():
    frames = [np.array([[2.0 * n, 10, 1], [100, 2.0 * n, 1]]) for n in range(20)]
    frames[0] = frames[7] = frames[8] = NOTHING
    points = link(frames, fps=50, mpp=0.5, top_speed_um_s=200)
    assert points.groupby("track").size().tolist() == [17, 17]
    assert (points.loc[points["track"] == 0, "y"] == 10).all()


def test_an_empty_video():
    assert link([NOTHING] * 5, fps=50, mpp=0.5, top_speed_um_s=200).empty


def test_a_crowd_with_a_wide_search_range():
    rng = np.random.default_rng(0)
    cells = np.column_stack([rng.uniform(0, 200, (300, 2)), np.ones(300)])
    frames = [cells + rng.normal(0, 0.05, cells.shape) for _ in range(4)]
    assert link(frames, fps=10, mpp=0.5, top_speed_um_s=600)["track"].nunique() <= 305

import numpy as np
import pandas as pd
import pytest

from tests.support.analysing import figures, refusal, tables
from tracker.kinematics import kinematics
from workers.motility.simulator import Chamber, write_video
from workers.vision.points import Tally

SETTINGS = {"species": "human", "mpp": 0.5}


@pytest.mark.parametrize("bright", [True, False])
def test_simulated_speeds_are_recovered(tmp_path, bright):
    chamber = Chamber(np.random.default_rng(100), (480, 360), 0.5, 20, bright_heads=bright)
    times = np.arange(90) / 60
    write_video(map(chamber.frame, times), tmp_path / "film.mp4", 60)
    found = tables("motility", tmp_path / "film.mp4", **SETTINGS)
    truth, errors = np.array([chamber.positions(time) for time in times]), []
    for track in found["tracks"].query("grade != 'd'").itertuples():
        points = found["points"].query("track == @track.track and 9 <= x <= 470 and 9 <= y <= 350")
        paths = truth[points["frame"]]
        off = np.linalg.norm(paths - points[["x", "y"]].to_numpy()[:, None], axis=2).mean(0)
        true = kinematics(times[points["frame"]], paths[:, off.argmin()] * 0.5)
        errors.append([track.vcl / true.vcl, track.vsl / true.vsl, track.vap / true.vap])
    assert len(errors) >= 8
    assert (np.median(np.abs(np.array(errors) - 1), axis=0) < 0.05).all()
    assert figures("motility", found, **SETTINGS)["motile_percent"] == pytest.approx(60, abs=10)


def test_an_empty_field_gives_empty_tables(tmp_path):
    write_video([np.full((120, 160), 90, np.uint8)] * 30, tmp_path / "film.mp4", 30)
    found = tables("motility", tmp_path / "film.mp4", **SETTINGS)
    assert (len(found["tracks"]), len(found["points"])) == (0, 0)
    assert figures("motility", found, **SETTINGS)["motile_percent"] is None


def test_a_missing_scale_is_asked_for(examples):
    assert "--mpp" in refusal("motility", examples["motility"][0][0], species="human")


def test_fast_cells_are_not_counted_more_often(examples):
    found = tables("motility", *examples["motility"][0], **SETTINGS)
    whole = found["videos"]["duration_s"].item()
    one = found["tracks"].iloc[[0]]
    passing, resting = (
        one.assign(grade="a", duration_s=whole / 4),
        one.assign(grade="d", duration_s=whole),
    )
    found["tracks"] = pd.concat([passing] * 4 + [resting], ignore_index=True)
    assert figures("motility", found, **SETTINGS)["motile_percent"] == 50


def test_real_heads_from_a_lab_that_the_model_never_saw(data):
    found = tables("motility", data / "motility/svia/S_0001.mp4", species="human", mpp=0.33)
    truth, tally = pd.read_csv(data / "motility/svia/S_0001.csv"), Tally()
    for frame, heads in truth.query("kind == 'sperm'").groupby("frame"):
        own = found["points"][found["points"]["frame"] == frame]
        tally.add(heads[["x", "y"]].to_numpy(), own[["x", "y"]].to_numpy(), 12)
    assert tally.scores()["f1"] > 0.7

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support.analysing import figures, finish, refusal, tables
from tests.support.program import flags, gametrics
from tracker.kinematics import kinematics
from workers.motility.simulation.simulator import Chamber, swimming_paths, write_video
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
        points = found["points"].query("track == @track.track and not at_edge")
        paths = truth[points["frame"]]
        off = np.linalg.norm(paths - points[["x", "y"]].to_numpy()[:, None], axis=2).mean(0)
        true = kinematics(times[points["frame"]], paths[:, off.argmin()] * 0.5)
        errors.append([track.vcl / true.vcl, track.vsl / true.vsl, track.vap / true.vap])
    assert len(errors) >= 8
    assert (np.median(np.abs(np.array(errors) - 1), axis=0) < 0.05).all()
    in_view = ((truth >= 9) & (truth <= (470, 350))).all(2).sum(0)
    motile = 100 * in_view[:12].sum() / in_view.sum()
    assert figures("motility", found, **SETTINGS)["motile_percent"] == pytest.approx(motile, abs=10)


def test_an_empty_field_gives_empty_tables(tmp_path):
    write_video([np.full((120, 160), 90, np.uint8)] * 30, tmp_path / "film.mp4", 30)
    found = tables("motility", tmp_path / "film.mp4", **SETTINGS)
    assert (len(found["tracks"]), len(found["points"])) == (0, 0)
    assert figures("motility", found, **SETTINGS)["motile_percent"] is None


def test_a_missing_scale_is_asked_for(examples):
    assert "--mpp" in refusal("motility", examples["motility"][0][0], species="human")


def test_fast_cells_are_not_counted_more_often(examples):
    found = tables("motility", *examples["motility"][0], **SETTINGS)
    whole, frame = 2, 1 / 60
    one = found["tracks"].iloc[[0]]
    passing, resting = (
        one.assign(grade="a", duration_s=whole / 4 - frame),
        one.assign(grade="d", duration_s=whole - frame),
    )
    found["videos"]["passing_cells"] = 0
    found["tracks"] = pd.concat([passing] * 4 + [resting], ignore_index=True)
    assert figures("motility", found, **SETTINGS)["motile_percent"] == 50


def test_real_heads_from_a_lab_that_the_model_never_saw(data):
    found = tables("motility", data / "motility/svia/S_0001.mp4", species="human", mpp=0.33)
    truth, tally = pd.read_csv(data / "motility/svia/S_0001.csv"), Tally()
    for frame, heads in truth.query("kind == 'sperm'").groupby("frame"):
        own = found["points"][found["points"]["frame"] == frame]
        tally.add(heads[["x", "y"]].to_numpy(), own[["x", "y"]].to_numpy(), 12)
    assert tally.scores()["f1"] > 0.7


def save_tracks(path, seed, hyperactivated):
    kinds = ["hyperactivated"] * hyperactivated + ["progressive"] * (40 - hyperactivated)
    path.parent.mkdir(exist_ok=True)
    swimming_paths(np.random.default_rng(seed), kinds + ["immotile"] * 10).to_csv(path, index=False)
    return path


def test_conditions_against_a_control_and_then_the_saved_model(tmp_path):
    for seed, (name, count) in enumerate({"control": 0, "in/thin/a": 10, "in/thick/a": 30}.items()):
        (tmp_path / "in").mkdir(exist_ok=True)
        save_tracks(tmp_path / f"{name}.csv", seed, count)
    run = ["motility", "--species=mouse"]
    gametrics(*run, "in", "--control=control.csv", "--out=first", cwd=tmp_path, check=True)
    summary = json.loads((tmp_path / "first/summary.json").read_text())
    shares = {row[0]: row[1] for row in summary["details"][0]["rows"]}
    assert shares == pytest.approx({"Control": 0, "thin": 20, "thick": 60}, abs=4)
    assert summary["total"]["hyperactivated_percent"] == pytest.approx(40, abs=4)
    assert set(summary["plots"]) == {"pca.png", "conditions.png", "distributions.png"}

    saved = "--model=first/hyperactivation.json"
    gametrics(*run, "in", saved, "--out=second", cwd=tmp_path, check=True)
    first, second = (pd.read_csv(tmp_path / out / "tracks.csv") for out in ("first", "second"))
    assert second["hyperactivated"].tolist() == first["hyperactivated"].tolist()[:100]


def test_a_server_stores_the_verdicts_and_the_model(portal, tmp_path):
    paths = [save_tracks(tmp_path / f"{count}.csv", count, count) for count in (0, 20)]
    job = portal.queue("motility", paths, {"species": "mouse", "control": ["0.csv"]})
    portal.worker.drain()
    [(stored,)] = portal.sql("SELECT count(*) FROM tracks WHERE hyperactivated AND file = '20.csv'")
    assert stored == pytest.approx(20, abs=2)
    finish("motility", tmp_path / "out", *paths, species="mouse", control=["0.csv"])
    for name in ("tracks.csv", "windows.csv", "summary.json"):
        assert (
            portal.get(f"jobs/{job}/results/{name}").data == (tmp_path / "out" / name).read_bytes()
        )
    again = portal.queue("motility", paths[1:], {"species": "mouse", "model": f"job-{job}"})
    portal.worker.drain()
    assert portal.job(again)["summary"]["total"]["hyperactivated_percent"] == 2 * stored
    assert len(portal.get(f"jobs/{job}/inputs/1/marks").json["marks"]) == 50


def test_with_no_gate_and_no_control_the_column_is_empty_and_says_why(tmp_path):
    summary = finish("motility", tmp_path, save_tracks(tmp_path / "a.csv", 0, 5), species="cat")
    assert pd.read_csv(tmp_path / "tracks.csv")["hyperactivated"].isna().all()
    assert summary.total["hyperactivated_percent"] is None
    assert "not assessed" in " ".join(summary.notes)


def test_concentration(examples):
    found = tables("motility", *examples["motility"][0], **SETTINGS)
    sample = figures("motility", found, **SETTINGS, depth=20, dilution=2)
    millilitres = (640 - 18) * (480 - 18) * 0.5**2 * 20 / 1e12
    assert sample["concentration"] == pytest.approx(
        2 * sample["cells"] / millilitres / 1e6, rel=0.01
    )
    assert figures("motility", found, **SETTINGS)["concentration"] is None


def test_a_folder_of_frames_is_one_video(tmp_path):
    chamber = Chamber(np.random.default_rng(1), (200, 160), 0.5, 6)
    (tmp_path / "film").mkdir()
    for index in range(25):
        Image.fromarray(chamber.frame(index / 50)).save(tmp_path / f"film/{index}.png")
    gametrics(
        "motility", "film", *flags(SETTINGS), "--fps=50", "--out=out", cwd=tmp_path, check=True
    )
    videos = pd.read_csv(tmp_path / "out/videos.csv")
    assert videos[["file", "frames"]].to_numpy().tolist() == [["film", 25]]

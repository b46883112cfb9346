from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support.analysing import analyse, figures, finish, refusal, tables
from workers.formats.images import read_image
from workers.morphology import engine
from workers.morphology.locate import heads_at
from workers.morphology.shapes_as_text import Explanation
from workers.morphology.simulation.drawn_sperm import random_sperm
from workers.morphology.simulation.simulator import photograph, simulate
from workers.reports.drawing import direction
from workers.vision.points import match

HUMAN = {"species": "human"}


@pytest.fixture(scope="module")
def smear():
    return simulate(np.random.default_rng(100), (1100, 800), 45, 24, debris=0.5)


@pytest.fixture
def field(smear, tmp_path):
    Image.fromarray(smear.image).save(tmp_path / "field.png")
    return tmp_path / "field.png"


def test_simulated_heads_are_found_and_measured(smear, field):
    cells = tables("morphology", field, **HUMAN, mpp=0.1)["cells"]
    true, own = match(smear.heads[:, :2], cells[["x", "y"]].to_numpy(), 12)
    assert len(true) >= 0.9 * max(len(smear.heads), len(cells))
    measured = cells[["length_um", "width_um"]].to_numpy()[own]
    assert (
        np.nanmedian(np.abs(measured / (smear.heads[true, 2:4] * 0.1) - 1), axis=0) < 0.05
    ).all()


def test_heads_are_turned_to_point_one_way(smear):
    turns = [head.angle for head in heads_at(smear.image, smear.heads[:, :2])] - smear.heads[:, 4]
    assert np.mean(np.cos(turns) > 0.95) > 0.85


def test_with_no_scale_there_are_classes_but_no_lengths(smear, field):
    cells = tables("morphology", field, **HUMAN)["cells"]
    assert cells["label"].count() > len(smear.heads) / 2
    assert cells.filter(like="_um").isna().all(axis=None)
    assert cells["ellipticity"].median() == pytest.approx(
        np.median(smear.heads[:, 2] / smear.heads[:, 3]), rel=0.1
    )
    assert not cells["assessed"].str.contains("cephalous").any()


def test_cut_cells_are_listed_but_not_counted(smear, tmp_path):
    x = int(np.median(smear.heads[::2, 0].take([3])))
    Image.fromarray(smear.image[:, max(x - 8, 0) :]).save(tmp_path / "cut.png")
    found = tables("morphology", tmp_path / "cut.png", **HUMAN, mpp=0.1)
    cut, counts = found["cells"].query("excluded == 'edge'"), figures("morphology", found, **HUMAN)
    assert len(cut) > 0
    assert cut["label"].isna().all()
    assert counts["sperm"] + counts["non_sperm"] + counts["excluded"] == len(found["cells"])


def test_a_single_crop_gives_exactly_one_row(field):
    assert len(tables("morphology", field, **HUMAN, single=True)["cells"]) == 1


def test_a_blank_image(tmp_path):
    Image.new("RGB", (200, 200), "white").save(tmp_path / "blank.png")
    assert "blank" in refusal("morphology", tmp_path / "blank.png", **HUMAN)


def test_the_shipped_models_refuse_other_species(field):
    with pytest.raises(ValueError, match="only human"):
        tables("morphology", field, species="mouse")


def test_real_crops_go_through_the_path_that_trained_the_model(data):
    """These cells were trained on, so this checks the plumbing and is no measure of accuracy."""
    paths = sorted((data / "morphology/hushem/03_Pyriform").iterdir())
    cells = tables("morphology", *paths, **HUMAN, single=True, model="head-shape")["cells"]
    assert len(cells) == len(paths)
    assert (cells["label"] == "pyriform").mean() > 0.9


def drawn(folder, turns, mpp=0.1, **settings):
    """The row of one normal cell whose tail turns by so much at each fifth of a head."""
    rng = np.random.default_rng(3)
    cell = random_sperm(rng, np.array([560.0, 560.0]), 42, "normal")
    steps = direction(cell.angle + np.pi + np.cumsum(turns)) * 42 / 5
    cell = replace(cell, tail=np.vstack([cell.neck, cell.neck + steps.cumsum(0)]))
    Image.fromarray(photograph(rng, (1120, 1120), 42, [cell], 0).image).save(folder / "one.png")
    [row] = tables("morphology", folder / "one.png", **HUMAN, mpp=mpp, **settings)["cells"].to_dict(
        "records"
    )
    return row | {"defects": row["defects"] if isinstance(row["defects"], str) else ""}


def test_a_straight_tail_is_measured(tmp_path):
    row = drawn(tmp_path, np.zeros(50))
    assert row["tail_um"] == pytest.approx(42, rel=0.08)
    assert row["bend"] < 10
    assert "short tail" in row["assessed"]
    assert "tail" not in row["defects"]
    assert "bent" not in row["defects"]


@pytest.mark.parametrize(
    ("defect", "turns"),
    [("bent", [1.3] + [0] * 49), ("short tail", [0] * 17), ("coiled tail", [0] * 6 + [0.2] * 44)],
)
def test_defects_of_the_tail(tmp_path, defect, turns):
    assert defect in drawn(tmp_path, turns)["defects"].split("; ")


def test_limits_can_be_set_for_a_stain(tmp_path):
    assert "macrocephalous" in drawn(tmp_path, np.zeros(50), 0.135)["defects"]
    wider = "length=4,5-6,5; width=3-4.5"
    assert "macrocephalous" not in drawn(tmp_path, np.zeros(50), 0.135, limits=wider)["defects"]


def test_overlapping_cells_are_set_aside(tmp_path):
    rng = np.random.default_rng(1)
    one = random_sperm(rng, np.array([200.0, 200.0]), 44, "normal")
    other = random_sperm(rng, one.xy + direction(one.angle + np.pi / 2) * 27, 44, "normal")
    Image.fromarray(photograph(rng, (400, 400), 44, [one, other], 0).image).save(tmp_path / "a.png")
    cells = tables("morphology", tmp_path / "a.png", **HUMAN, mpp=0.1)["cells"]
    assert cells["excluded"].tolist() == ["overlap"] * 2


def test_a_bad_file_among_many_fails_alone(field, tmp_path, monkeypatch):
    sizes, run_batch = [], engine.run_batch

    def counted(pieces, parameters):
        rows = run_batch(pieces, parameters)
        sizes.append(len(pieces))
        return rows

    monkeypatch.setattr(engine, "run_batch", counted)
    paths = [tmp_path / f"{n}.png" for n in range(9)]
    for path in paths:
        Image.open(field).crop((300, 300, 500, 500)).save(path)
    paths[5].write_text("not an image")
    outcome = analyse("morphology", *paths, **HUMAN, single=True)
    assert list(outcome.errors) == ["5.png"]
    assert outcome.tables["cells"]["file"].tolist() == [f"{n}.png" for n in range(9) if n != 5]
    assert np.ptp(outcome.tables["cells"]["confidence"]) < 0.002
    assert sorted(sizes) == [1, 1, 2, 2, 2], "only the bad file's batch is run again singly"

    monkeypatch.setattr(engine, "run_batch", lambda *_: len(0))
    with pytest.raises(TypeError):
        analyse("morphology", *paths, **HUMAN, single=True)


def test_the_report_shows_what_drove_each_decision(field, tmp_path):
    summary = finish("morphology", tmp_path / "out", field, **HUMAN, model="head-shape")
    assert all((tmp_path / "out" / name).exists() for name in summary.plots)
    assert summary.plots
    assert (summary.total["tzi"], summary.details[0].rows[4][3]) == (None, "not assessed")
    cells = tables("morphology", field, **HUMAN, model="head-shape")["cells"]
    heat = np.mean([Explanation.read(text).heat for text in cells["explanation"].dropna()], axis=0)
    assert heat[1:3].mean() > 2 * heat[[0, -1]].mean()  # the head, not the background


def restained(image):
    density = -np.log((image + 1.0) / 256)
    return (256 * np.exp(-density[..., [1, 2, 0]] * (0.7, 0.9, 1.0)) * (0.95, 1, 0.85)).clip(0, 255)


CHANGES = {
    "another stain": restained,
    "grey": lambda image: image @ np.full((3, 3), 1 / 3),
    "a wider crop": lambda image: np.pad(image, ((45, 45), (45, 45), (0, 0)), "median"),
    "a tighter crop": lambda image: image[12:-12, 12:-12],
    "twice the size": lambda image: image.repeat(2, 0).repeat(2, 1),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("model", "folder"), [("head-shape", "hushem"), ("normality", "smids")])
def test_neither_stain_nor_crop_size_decides(data, tmp_path, model, folder, change):
    paths = sorted((data / "morphology" / folder).glob("*/*"))
    paths = paths[:: len(paths) // 80]
    changed = [tmp_path / f"{n}.png" for n in range(len(paths))]
    for path, copy in zip(paths, changed, strict=True):
        Image.fromarray(CHANGES[change](read_image(path)).astype(np.uint8)).save(copy)
    before, after = (
        tables("morphology", *each, **HUMAN, single=True, model=model)["cells"]["label"]
        for each in (paths, changed)
    )
    assert before.nunique() >= 3
    assert (before == after).mean() >= 0.88

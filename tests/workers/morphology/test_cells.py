import numpy as np
import pytest
from PIL import Image

from tests.support.analysing import figures, refusal, tables
from workers.morphology.align import outline_head
from workers.morphology.simulator import simulate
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
        np.nanmedian(np.abs(measured / (smear.heads[true, 2:4] * 0.1) - 1), axis=0) < 0.08
    ).all()


def test_heads_are_turned_to_point_one_way(smear):
    turns = [outline_head(smear.image, head[:2], head[2]).angle - head[4] for head in smear.heads]
    assert np.mean(np.cos(turns) > 0.95) > 0.8


def test_with_no_scale_there_are_classes_but_no_lengths(smear, field):
    cells = tables("morphology", field, **HUMAN)["cells"]
    assert cells["label"].count() > len(smear.heads) / 2
    assert cells["length_um"].isna().all()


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

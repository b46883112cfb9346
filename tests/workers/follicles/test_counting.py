import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.support.analysing import figures, refusal, tables
from tests.support.slides import SIDE, write_mrxs, write_tiff
from workers.follicles import detection
from workers.follicles.sections import Section
from workers.follicles.simulation.simulator import simulate
from workers.formats.images import read_image
from workers.vision.points import Tally, match

MPP = 0.5


@pytest.fixture(scope="module")
def ovary():
    return simulate(np.random.default_rng(100), (1600, 1400), MPP, 18, whole=True)


@pytest.fixture
def slide(ovary, tmp_path):
    return write_tiff(ovary.image, tmp_path / "ovary.tif", MPP)


def places(found):
    return found["follicles"][["x", "y"]].to_numpy()


def test_simulated_follicles_are_found_and_staged(ovary, slide):
    found, truth, tally = tables("follicles", slide, species="mouse"), ovary.follicles, Tally()
    tally.add(truth[:, :2], places(found), truth[:, 2] / 2)
    assert tally.true > 30
    assert tally.scores()["f1"] > 0.85
    true, own = match(truth[:, :2], places(found), truth[:, 2] / 2)
    ratio = found["follicles"]["diameter_um"].to_numpy()[own] / (truth[true, 2] * MPP)
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    counts = figures("follicles", found, species="mouse")
    assert counts["sections"] == 1
    assert counts["primordial"] == pytest.approx((truth[:, 3] == 0).sum(), rel=0.25)


def test_a_follicle_on_a_seam_counts_once(slide, monkeypatch):
    whole = places(tables("follicles", slide, species="mouse"))
    monkeypatch.setattr(detection, "TILE_PX", 200)
    tiled = places(tables("follicles", slide, species="mouse"))
    assert pdist(tiled).min() > 10
    assert len(match(whole, tiled, 6)[0]) >= 0.9 * max(len(whole), len(tiled))


def test_mrxs_coordinates_have_no_bounds_offset(ovary, slide, tmp_path):
    mrxs = write_mrxs(ovary.image, tmp_path / "ovary.mrxs", MPP, skip=(7, 4))
    plain, shifted = (places(tables("follicles", path, species="mouse")) for path in (slide, mrxs))
    assert len(match(plain, shifted - (7 * SIDE, 4 * SIDE), 6)[0]) >= 0.9 * len(plain)


def test_sections_are_numbered_in_reading_order(examples):
    [path], settings = examples["follicles"]
    found = tables("follicles", path, **settings)["follicles"]
    assert (found["section"] == found["x"] // 1800 + 1).all()
    assert set(found["section"]) == {1, 2, 3}


def test_a_missing_scale_is_asked_for(ovary, tmp_path):
    path = write_tiff(ovary.image, tmp_path / "ovary.tif")
    assert "--mpp" in refusal("follicles", path, species="mouse")
    assert len(tables("follicles", path, species="mouse", mpp="0,5")["follicles"]) > 30


def test_a_scan_that_is_too_coarse(slide):
    assert "too small to see" in refusal("follicles", slide, species="mouse", mpp=4)


def test_bare_glass_is_not_a_count_of_zero(tmp_path):
    path = write_tiff(np.full((900, 900, 3), 240, np.uint8), tmp_path / "glass.tif", MPP)
    assert "No tissue" in refusal("follicles", path, species="mouse")


def test_real_macaque_follicles(data, tmp_path):
    """The shipped model learned from this image, so this checks the path and not the accuracy."""
    image = read_image(data / "ovary" / "rhesus_cortex.jpg")
    found = tables("follicles", write_tiff(image, tmp_path / "r.tif", 0.338), species="macaque")
    model_labelled = np.array([(272, 292), (1218, 886)])
    assert len(match(model_labelled, places(found), 50)[0]) == 2
    assert len(found["follicles"]) <= 7


def test_pale_tissue_on_uneven_glass_is_searched(data):
    found = tables("follicles", data / "ovary/sucher_cat/cat_ovary.png", species="cat", mpp=4)
    largest = found["sections"].nlargest(1, "area_um2")["outline"].item()
    pale_places = np.array([(700, 560), (1200, 620), (1000, 800)])
    assert Section(1, json.loads(largest), 0, 0).contains(pale_places).all()

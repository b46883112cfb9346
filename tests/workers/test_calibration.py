"""Which scale and frame rate a file is read at, and that no file is counted twice."""

import json
import shutil

import numpy as np
import pytest

from tests.support.analysing import finish, learn
from tests.support.program import gametrics
from tests.support.slides import write_tiff
from tracker.errors import InputError
from workers.follicles import engine
from workers.follicles.simulation.simulator import simulate
from workers.motility.simulation.simulator import swimming_paths


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Both are scanned at 0.75 µm per pixel, but only the first says so."""
    folder = tmp_path_factory.mktemp("slides")
    images = (simulate(np.random.default_rng(n), (512, 512), 0.75, 18).image for n in (1, 2))
    return [
        write_tiff(image, folder / name, mpp)
        for image, name, mpp in zip(images, ("stated.tif", "bare.tif"), (0.75, None), strict=True)
    ]


def used(summary, name):
    return [tuple(getattr(each.calibration, name).model_dump().values()) for each in summary.files]


def test_a_scale_fills_the_gap_and_leaves_a_stated_one(slides, tmp_path):
    alone = finish("follicles", tmp_path / "a", slides[0], species="mouse")
    both = finish("follicles", tmp_path, *slides, species="mouse", mpp=0.5, override_mpp=False)
    assert both.files[0].figures == alone.files[0].figures
    assert used(both, "mpp") == [(pytest.approx(0.75), pytest.approx(0.75)), (None, 0.5)]
    assert "gave way to the 0.75 that one file states" in (tmp_path / "report.html").read_text()


def test_one_scale_for_slides_that_differ_is_refused_unless_it_is_insisted_on(slides, tmp_path):
    command = "follicles", *slides, "--species=mouse", "--mpp=0.5", f"--out={tmp_path}"
    refused = gametrics(*command)
    assert refused.returncode == 1
    assert "stated.tif: It states 0.75 µm per pixel and " in refused.stderr
    assert json.loads((tmp_path / "summary.json").read_text())["total"] is None
    assert "overrode the 0.75 that one file states" in gametrics(*command, "--override-mpp").stdout


def test_a_scale_overrides_slides_that_agree(slides, tmp_path):
    summary = finish("follicles", tmp_path, slides[0], species="mouse", mpp=0.5)
    assert used(summary, "mpp") == [(pytest.approx(0.75), 0.5)]
    assert finish("follicles", tmp_path, *slides, species="mouse", mpp=0.75).total


def test_training_refuses_one_scale_for_slides_that_differ(slides, tmp_path):
    for slide in slides:
        shutil.copy(slide, tmp_path)
        (tmp_path / f"{slide.stem}.csv").write_text("x,y\n250,250\n")
    with pytest.raises(InputError, match=r"stated\.tif: It states 0\.75"):
        learn("follicles", "evaluate", tmp_path / "out", tmp_path, species="mouse", mpp=0.5)


@pytest.mark.parametrize(("override", "rate"), [(None, 30), (True, 30), (False, 60)])
def test_a_frame_rate_overrides_or_fills_the_gap(examples, tmp_path, override, rate):
    [video], settings = examples["motility"]
    tracks = tmp_path / "tracks.csv"
    swimming_paths(np.random.default_rng(0), ["progressive"] * 5).to_csv(tracks)
    given = settings | {"fps": 30, "override_fps": override}
    summary = finish("motility", tmp_path / "out", video, tracks, **given)
    assert used(summary, "fps") == [pytest.approx((60, rate), rel=1e-3)] * 2
    assert [each.figures["fps"] for each in summary.files] == pytest.approx([rate] * 2, rel=1e-3)


@pytest.mark.parametrize("kind", ["follicles", "motility", "morphology"])
def test_a_file_under_two_names_gives_no_total(examples, tmp_path, kind):
    [path, *_], settings = examples[kind]
    copy = tmp_path / f"again{path.suffix}"
    shutil.copy(path, copy)
    summary = finish(kind, tmp_path / "out", path, copy, **settings)
    assert summary.total is None
    assert f"{copy.name} is a copy of {path.name}" in summary.no_total


def test_a_slide_that_is_replaced_while_it_is_read_gives_no_result(slides, tmp_path, monkeypatch):
    slide, run = tmp_path / "slide.tif", engine.run
    shutil.copy(slides[0], slide)

    def replace_and_run(*request):
        shutil.copy(slides[1], slide)
        return run(*request)

    monkeypatch.setattr(engine, "run", replace_and_run)
    summary = finish("follicles", tmp_path / "out", slide, species="mouse")
    assert summary.total is None
    assert "changed or moved while" in summary.files[0].error

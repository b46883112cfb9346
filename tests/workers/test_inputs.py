from pathlib import Path

import pytest
from PIL import Image

from workers.catalogue import ANALYSES
from workers.core.statistics import share
from workers.pipeline.inputs import gather


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return touch


def names(*typed):
    return [source.name for _, source in gather(ANALYSES["follicles"], typed, Path("scratch"))]


def test_a_folder_gives_its_slides_in_natural_order(make):
    make(
        "in/s10.TIF",
        "in/s2.mrxs",
        "in/s2/Data0.dat",
        "in/.DS_Store",
        "in/notes.txt",
        "in/LICENSE",
        "in/é/a.svs",
    )
    assert names("in") == ["s2.mrxs", "s10.TIF", "é/a.svs"]


def test_an_input_named_twice_counts_once(make):
    make("in/a.mrxs", "in/a/Slidedat.ini")
    assert names("in/a.mrxs", "in/a", "./in/a.mrxs", "in") == ["in/a.mrxs"]


def test_folders_that_hold_the_same_names(make):
    make("left/1.tif", "right/1.tif")
    assert names("left", "right") == ["left/1.tif", "right/1.tif"]


def test_a_folder_with_nothing_to_analyse(make):
    make("in/film.mp4")
    [(_, source)] = gather(ANALYSES["follicles"], ["in"], Path("scratch"))
    assert (source.name, source.problem) == ("in", "It holds no slides. Name another.")


@pytest.mark.parametrize(("count", "is_refused"), [(1, False), (2, True), (3, False)])
def test_some_of_a_videos_frames_do_not_stand_for_all(tmp_path, count, is_refused):
    for path in (frames := [tmp_path / f"{number}.png" for number in range(3)]):
        Image.new("L", (4, 4)).save(path)
    [(_, source)] = gather(ANALYSES["motility"], [*map(str, frames[:count])], tmp_path)
    assert ("2 of its 3 frames" in str(source.problem)) == is_refused == bool(source.problem)


def test_the_exact_interval_matches_the_who_manual():
    assert share("normal", "Normal", 8, 200).interval == (1.7, 7.7)

"""Which follicle a mark is about, in its own run and in later ones. A pixel is 1 µm wide."""

import json

import pandas as pd
import pytest

from workers.core.reviews import Review
from workers.follicles import checking
from workers.follicles.marking import ShownFollicles
from workers.follicles.reviewing import apply

SQUARE = [[-500, -500], [500, -500], [500, 500], [-500, 500]]
PRIMORDIAL, SECONDARY, ANTRAL = ("primordial", 18), ("secondary", 45), ("antral", 200)


def run(reviews, *found):
    """The result of a run that found follicles, each given as its x, stage and diameter."""
    rows = pd.DataFrame(found, columns=["x", "stage", "diameter_um"]).astype({"x": float})
    section = {"section": 1, "um_per_px": 1.0, "excluded": False, "outline": json.dumps(SQUARE)}
    tables = {
        "follicles": rows.assign(file="s", section=1, y=0.0, score=0.9),
        "sections": pd.DataFrame([section]).assign(file="s"),
    }
    return apply(tables, {"s": reviews} if reviews else {}, [])


def marked(found, *marks, before=()):
    shown = ShownFollicles(run(before, *found))
    return [*before, *(shown.tie(old_mark(*mark)) for mark in marks)]


def old_mark(x, value, size):
    """As releases up to 0.3.0 stored it."""
    return Review("ada", "mark", value, x, 0, size)


def counted(reviews, *found):
    rows = run(reviews, *found)["follicles"].query("~rejected").sort_values("x")
    return list(zip(rows["x"], rows["stage"], strict=True))


@pytest.mark.parametrize("x", [4, 15, 60])
def test_a_follicle_is_added_inside_a_larger_one(x):
    found = [(0, *ANTRAL)]
    reviews = marked(found, (x, *PRIMORDIAL))
    assert counted(reviews, *found) == [(0, "antral"), (x, "primordial")]
    reviews = marked(found, (0, "none", 200), before=reviews)
    assert counted(reviews, *found) == [(x, "primordial")]


def test_a_mark_at_the_very_centre_restages_whatever_its_size():
    found = [(0, *ANTRAL), (20, *PRIMORDIAL)]
    assert counted(marked(found, (0, "primary", 18)), *found) == [
        (0, "primary"),
        (20, "primordial"),
    ]


@pytest.mark.parametrize("follicle", [PRIMORDIAL, ("primary", 23), SECONDARY])
def test_an_added_follicle_counts_once_when_a_later_run_finds_it(follicle):
    first, second = [(300, *ANTRAL)], [(17, *follicle), (300, *ANTRAL)]
    reviews = marked(first, (0, *follicle))
    assert counted(reviews, *second) == [(17, follicle[0]), (300, "antral")]

    reviews = marked(second, (17, "none", follicle[1]), before=reviews)
    assert counted(reviews, *second) == counted(reviews, *first) == [(300, "antral")]


def test_an_added_follicle_stays_apart_from_the_neighbour_that_was_shown():
    reviews = marked([(17, *PRIMORDIAL)], (0, *PRIMORDIAL))
    for x in (17, 14):
        assert counted(reviews, (x, *PRIMORDIAL)) == [(0, "primordial"), (x, "primordial")]
    assert [x for x, _ in counted(reviews, (-12, *PRIMORDIAL), (15, *PRIMORDIAL))] == [-12, 15]


def test_a_click_that_lay_nearer_to_a_neighbour_still_means_its_own_follicle():
    first, second = [(-14, *PRIMORDIAL)], [(-14, *PRIMORDIAL), (17, *PRIMORDIAL)]
    reviews = marked(second, (17, "primary", 18), before=marked(first, (0, *PRIMORDIAL)))
    assert counted(reviews, *second) == [(-14, "primordial"), (17, "primary")]


def test_one_new_detection_stands_for_only_one_of_two_added_neighbours():
    reviews = marked([(300, *ANTRAL)], (0, *PRIMORDIAL), (17, "primary", 18))
    assert counted(reviews, (10, *PRIMORDIAL)) == [(0, "primordial"), (10, "primary")]


def test_a_removal_spares_a_neighbour_that_is_newly_found():
    reviews = marked([(0, *PRIMORDIAL)], (0, "none", 18))
    assert counted(reviews, (15, *PRIMORDIAL)) == [(15, "primordial")]
    assert counted(reviews, (5, *PRIMORDIAL)) == []


def test_two_rings_on_one_large_follicle_are_judged_apart():
    found = [(0, *ANTRAL), (40, *ANTRAL)]
    assert counted(marked(found, (0, "none", 200), (40, *ANTRAL)), *found) == [(40, "antral")]

    region = Review("ada", "region", "", 0, 0, 0, path=SQUARE)
    confirmed = ShownFollicles(run([], *found)).confirmations(region)
    assert len(counted([*confirmed, region], *found)) == 2


def test_marks_from_earlier_releases_keep_their_meaning():
    found = [(0, *PRIMORDIAL), (100, *SECONDARY)]
    reviews = [old_mark(12, *PRIMORDIAL), old_mark(100, "none", 45), old_mark(104, "primary", 45)]
    assert counted(reviews, *found) == [(0, "primordial"), (12, "primordial"), (100, "primary")]
    assert counted([old_mark(0, *SECONDARY)], (17, *SECONDARY)) == [(17, "secondary")]


def test_a_guided_check_takes_a_follicle_inside_a_ring_for_a_missed_one():
    drawn = checking.Drawn(
        counts={"antral": 1},
        all_fields=1,
        detections=[checking.Detection(slide="s", x=0, y=0, size=200, stage="antral")],
        fields=[checking.Field(slide="s", x=-180, y=-180, side=360, found=[(0, 0, 200)])],
    )
    reviews = marked([(0, *ANTRAL)], (0, *ANTRAL), (12, *SECONDARY))
    reviews.append(Review("ada", "region", "", 0, 0, 0, path=SQUARE))
    assert checking.answers(drawn, {"s": reviews}) == checking.Answers(
        ["antral"], [{"secondary": 1}]
    )

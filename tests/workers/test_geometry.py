"""Properties of tiling, seams and coordinates."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from workers.core.images import resize, rotated_crop
from workers.follicles import detection, outlines
from workers.follicles.sections import Section
from workers.formats.slides import Box
from workers.reports.drawing import blob, direction
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.points import Points, match, suppress

SEEDS = st.integers(0, 10**6)
PLANE = Box(0, 0, 1200, 1200)


def section(rng):
    outline = 600 + blob(rng, 0.2, 0.08) * rng.uniform(100, 380)
    return Section(1, outline.astype(int).tolist(), 4, 1)


def centre_of_light(image):
    moments = cv2.moments(image)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def spot(xy, shape):
    rows, columns = np.indices(shape)
    return np.exp(-((columns - xy[0]) ** 2 + (rows - xy[1]) ** 2) / 72).astype(np.float32)


@given(SEEDS, st.integers(60, 900))
def test_tiles_hold_every_point_of_a_section_once(seed, side):
    tissue = section(rng := np.random.default_rng(seed))
    xy = rng.integers(0, 1200, (300, 2))
    xy, tiles = xy[outlines.inside(tissue.outline, xy)], np.array(tissue.tiles(PLANE, side))
    inside = (xy[:, None] >= tiles[:, :2]) & (xy[:, None] < tiles[:, :2] + tiles[:, 2:])
    assert (inside.all(2).sum(1) == 1).all()


@given(SEEDS, st.integers(50, 700), st.floats(0.6, 3))
def test_a_follicle_is_found_once_and_in_place_wherever_the_seams_fall(seed, tile_px, downsample):
    """The network is replaced by one that sees the truth, a little differently in each tile."""
    tissue, size = section(rng := np.random.default_rng(seed)), 24 * downsample
    truth = suppress(Points.known([(*xy, size, 0) for xy in rng.uniform(0, 1200, (400, 2))]), size)
    truth = truth[outlines.inside(tissue.outline, truth.xy)]

    class Slide:
        plane = PLANE

        def read(self, box, downsample):
            image = np.zeros([round(length / downsample) for length in box[:1:-1]]).view(Seen)
            zoom = np.divide(image.shape[::-1], box[2:])
            image.points = Points.known(
                np.column_stack([truth.xy - box[:2], truth.size, truth.label])
            ).scaled(zoom)
            return image

    class Seen(np.ndarray):
        pass

    def propose(_, image):
        found = image.points[
            ((image.points.xy >= 0) & (image.points.xy < image.shape[::-1])).all(1)
        ]
        found.xy[:] += np.random.default_rng(image.shape).uniform(-0.5, 0.5, found.xy.shape)
        return found

    model = Model(Manifest.model_construct(object_px=24, threshold=0.5), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detection, "_propose", propose)
        patch.setattr(detection, "TILE_PX", tile_px)
        found = detection.scan_section(model, Slide(), tissue, size, lambda _: None)
    assert len(found) == len(truth) == len(match(truth.xy, found.xy, downsample)[0])


@given(SEEDS, st.integers(60, 400), st.integers(60, 400))
def test_points_follow_their_image_when_it_is_resized(seed, width, height):
    xy = np.random.default_rng(seed).uniform(40, 80, 2)
    moved = Points.known([*xy, 1, 0]).scaled((width / 120, height / 120)).xy[0]
    assert centre_of_light(resize(spot(xy, (120, 120)), width, height)) == pytest.approx(
        moved, abs=0.15
    )


@given(SEEDS, st.floats(0, 6.28), st.floats(0.3, 1.5))
def test_a_view_is_centred_and_turned_as_it_says(seed, angle, zoom):
    centre = np.random.default_rng(seed).uniform(80, 120, 2)
    seen = rotated_crop(spot(centre + 12 * direction(angle), (200, 200)), centre, angle, zoom, 104)
    assert centre_of_light(seen) == pytest.approx((51.5 + 12 * zoom, 51.5), abs=0.15)


@given(SEEDS)
def test_splitting_and_merging_keep_the_area(seed):
    outline = np.array(section(rng := np.random.default_rng(seed)).outline)
    line = 600 + np.array([[0, 0], direction(rng.uniform(0, 7))]) * 50
    halves = outlines.clipped(outline, line), outlines.clipped(outline, line[::-1])
    assert sum(map(outlines.area, halves)) == pytest.approx(outlines.area(outline), rel=0.01)
    assert outlines.area(outlines.bridged(outline, outline + 2000)) == 2 * outlines.area(outline)


SQUARE = np.array([[0, 0], [100, 0], [100, 100], [0, 100]])
RING = outlines.bridged(SQUARE, SQUARE[::-1] // 2 + 25)
AWKWARD = {
    "merged": (outlines.bridged(SQUARE, SQUARE + (300, 0)), 20_000),
    "merged against its winding": (outlines.bridged(SQUARE, SQUARE[::-1] + (300, 0)), 20_000),
    "touching at a corner": (outlines.bridged(SQUARE, SQUARE + 100), 20_000),
    "with a hole": (RING, 7500),
    "with a spike": (np.vstack([SQUARE, [[-50, 150], [0, 100]]]), 10_000),
}


@pytest.mark.parametrize(("outline", "area"), AWKWARD.values(), ids=AWKWARD)
def test_an_outline_that_is_not_a_valid_polygon_is_measured_and_split(outline, area):
    xy = np.mgrid[-100:500:5, -100:300:5].reshape(2, -1).T + (2.5, 1.5)
    is_tissue = outlines.inside(outline, xy)
    assert outlines.area(outline) == area == 25 * is_tissue.sum()
    for line in np.array([[[0, 90], [7, 90]], [[7, 90], [0, 90]]]):
        half, wanted = outlines.clipped(outline, line), is_tissue & (outlines.side_of(line, xy) > 0)
        assert (outlines.inside(half, xy) == wanted).all()
        assert outlines.area(half) == 25 * wanted.sum()


@pytest.mark.parametrize("line", [[[50, 50], [50, 50]], [[0, -9], [1, -9]], [[0, 0], [1, 0]]])
def test_a_line_that_cuts_nothing_off_leaves_no_corners(line):
    assert not len(outlines.clipped(SQUARE, np.array(line)))


def test_an_outline_of_two_corners_holds_what_is_within_its_slack():
    xy = np.array([[5, 1], [5, 3]])
    assert outlines.inside([[0, 0], [9, 0]], xy, 2).tolist() == [True, False]


@given(SEEDS, st.integers(30, 900))
def test_the_grid_of_a_check_leaves_out_no_tissue(seed, side):
    outline = section(rng := np.random.default_rng(seed)).outline
    xy = rng.uniform(0, 1200, (300, 2))
    squares = {(int(x), int(y)) for x, y in xy[outlines.inside(outline, xy)] // side}
    assert squares <= outlines.squares(outline, side)


@given(SEEDS, st.floats(1, 30))
def test_suppression_leaves_no_two_points_near(seed, radius):
    rng = np.random.default_rng(seed)
    points = Points(rng.uniform(0, 100, (60, 2)), *np.ones((2, 60)), rng.random(60))
    assert pdist(suppress(points, radius).xy).min() > radius

"""Trace each tail from its neck: a beam search for the smoothest line darker than both sides."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from workers.core.images import rescale
from workers.core.types import Array
from workers.morphology.outline import Head
from workers.reports.drawing import direction

_HEAD_PX, _STEP_PX = 30, 6
"""The image is rescaled to this head length, and searched in steps of this length."""
_LONGEST_HEADS = 13.5
_BEAM = 40
_TURNS = np.array([-0.6, -0.35, -0.17, -0.06, 0, 0.06, 0.17, 0.35, 0.6], np.float32)
_STIFFNESS, _STEADINESS = 14.0, 0.7
"""The cost of a squared turn, and the share of it charged to changes of curvature instead."""
_GAIN, _DARKER, _FAINTER = 0.3, 0.1, 0.35
"""The reward for a step along a line, and its slopes against log contrast if dark or faint."""
_DARKENING, _COVERED, _OVERLONG = 0.5, 0.6, 0.75
"""The costs of a step onto a darker line, under a head, and past a usual tail's length."""
_USUAL_HEADS, _SIDES_PX, _ABOVE_NOISE = 10.5, 4.7, 1.8
_MAX_SCORE_DROP = 5.0
"""A path whose score falls this far below its best has run off the end of its tail."""
_MIN_CONTRAST = 0.004
"""Lines with a lower optical density than this are treated as camera noise."""


@dataclass(frozen=True)
class Tail:
    """A traced tail, in the photograph's pixels."""

    path: Array
    """The points from the neck to the tip, or the neck alone if no tail was found."""
    is_whole: bool
    """False if the tail runs out of the field, or under a head."""
    ends_bluntly: bool
    """Whether it is still dark at its tip with nothing beyond, unlike a trace that was lost."""

    @property
    def length(self) -> float:
        return float(np.hypot(*np.diff(self.path, axis=0).T).sum())

    @property
    def straightness(self) -> float:
        """The tail's greatest distance from the neck, as a share of its length."""
        return float(np.hypot(*(self.path - self.path[0]).T).max() / self.length)

    def bend(self, head: Head) -> float:
        """Return the angle in degrees between the head's axis and the start of the tail."""
        chord = self.path[1:6].mean(0) - self.path[0]
        cosine = -chord @ direction(head.angle) / np.hypot(*chord)
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def trace_tails(image: Array, heads: Sequence[Head], head_px: float) -> list[Tail]:
    """Trace a tail for each head. `head_px` is the length of a typical head."""
    if not heads:
        return []
    zoom = _HEAD_PX / head_px
    grey = cv2.cvtColor(rescale(image, zoom).astype(np.float32), cv2.COLOR_RGB2GRAY)
    density = -cv2.log(cv2.GaussianBlur(grey, (0, 0), 0.9) + 1)
    covered = np.zeros(density.shape, np.uint8)
    for head in heads:
        cv2.fillPoly(covered, [np.rint((head.outline + 0.5) * zoom - 0.5).astype(np.int32)], 1)
    necks = (np.array([head.neck for head in heads]) + 0.5) * zoom - 0.5
    paths = _search(density, covered, necks, np.array([head.angle for head in heads]) + np.pi)

    # Near the edge or a head, a tail that seems to end may only be hidden.
    hidden = cv2.dilate(covered, np.ones((17, 17), np.uint8), borderValue=1)
    tails = []
    for path in paths:
        x, y = np.clip(path[-1].round(), 0, np.array(hidden.shape[::-1]) - 1).astype(int)
        tails.append(Tail((path + 0.5) / zoom - 0.5, not hidden[y, x], _is_blunt(density, path)))
    return tails


def _search(density: Array, covered: Array, necks: Array, angles: Array) -> list[Array]:
    noise = 1.48 * np.median(np.abs(np.diff(density[::4, ::4], 2, axis=1))) / 2
    min_contrast = max(_ABOVE_NOISE * float(noise), _MIN_CONTRAST)
    first = np.linspace(-1.9, 1.9, _BEAM)
    count = len(necks)
    xy = np.repeat(necks[:, None], _BEAM, 1).astype(np.float32)
    heading = (angles[:, None] + first).astype(np.float32)
    score = np.tile(-0.5 * first**2, (count, 1))
    best, curvature = np.full_like(score, -1.0), np.zeros_like(score)
    cells, recent = np.arange(count)[:, None], np.full_like(score, 2.0)
    history, top, lengths = [], np.zeros(count), np.zeros(count, int)

    for step in range(round(_LONGEST_HEADS * _HEAD_PX / _STEP_PX)):
        headings = (heading[..., None] + _TURNS).reshape(count, -1)
        parents = np.arange(headings.shape[1]) // len(_TURNS)
        turns = np.tile(_TURNS, _BEAM)
        places = xy[:, parents] + direction(headings) * _STEP_PX
        contrast = _contrast(density, places, headings, np.interp(step, (3, 9), (7, _SIDES_PX)))
        strength = np.log(np.maximum(contrast / min_contrast, np.exp(-1.5)))
        gain = np.minimum(_FAINTER * strength, _GAIN + _DARKER * strength)
        # A tail only grows fainter, so a darker line belongs to another cell.
        gain -= _DARKENING * np.clip(strength - recent[:, parents] - 0.3, 0, 1) * (step > 3)
        gain[_sample(covered, places) > 0] = -_COVERED if step else -1
        is_out = np.isnan(strength)
        gain[is_out] = _GAIN
        gain -= _OVERLONG * (step * _STEP_PX > _USUAL_HEADS * _HEAD_PX)
        # A steady curve costs less than a corner, so that loops are followed and crossings passed.
        cost = (1 - _STEADINESS) * turns**2 + _STEADINESS * (turns - curvature[:, parents]) ** 2
        scores = score[:, parents] + gain - _STIFFNESS * cost * (1 if step > 1 else 0.3)
        scores[scores < best[:, parents] - _MAX_SCORE_DROP] = -np.inf

        kept = _best_distinct(scores, places, headings)
        xy, heading, score = places[cells, kept], headings[cells, kept], scores[cells, kept]
        curvature = 0.5 * curvature[cells, parents[kept]] + 0.5 * turns[kept]
        recent = 0.75 * recent[cells, parents[kept]] + 0.25 * np.nan_to_num(strength[cells, kept])
        best = np.maximum(best[cells, parents[kept]], score)
        history.append((xy, parents[kept]))
        lengths[score[:, 0] > top] = step + 1
        top = np.maximum(top, score[:, 0])
        if np.isinf(score[:, 0]).all():
            break

    paths = []
    for cell, steps in enumerate(lengths):
        path, place = [], 0
        for places, parents in reversed(history[:steps]):
            path.append(places[cell, place])
            place = parents[cell, place]
        full_path = np.array([necks[cell], *reversed(path)])
        inside = ((full_path >= 0) & (full_path < density.shape[::-1])).all(1)
        paths.append(full_path[: max(np.cumprod(inside).sum(), 1)])
    return paths


def _best_distinct(scores: Array, places: Array, headings: Array) -> Array:
    """Pick each cell's best candidates. Near copies go last, so that rival paths survive."""
    x, y = np.moveaxis(np.floor(places * 0.4), -1, 0).astype(float)
    turns = headings / (2 * np.pi)
    keys = (x * 2**16 + y) * 64 + np.floor((turns - np.floor(turns)) * 42)
    order = np.argsort(keys * 1024 - np.maximum(scores, -500), axis=1)  # by key, the best first
    is_copy = np.zeros(scores.shape, bool)
    repeated = np.diff(np.take_along_axis(keys, order, 1), axis=1) == 0
    np.put_along_axis(is_copy, order[:, 1:], repeated, 1)
    return np.argsort(np.where(is_copy, np.inf, -scores), axis=1)[:, :_BEAM]


def _contrast(density: Array, places: Array, headings: Array, reach_px: float) -> Array:
    """Measure how much darker each step is than both sides, so that a mere edge scores low."""
    along = direction(headings)
    across = along[..., ::-1] * np.array([-reach_px, reach_px], np.float32)
    line = [places, places - 2 * along, places - 4 * along]
    left, middle, right = (
        sum(_sample(density, at + side) for at in line) / 3 for side in (-across, 0, across)
    )
    return np.asarray(middle - 0.75 * np.maximum(left, right) - 0.25 * np.minimum(left, right))


def _sample(image: Array, places: Array) -> Array:
    """Sample at places of shape (row, column, 2). Outside a float image, the value is NaN."""
    outside = np.nan if image.dtype == np.float32 else 0
    return cv2.remap(
        image, np.asarray(places, np.float32), None, cv2.INTER_LINEAR, borderValue=outside
    )


def _is_blunt(density: Array, path: Array) -> bool:
    if len(path) < 8:
        return False
    steps = np.diff(path, axis=0)
    headings = np.arctan2(steps[:, 1], steps[:, 0])
    contrast = _contrast(density, path[None, 1:], headings[None], _SIDES_PX)[0]
    fan = np.repeat(headings[-1] + np.linspace(-1.2, 1.2, 13)[:, None], 3, axis=1)
    ahead = path[-1] + direction(fan) * _STEP_PX * np.array([1.5, 2.5, 3.5])[:, None]
    beyond = _contrast(density, ahead, fan, _SIDES_PX).mean(1).max()
    tip = np.median(contrast[-5:-1])
    return bool(tip > 0.6 * np.median(contrast[len(contrast) // 2 :]) and beyond < 0.25 * tip)

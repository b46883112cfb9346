"""A guided check: from a random sample of detections and of fields to a corrected count.

The true count is the detections that are right, plus the follicles that were missed. Detections
are drawn within each stage. Fields are drawn from a grid over all counted tissue.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.random import Generator
from pydantic import BaseModel
from scipy.special import betaincinv, gammaincinv

from workers.core.data import Tables
from workers.core.reviews import Review, found_at, places
from workers.follicles import outlines
from workers.follicles.reviewing import NONE
from workers.follicles.summary import counted_follicles, counted_sections

ANY = "follicles"
_FIELD_IN_FOLLICLES, _FEWEST_OF_A_STAGE = 20, 10


class Detection(BaseModel):
    slide: str
    x: float
    y: float
    size: float
    stage: str


class Field(BaseModel):
    slide: str
    x: int
    y: int
    side: int
    found: list[tuple[float, float, float]]
    """The place and size of each detection in it or near it."""

    @property
    def corners(self) -> list[list[float]]:
        steps = ((0, 0), (1, 0), (1, 1), (0, 1))
        return [[self.x + self.side * right, self.y + self.side * down] for right, down in steps]


class Drawn(BaseModel):
    counts: dict[str, int]
    """All detections, by stage."""
    all_fields: int
    detections: list[Detection]
    fields: list[Field]


def draw(
    slides: Mapping[str, Tables], primordial_um: float, wanted: tuple[int, int], rng: Generator
) -> Drawn:
    """`slides` have their reviews applied, but what is drawn is the model's own output."""
    rows = pd.concat(predictions(tables).assign(slide=key) for key, tables in slides.items())
    detections = []
    for _, own in rows.groupby("stage"):
        count = min(max(round(wanted[0] * len(own) / len(rows)), _FEWEST_OF_A_STAGE), len(own))
        chosen = own.sample(count, random_state=rng).to_dict("records")
        detections += [Detection.model_validate(row) for row in chosen]

    grid: list[tuple[str, int, int, int]] = []
    for key, tables in slides.items():
        side = round(_FIELD_IN_FOLLICLES * primordial_um / tables["sections"]["um_per_px"].iloc[0])
        counted = counted_sections(tables)["outline"]
        squares = {
            square for text in counted for square in outlines.squares(json.loads(text), side)
        }
        grid += [(key, column * side, row * side, side) for column, row in sorted(squares)]
    fields = []
    for index in sorted(rng.choice(len(grid), min(wanted[1], len(grid)), replace=False)):
        key, x, y, side = grid[index]
        found = slides[key]["follicles"].dropna(subset="predicted")[["x", "y", "size"]].to_numpy()
        near = found[(np.abs(found[:, :2] - (x + side / 2, y + side / 2)) < side * 0.7).all(1)]
        fields.append(Field(slide=key, x=x, y=y, side=side, found=near.tolist()))
    return Drawn(
        counts=Counter(rows["stage"]),
        all_fields=len(grid),
        detections=[detections[index] for index in rng.permutation(len(detections))],
        fields=fields,
    )


def predictions(tables: Tables) -> pd.DataFrame:
    """What the model found in the sections that count, whatever people said of it."""
    rows = counted_follicles(tables).dropna(subset="predicted")
    return rows.assign(stage=rows["predicted"])[["x", "y", "size", "stage"]]


@dataclass(frozen=True)
class Tally:
    """What the model found in some tissue, and all that people have said of it."""

    found: Mapping[str, int]
    """By the stage that the model gave."""
    judged: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By that stage and a person's verdict."""
    added: Counter[str] = field(default_factory=Counter)


def tally(slides: Iterable[Tables]) -> Tally:
    rows = pd.concat(map(counted_follicles, slides))
    found, added = rows.dropna(subset="predicted"), rows[rows["predicted"].isna()]
    judged = found[found["reviewed"]]
    verdicts = zip(judged["predicted"], judged["stage"], strict=True)
    return Tally(Counter(found["predicted"]), Counter(verdicts), Counter(added["stage"]))


def _is_of(target: str, verdict: str | None) -> bool:
    return verdict == target or (target == ANY and verdict != NONE)


@dataclass(frozen=True)
class Answers:
    stages: list[str | None]
    """What each detection turned out to be, or None while nobody has said."""
    missed: list[Counter[str] | None]
    """For each field, the follicles that the model missed there."""

    @property
    def is_complete(self) -> bool:
        return None not in self.stages and None not in self.missed


def answers(drawn: Drawn, reviews: Mapping[str, Sequence[Review]]) -> Answers:
    """Answers are ordinary reviews, so work done before the check is not asked for again."""
    marks = {key: [place.latest for place in places(own)] for key, own in reviews.items()}
    regions = {key: [r.path for r in own if r.what == "region"] for key, own in reviews.items()}

    def stage(detection: Detection) -> str | None:
        own, xy = marks.get(detection.slide, []), np.array([[detection.x, detection.y]])
        if len(here := np.flatnonzero(found_at(own, xy, np.array([detection.size])) == 0)):
            return str(own[here[-1]].value)
        is_searched = any(outlines.inside(path, xy)[0] for path in regions.get(detection.slide, []))
        return NONE if is_searched else None

    def missed(square: Field) -> Counter[str] | None:
        corners = np.array(square.corners)
        if not any(
            outlines.inside(path, corners, 1).all() for path in regions.get(square.slide, [])
        ):
            return None
        own = [
            mark
            for mark in marks[square.slide]
            if mark.value != NONE and 0 <= mark.x - square.x < square.side > mark.y - square.y >= 0
        ]
        found = np.reshape(square.found, (-1, 3))
        at = found_at(own, found[:, :2], found[:, 2])
        return Counter(mark.value for mark, index in zip(own, at, strict=True) if index < 0)

    return Answers([*map(stage, drawn.detections)], [*map(missed, drawn.fields)])


@dataclass(frozen=True)
class Estimate:
    """A value, and how far its 95% interval reaches below and above it."""

    value: float = 0
    below: float = 0
    above: float = 0

    def __add__(self, other: "Estimate") -> "Estimate":
        """Independent errors add in squares (the method of variance recovery)."""
        reach = np.hypot((self.below, self.above), (other.below, other.above))
        return Estimate(self.value + other.value, *map(float, reach))

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.below * factor, self.above * factor)

    def within(self, least: float, most: float) -> "Estimate":
        """Moved, and its interval cut, to lie between limits that are known for certain."""
        value = min(max(self.value, least), most)
        return Estimate(value, min(self.below, value - least), min(self.above, most - value))

    @property
    def interval(self) -> tuple[float, float]:
        return max(self.value - self.below, 0), self.value + self.above


@dataclass(frozen=True)
class Check:
    drawn: Drawn
    answers: Answers

    def right(self, target: str, tissue: Tally) -> Estimate:
        """How many of these detections are follicles of the target stage, by Jeffreys's limits."""
        total = Estimate()
        for stage, everyone in self.drawn.counts.items():
            pairs = zip(self.drawn.detections, self.answers.stages, strict=True)
            said = [answer for detection, answer in pairs if detection.stage == stage]
            hits = sum(_is_of(target, answer) for answer in said)
            share, shape = hits / len(said), (hits + 0.5, len(said) - hits + 0.5)
            low, high = betaincinv(*shape, (0.025, 0.975))
            unseen = (1 - len(said) / everyone) ** 0.5
            own = Estimate(share, max(share - low, 0) * unseen, max(high - share, 0) * unseen)
            # Within one sample of several, the cells that are right also vary by chance.
            count = tissue.found.get(stage, 0)
            chance = 1.96 * (count * share * (1 - share) * max(1 - count / everyone, 0)) ** 0.5
            judged = {verdict: n for (of, verdict), n in tissue.judged.items() if of == stage}
            least = sum(n for verdict, n in judged.items() if _is_of(target, verdict))
            most = least + count - sum(judged.values())
            total += (own * count + Estimate(0, chance, chance)).within(least, most)
        return total

    def missed(self, target: str) -> Estimate:
        """Poisson limits, widened by as much as the misses crowd into some fields."""
        seen = np.array(
            [
                (own.total() if target == ANY else own[target]) if own else 0
                for own in self.answers.missed
            ]
        )
        count, total = len(seen), float(seen.sum())
        crowding = max(float(seen.var(ddof=1) / seen.mean()), 1) if total and count > 1 else 1
        low = crowding * gammaincinv(total / crowding, 0.025) if total else 0
        high = crowding * gammaincinv(total / crowding + 1, 0.975)
        unseen = (1 - count / self.drawn.all_fields) ** 0.5
        own = Estimate(total, (total - low) * unseen, (high - total) * unseen)
        return own * (self.drawn.all_fields / count)

    def corrected(self, target: str, tissue: Tally | None = None) -> Estimate:
        """For the whole group, or for some of its `tissue`, which has its share of the misses.

        People correct the errors that they notice, which are no random sample. Their corrections
        are therefore not added to the errors that the check estimates, but set a floor to them.
        """
        tissue = tissue or Tally(self.drawn.counts)
        stages = [target] if self.drawn.counts.get(target) else list(self.drawn.counts)
        everyone = sum(self.drawn.counts[stage] for stage in stages)
        share = sum(tissue.found.get(stage, 0) for stage in stages) / everyone if everyone else 1
        missed = self.missed(target) * share
        chance = 1.96 * (missed.value * max(1 - share, 0)) ** 0.5
        added = sum(count for stage, count in tissue.added.items() if _is_of(target, stage))
        missed = (missed + Estimate(0, chance, chance)).within(added, np.inf)
        return self.right(target, tissue) + missed

    def precision(self) -> Estimate:
        everyone = sum(self.drawn.counts.values())
        return self.right(ANY, Tally(self.drawn.counts)) * (1 / max(everyone, 1))

    def recall(self) -> Estimate:
        right, missed = self.right(ANY, Tally(self.drawn.counts)).value, self.missed(ANY)
        value, high, low = (right / ((right + n) or 1) for n in (missed.value, *missed.interval))
        return Estimate(value, value - low, high - value)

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
from workers.core.reviews import NOTHING, Review, group_marks, match_marks
from workers.follicles import outlines
from workers.follicles.summary import counted_follicles, counted_sections

ANY = "follicles"
"""In place of a stage, this stands for follicles of every stage."""
_FIELD_SIDE = 20  # in diameters of a primordial follicle
_FEWEST_OF_A_STAGE = 10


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
    """The number of detections of each stage in the whole group."""
    all_fields: int
    detections: list[Detection]
    fields: list[Field]


def draw(
    slides: Mapping[str, Tables], primordial_um: float, wanted: tuple[int, int], rng: Generator
) -> Drawn:
    """Sample the `wanted` numbers of detections and fields from the models' unreviewed output."""
    rows = pd.concat(predictions(tables).assign(slide=key) for key, tables in slides.items())
    detections = []
    for _, of_stage in rows.groupby("stage"):
        count = min(
            max(round(wanted[0] * len(of_stage) / len(rows)), _FEWEST_OF_A_STAGE), len(of_stage)
        )
        chosen = of_stage.sample(count, random_state=rng).to_dict("records")
        detections += [Detection.model_validate(row) for row in chosen]

    grid: list[tuple[str, int, int, int]] = []
    for key, tables in slides.items():
        side = round(_FIELD_SIDE * primordial_um / tables["sections"]["um_per_px"].iloc[0])
        counted = counted_sections(tables)["outline"]
        squares = {
            square for text in counted for square in outlines.squares(json.loads(text), side)
        }
        grid += [(key, column * side, row * side, side) for column, row in sorted(squares)]
    fields = []
    for index in sorted(rng.choice(len(grid), min(wanted[1], len(grid)), replace=False)):
        key, x, y, side = grid[index]
        circles = slides[key]["follicles"].dropna(subset="predicted")[["x", "y", "size"]].to_numpy()
        near = circles[(np.abs(circles[:, :2] - (x + side / 2, y + side / 2)) < side * 0.7).all(1)]
        fields.append(Field(slide=key, x=x, y=y, side=side, found=near.tolist()))
    return Drawn(
        counts=Counter(rows["stage"]),
        all_fields=len(grid),
        detections=[detections[index] for index in rng.permutation(len(detections))],
        fields=fields,
    )


def predictions(tables: Tables) -> pd.DataFrame:
    """The detections in the counted sections, with the stage that the model gave them."""
    rows = counted_follicles(tables).dropna(subset="predicted")
    return rows.assign(stage=rows["predicted"])[["x", "y", "size", "stage"]]


@dataclass(frozen=True)
class Tally:
    """The number of detections in some tissue, and of the reviews that were made there."""

    found: Mapping[str, int]
    """Detections, by predicted stage."""
    judged: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Reviewed detections, by predicted stage and verdict."""
    added: Counter[str] = field(default_factory=Counter)


def tally(slides: Iterable[Tables]) -> Tally:
    rows = pd.concat(map(counted_follicles, slides))
    detected, added = rows.dropna(subset="predicted"), rows[rows["predicted"].isna()]
    judged = detected[detected["reviewed"]]
    verdicts = zip(judged["predicted"], judged["stage"], strict=True)
    return Tally(Counter(detected["predicted"]), Counter(verdicts), Counter(added["stage"]))


def _is_of(target: str, verdict: str | None) -> bool:
    return verdict == target or (target == ANY and verdict != NOTHING)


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
    marks = {key: [place.latest for place in group_marks(made)] for key, made in reviews.items()}
    regions = {key: [r.path for r in made if r.what == "region"] for key, made in reviews.items()}

    def stage(detection: Detection) -> str | None:
        on_slide, xy = marks.get(detection.slide, []), np.array([[detection.x, detection.y]])
        if len(
            matching := np.flatnonzero(match_marks(on_slide, xy, np.array([detection.size])) == 0)
        ):
            return str(on_slide[matching[-1]].value)
        is_searched = any(outlines.inside(path, xy)[0] for path in regions.get(detection.slide, []))
        return NOTHING if is_searched else None

    def missed(square: Field) -> Counter[str] | None:
        corners, searched = np.array(square.corners), regions.get(square.slide, [])
        if not any(outlines.inside(path, corners, 1).all() for path in searched):
            return None
        in_field = [
            mark
            for mark in marks[square.slide]
            if mark.value != NOTHING
            and 0 <= mark.x - square.x < square.side
            and 0 <= mark.y - square.y < square.side
        ]
        circles = np.reshape(square.found, (-1, 3))
        matches = match_marks(in_field, circles[:, :2], circles[:, 2])
        return Counter(
            mark.value for mark, index in zip(in_field, matches, strict=True) if index < 0
        )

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
        """Clip the value and its interval to limits that are known for certain."""
        value = min(max(self.value, least), most)
        return Estimate(value, min(self.below, value - least), min(self.above, most - value))

    @property
    def interval(self) -> tuple[float, float]:
        return max(self.value - self.below, 0), self.value + self.above


@dataclass(frozen=True)
class Check:
    drawn: Drawn
    answers: Answers

    def true_positives(self, target: str, tissue: Tally) -> Estimate:
        """Estimate how many detections are truly of the target stage, with Jeffreys's interval."""
        total = Estimate()
        for stage, in_group in self.drawn.counts.items():
            pairs = zip(self.drawn.detections, self.answers.stages, strict=True)
            verdicts = [answer for detection, answer in pairs if detection.stage == stage]
            hits = sum(_is_of(target, answer) for answer in verdicts)
            share, shape = hits / len(verdicts), (hits + 0.5, len(verdicts) - hits + 0.5)
            low, high = betaincinv(*shape, (0.025, 0.975))
            finite_population = (1 - len(verdicts) / in_group) ** 0.5
            precision = Estimate(
                share,
                max(share - low, 0) * finite_population,
                max(high - share, 0) * finite_population,
            )
            # In one sample of the group, the number of correct detections also varies by chance.
            count = tissue.found.get(stage, 0)
            margin = 1.96 * (count * share * (1 - share) * max(1 - count / in_group, 0)) ** 0.5
            judged = {
                verdict: n
                for (predicted, verdict), n in tissue.judged.items()
                if predicted == stage
            }
            least = sum(n for verdict, n in judged.items() if _is_of(target, verdict))
            most = least + count - sum(judged.values())
            total += (precision * count + Estimate(0, margin, margin)).within(least, most)
        return total

    def missed(self, target: str) -> Estimate:
        """Estimate the missed follicles, with a Poisson interval widened for overdispersion."""
        fields = [misses or Counter() for misses in self.answers.missed]
        counts = np.array(
            [misses.total() if target == ANY else misses[target] for misses in fields]
        )
        count, total = len(counts), float(counts.sum())
        dispersion = max(float(counts.var(ddof=1) / counts.mean()), 1) if total and count > 1 else 1
        low = dispersion * gammaincinv(total / dispersion, 0.025) if total else 0
        high = dispersion * gammaincinv(total / dispersion + 1, 0.975)
        finite_population = (1 - count / self.drawn.all_fields) ** 0.5
        in_sample = Estimate(
            total, (total - low) * finite_population, (high - total) * finite_population
        )
        return in_sample * (self.drawn.all_fields / count)

    def corrected(self, target: str, tissue: Tally | None = None) -> Estimate:
        """Estimate the true count of the whole group, or of `tissue` with its share of the misses.

        People correct the errors that they notice, which are not a random sample. So corrections
        are not added to the estimated errors, but are a lower limit for them.
        """
        tissue = tissue or Tally(self.drawn.counts)
        stages = [target] if self.drawn.counts.get(target) else list(self.drawn.counts)
        in_group = sum(self.drawn.counts[stage] for stage in stages)
        share = sum(tissue.found.get(stage, 0) for stage in stages) / in_group if in_group else 1
        missed = self.missed(target) * share
        margin = 1.96 * (missed.value * max(1 - share, 0)) ** 0.5
        added = sum(count for stage, count in tissue.added.items() if _is_of(target, stage))
        missed = (missed + Estimate(0, margin, margin)).within(added, np.inf)
        return self.true_positives(target, tissue) + missed

    def precision(self) -> Estimate:
        detections = sum(self.drawn.counts.values())
        return self.true_positives(ANY, Tally(self.drawn.counts)) * (1 / max(detections, 1))

    def recall(self) -> Estimate:
        found, missed = self.true_positives(ANY, Tally(self.drawn.counts)).value, self.missed(ANY)
        value, high, low = (found / ((found + n) or 1) for n in (missed.value, *missed.interval))
        return Estimate(value, value - low, high - value)
